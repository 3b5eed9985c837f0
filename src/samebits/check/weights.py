"""Measures how far apart two runs' weights are, step by step and parameter by parameter."""

import math
import struct
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property

from samebits.check.result import StepDistance, WeightDifference
from samebits.trace.format import START
from samebits.trace.reader import Parameter, Step, StreamInfo, Trace

_MOST_POINTS = 400
_MOST_PARAMETERS = 12

_Twins = list[tuple[Parameter, Parameter]]


@dataclass(frozen=True)
class Trainings:
    """One stream's steps in each of two runs. Steps have the first run's numbers. The second begins at `start`."""

    first: Trace
    ours: StreamInfo
    second: Trace
    theirs: StreamInfo
    start: int = 0

    @property
    def steps(self) -> range:
        """The steps that both runs took."""
        return range(self.start, min(self.ours.steps, self.start + self.theirs.steps))

    def first_unequal(self) -> int | None:
        """The first step whose own hash differs, which counts the order of the parameters too."""
        rows = zip(self.first.step_hashes(self.ours, self.start), self.second.step_hashes(self.theirs), strict=False)
        return next((step for step, (a, b) in enumerate(rows, self.start) if a.weights != b.weights), None)

    def difference(self, step: int) -> WeightDifference:
        """Which parameters differ after a step, and by about how much."""
        return self._measure(step)[0]

    def distances(self, parted_at: int | None, differs: Callable[[int], bool] | None = None) -> list[StepDistance]:
        """How far apart the weights are after each step. A long run is sampled, but has the step where they part."""
        if not (steps := self.steps):
            return []
        # In a long run, the steps that keep each parameter's sketch are multiples of a power of two.
        stride = 1 << ((len(steps) - 1) // _MOST_POINTS).bit_length()
        sampled = {*steps[-self.start % stride :: stride], steps[0], steps[-1], parted_at or steps[0]}
        measures = {step: self._measure(step) for step in sorted(sampled) if (differs or self._differs)(step)}
        shown = _most_parted([difference for difference, _ in measures.values()])
        found = {step: StepDistance(step, False, 0.0) for step in sorted(sampled)}
        for step, (difference, each) in measures.items():
            parameters = {name: distance for name in shown if (distance := each.get(name)) is not None}
            # A step that kept no sketches tells only which parameters are equal.
            found[step] = StepDistance(step, True, difference.distance, parameters if any(each.values()) else {})
        return list(found.values())

    def _whole(self, step: int) -> tuple[Step | None, Step | None]:
        return self.first.step(self.ours, step), self.second.step(self.theirs, step - self.start)

    def _differs(self, step: int) -> bool:
        a, b = self._whole(step)
        return bool(a and b and a.weights != b.weights)

    def _measure(self, step: int) -> tuple[WeightDifference, dict[str, float | None]]:
        """The difference after a step, and the distance of each of the first run's parameters, even if that is 0."""
        ours = self.first.parameters(self.ours, step) or []
        theirs = self.second.parameters(self.theirs, step - self.start) or []
        keys: list[Callable[[Parameter], Hashable]] = [lambda x: (x.name, x.shape), lambda x: x.hash, lambda x: x.shape]
        renamed = [x._replace(name=self._our_names.get(x.name, x.name)) for x in theirs]
        twins = _matched(ours, renamed, keys)
        gaps = [_gap(a, b) for a, b in twins]
        each = {a.name: _relative(gap, a.norm or b.norm) for (a, b), gap in zip(twins, gaps, strict=True)}
        is_whole = len(twins) == len(ours) == len(theirs)
        distance = None
        if is_whole and None not in gaps:
            distance = _relative(math.hypot(*filter(None, gaps)), math.hypot(*(a.norm or 0 for a in ours)))
        differing = sorted((name for name in each if each[name] != 0), key=lambda name: -(each[name] or 0))
        parameters = {name: each[name] for name in differing}
        unmatched = len(ours) + len(theirs) - 2 * len(twins) if ours and theirs else 0
        return WeightDifference(
            step, distance or _distance(*self._whole(step)), parameters, len(twins), unmatched
        ), each

    @cached_property
    def _our_names(self) -> dict[str, str]:
        """The first run's name for each of the second's parameters, by the values that they begin with."""
        ours = self.first.parameters(self.ours, self.start - 1 if self.start else START) or []
        theirs = self.second.parameters(self.theirs, START) or []
        # Where the names agree, equal values may be chance: many parameters begin as zeros.
        if {x.name for x in ours} == {x.name for x in theirs}:
            return {}
        return {b.name: a.name for a, b in _matched(ours, theirs, [lambda x: (x.name, x.hash), lambda x: x.hash])}


def longest_trainings(first: Trace, second: Trace) -> Trainings | None:
    """The stream that took the most steps in both runs."""
    theirs = second.streams()
    pairs = [Trainings(first, a, second, theirs[key]) for key, a in first.streams().items() if key in theirs]
    return max(pairs, key=lambda pair: len(pair.steps), default=None)


def weight_distances(first: Trace, second: Trace) -> list[StepDistance]:
    """How far apart the weights are after each step of the stream that took the most."""
    trainings = longest_trainings(first, second)
    return trainings.distances(trainings.first_unequal()) if trainings else []


def first_weight_difference(first: Trace, second: Trace) -> WeightDifference | None:
    """How the weights differ after the first step at which they do, if both runs got that far."""
    trainings = longest_trainings(first, second)
    if trainings is None or (step := trainings.first_unequal()) is None:
        return None
    return trainings.difference(step)


def _matched(ours: list[Parameter], theirs: list[Parameter], keys: list[Callable[[Parameter], Hashable]]) -> _Twins:
    """Pair the parameters that agree in the first key, then those of the rest that agree in the next, and so on."""
    twins: dict[int, int] = {}
    for key in keys:
        free, taken = defaultdict[Hashable, deque[int]](deque), set(twins.values())
        for at, parameter in enumerate(theirs):
            if at not in taken:
                free[key(parameter)].append(at)
        for at, parameter in enumerate(ours):
            if at not in twins and (candidates := free[key(parameter)]):
                twins[at] = candidates.popleft()
    return [(ours[at], theirs[other]) for at, other in sorted(twins.items())]


def _most_parted(differences: list[WeightDifference]) -> list[str]:
    """The few parameters to follow: those that differ most at first, and then those that do in the end."""
    measured = [difference.parameters for difference in differences if any(difference.parameters.values())]
    if not measured:
        return []
    return list(dict.fromkeys([*list(measured[0])[: _MOST_PARAMETERS // 2], *measured[-1]]))[:_MOST_PARAMETERS]


def _gap(a: Parameter, b: Parameter) -> float | None:
    """An estimate of |a - b|. It is 0 only for equal bits, and None if the sketches give none."""
    if a.hash == b.hash:
        return 0.0
    return (math.dist(a.sums, b.sums) or None) if a.sums and b.sums else None


def _relative(gap: float | None, norm: float | None) -> float | None:
    if not gap:
        return gap
    return gap / norm if norm and 0 < gap / norm < math.inf else None


def _distance(a: Step | None, b: Step | None) -> float | None:
    """An estimate of |a - b| / |a| from the sketches of all the weights, or None if they give none."""
    if not (a and b and a.sketch and b.sketch) or len(a.sketch) != len(b.sketch):
        return None
    return _relative(math.dist(sums_in(a.sketch), sums_in(b.sketch)) or None, a.norm)


def sums_in(sketch: bytes) -> tuple[float, ...]:
    return struct.unpack(f"<{len(sketch) // 8}d", sketch)
