"""Runs the target again to show that what differs in its outputs is bookkeeping.

- A number that is called a time or a size is a result if it follows the run's seeds. Reruns with each run's seeds tell.
- A number with no label is an elapsed time if it is multiplied, or divided, exactly as the clock is stretched.
- A file's lines may come in any order if a rerun shows that concurrent workers write them.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import count, pairwise

from samebits.launch.runs import Launcher, Run
from samebits.outputs.comparison import Comparison, Difference, Rules, compare
from samebits.outputs.output import Bookkeeping
from samebits.processes.plan import Plan
from samebits.trace.format import ReadingKind
from samebits.trace.pins import Leftovers, Pin
from samebits.trace.reader import Trace

# Powers of two, which multiply a float exactly. The second is for numbers with too few digits to be sure of.
_STRETCHES = (8, 1024)
_DIGITS_OF_A_SURE_TIME = 3
# A claim is refuted once reruns have repeated so many digits of it, or so many times.
_DIGITS_OF_A_RESULT, _MOST_RERUNS = 10, 6
_MANY_SEEDS = 1000

_Key = tuple[str, int, int]


class Bookkeeper:
    """Compares the outputs of a check's runs with those of its first."""

    def __init__(self, launcher: Launcher, first: Run, ignore: Sequence[str]) -> None:
        assert first.outputs is not None
        self._launcher, self._first, self._outputs = launcher, first, first.outputs
        has_clock = bool(first.trace.query("SELECT 1 FROM readings WHERE kind = ? LIMIT 1", ReadingKind.CLOCK))
        self._rules = Rules(first.trace.about["folder"], ignore, may_be_timed=has_clock)
        # The places that are known to hold bookkeeping, with its kind.
        self._excused: dict[_Key, Bookkeeping] = {}
        self._excused_patterns: dict[tuple[str, str], Bookkeeping] = {}
        self._numbers = count(1)
        # What `settle` last found.
        self.settled = Comparison()

    def compare(self, run: Run) -> Comparison:
        """How a run's outputs differ from the first's, but for what is known to be bookkeeping."""
        return self._without_excused(self._all_differences(run))

    def _all_differences(self, run: Run) -> Comparison:
        assert run.outputs is not None
        return compare(self._outputs, run.outputs, replace(self._rules, runs_apart=run.number - 1))

    def settle(self, second: Run) -> Comparison:
        """Like `compare`, but with reruns that tell which of the remaining differences are bookkeeping too."""
        self.settled = comparison = self.compare(second)
        differences = comparison.differences
        if any(difference.mismatch.is_final for difference in differences):
            # The verdict is known. What is called bookkeeping is not worth a rerun, nor a place in the report.
            self._excuse([difference for difference in differences if difference.mismatch.claim])
            if not any(difference.mismatch.token >= 0 for difference in differences if not difference.mismatch.claim):
                return self._without_excused(comparison)
        # Each of a loader's workers seeds itself, so other workers have other seeds.
        if differences and not second.plan.workers and _have_other_seeds(self._first.trace, second.trace):
            return self._without_excused(comparison)
        self._test_times([difference for difference in differences if _is_unlabelled(difference)], second)
        claims = [
            difference for difference in self._without_excused(comparison).differences if difference.mismatch.claim
        ]
        if len(claims) < len(comparison.differences):
            self._excuse(claims)
        else:
            comparison.differences += self._test_claims(claims, second)
        return self._without_excused(comparison)

    def _excuse(self, differences: list[Difference]) -> None:
        for difference in differences:
            self._excused[difference.key] = kind = difference.mismatch.claim or Bookkeeping.TIME
            if difference.mismatch.claim:
                self._excused_patterns[_pattern_of(difference)] = kind

    def _without_excused(self, comparison: Comparison) -> Comparison:
        left = []
        for difference in comparison.differences:
            kind = self._excused.get(difference.key) or self._excused_patterns.get(_pattern_of(difference))
            if kind and not difference.mismatch.is_final:
                comparison.excuse(difference.output, [kind])
            else:
                left.append(difference)
        comparison.differences = left
        return comparison

    def _rerun(self, like: Run, plan: Plan) -> tuple[Run, dict[_Key, Difference]]:
        """Run the target with a run's seeds, and return where its outputs differ from the first run's."""
        title = f"telling results from bookkeeping, rerun {next(self._numbers)}"
        run = self._launcher.run(title, replace(plan, sketches=False), like.threads, like.hash_seed)
        return run, {found.key: found for found in self._all_differences(run).differences}

    def _test_times(self, numbers: list[Difference], second: Run) -> None:
        """Excuse the numbers that follow the first run's clock, in a rerun with the second run's seeds."""
        series = {number.key: [number.mismatch.values[0]] for number in numbers}
        for earlier, factor in pairwise((1, *_STRETCHES)):
            if not numbers:
                return
            # The times of this run are false, so what it writes to the user's files goes to their twins.
            plan = replace(second.plan, replay=self._first.trace.path, other=second.trace.path, stretch=factor)
            _, found = self._rerun(second, replace(plan, pins={Pin.FILES.value: Leftovers.FROZEN.value}))
            for number in numbers:
                series[number.key].append(_value_in(number, found))
            numbers = [number for number in numbers if _is_scaled(series[number.key], factor // earlier)]
            # A number with few digits may fit by chance, or by staying zero. One in its place in another line may not.
            is_last = factor == _STRETCHES[-1]
            sure = {
                (number.output.title, number.mismatch.pattern)
                for number in numbers
                if (latest := series[number.key][-1]) not in number.mismatch.values
                and (is_last or min(map(_digits_in, (latest, number.mismatch.values[0]))) >= _DIGITS_OF_A_SURE_TIME)
            }
            self._excuse([number for number in numbers if (number.output.title, number.mismatch.pattern) in sure])
            numbers = [number for number in numbers if number.key not in self._excused]

    def _test_claims(self, claims: list[Difference], second: Run) -> list[Difference]:
        """Excuse the claims that hold, and return any new difference that a rerun shows."""
        read = {reading.value for reading in second.trace.readings(ReadingKind.FILE)}
        groups: dict[tuple[str, str], list[Difference]] = defaultdict(list)
        for claim in claims:
            is_cache = claim.mismatch.claim is Bookkeeping.EARLIER and any(p.endswith(claim.output.name) for p in read)
            # Under `--fix` the runs have the same seeds, so nothing can follow them.
            if is_cache or (second.plan.seed is not None and claim.mismatch.claim is not Bookkeeping.ORDER):
                self._excuse([claim])
            else:
                groups[_pattern_of(claim)].append(claim)
        for number in range(_MOST_RERUNS):
            if not groups:
                break
            like = second if number % 2 else self._first
            orders = [group[0] for group in groups.values() if group[0].mismatch.claim is Bookkeeping.ORDER]
            run, found = self._rerun(like, replace(like.plan, finds_writers=bool(orders)))
            assert run.outputs is not None
            if run.outputs.is_partial and not self._outputs.is_partial:
                # A script may refuse to run a third time, and then its labels must be taken as they are.
                self._excuse([claim for group in groups.values() for claim in group if claim not in orders])
                break
            if new := [difference for difference in found.values() if difference.mismatch.is_final]:
                self._excuse([claim for group in groups.values() for claim in group])
                return new
            self._excuse([order for order in orders if _is_shared(order, run)])
            for key, group in list(groups.items()):
                if group[0] in orders:
                    del groups[key]
                elif not all(_value_in(claim, found) == claim.mismatch.values[number % 2] for claim in group):
                    self._excuse(groups.pop(key))
                elif (
                    number
                    and (number + 1) * sum(_digits_in(c.mismatch.values[0]) for c in group) >= 2 * _DIGITS_OF_A_RESULT
                ):
                    return []
        return []


def _pattern_of(difference: Difference) -> tuple[str, str]:
    return difference.output.title, difference.mismatch.pattern if difference.mismatch.claim else ""


def _is_unlabelled(difference: Difference) -> bool:
    return not (difference.mismatch.claim or difference.mismatch.is_final)


def _have_other_seeds(first: Trace, second: Trace) -> bool:
    """Whether the script gave its generators other seeds in each run, so that anything drawn may differ."""
    ours, theirs = ({str(seed.value) for seed in trace.readings(ReadingKind.SEED)} for trace in (first, second))
    # A thread notes only so many, and a pool's threads may have shared them out differently.
    return ours != theirs and (len(ours) < _MANY_SEEDS or ours.isdisjoint(theirs))


def _is_shared(order: Difference, run: Run) -> bool:
    assert run.outputs is not None
    name = order.output.name.rpartition("/")[2]
    return any(item.is_shared and item.name.rpartition("/")[2] == name for item in run.outputs.items)


def _value_in(claim: Difference, found: dict[_Key, Difference]) -> str:
    """What a rerun has in the place of a difference."""
    return found[claim.key].mismatch.values[1] if claim.key in found else claim.mismatch.values[0]


def _digits_in(text: str) -> int:
    return len(re.sub(r"\D", "", text).lstrip("0"))


def _is_scaled(series: list[str], factor: int) -> bool:
    """Whether a number last changed as a time, a rate or a time's variance does, when the clock is stretched."""
    before, after = series[-2:]
    # Only a rate with some digits can be seen to shrink.
    scales = [Decimal(factor), Decimal(factor**2), *([1 / Decimal(factor)] if _digits_in(before) > 1 else [])]
    try:
        a, b = Decimal(before), Decimal(after)
        # Each number was rounded or cut off when it was printed. A float32 has only so many digits.
        return any(abs(b - scale * a) <= scale * _last_place(a) + _last_place(b) + abs(b) / 10**6 for scale in scales)
    except ArithmeticError:
        return False


def _last_place(number: Decimal) -> Decimal:
    return Decimal(10) ** int(number.as_tuple().exponent)
