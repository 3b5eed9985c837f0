"""Finding a cause by running the target again, each time only as far as the difference.

First, all of the first run's entropy is replayed. If that reproduces the run, sources are flipped to the second
run's values, half at a time, until one alone brings the difference back. If it does not, the cause is something that
can only be pinned, and two pinned runs are compared with each other.
"""

import time
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from samebits.check.evidence import Evidence
from samebits.check.result import Cause
from samebits.check.set_lines import lines_using_sets
from samebits.launch.runs import Launcher, Run
from samebits.trace.reader import Site, Trace

_MOST_SECONDS = 600
_HASH_SEED = "the hash seed"
_NUMPY = "rng numpy.random"
_PINS = {"address": 0}


class _GiveUp(Exception):
    pass


class _Outcome(NamedTuple):
    # The hashes of the stream up to the difference, and some way beyond it.
    near: int
    far: int
    trace: Trace


def find_cause(launcher: Launcher, first: Run, second: Run, evidence: Evidence) -> Cause:
    if cause := evidence.at_the_op():
        return cause
    if first.threads != second.threads:
        return Cause(
            "thread-count", evidence.divergence.op.site, "Reruns agree, and a run with another thread count does not."
        )
    try:
        return _Experiments(launcher, first, second, evidence).cause() or evidence.unknown()
    except (_GiveUp, KeyboardInterrupt):
        return evidence.without_reruns()


class _Experiments:
    def __init__(self, launcher: Launcher, first: Run, second: Run, evidence: Evidence) -> None:
        self._launcher, self._first, self._second, self._evidence = launcher, first, second, evidence
        self._stream, self._near = evidence.divergence.stream, evidence.divergence.position + 1
        # A race may go the same way twice for a while.
        self._far = 2 * self._near + 500
        self._deadline = time.monotonic() + _MOST_SECONDS
        self._count = 0
        files = {file for process in first.trace.processes().values() for file in process.facts.get("files", ())}
        self._probes = {file: lines for file in sorted(files) if (lines := lines_using_sets(file))}

    def cause(self) -> Cause | None:
        replayed = self._run()
        if replayed.near == self._outcome(self._first.trace).near and (cause := self._among_replayed(replayed)):
            return cause
        evidence = self._evidence
        # A run that depends on what the first one wrote cannot be repeated.
        if self._second.trace.readings("file"):
            return evidence.from_seeds() or Cause("unknown", None, "The runs did not start from the same files.")
        if evidence.differing("seed"):
            return self._among_system_values() or evidence.from_seeds()
        return evidence.shared_generator() or self._among_pinned(replayed)

    def _among_replayed(self, replayed: _Outcome) -> Cause | None:
        readings = self._evidence.replayable_sources()
        readings |= {reading.source: reading for reading in self._evidence.of_kind("memory")}
        # Clock readings make sense only together, so they are flipped as one.
        clocks = tuple(name for name, reading in readings.items() if reading.kind == "clock")
        groups = [(name,) for name in readings if name not in clocks] + [clocks] * bool(clocks)
        if self._first.plan.seed is None and self._first.hash_seed != self._second.hash_seed:
            groups.insert(0 if self._probes and not groups else len(groups), (_HASH_SEED,))
        found = self._narrow(groups, replayed)
        # SciPy holds NumPy's global generator itself, so its draws leave no reading.
        if found is None and _NUMPY not in readings and self._first.plan.seed is None:
            found = self._narrow([(_NUMPY,)], replayed)
        if found is None:
            return None
        group, flipped = found
        if group[0] not in (*readings, _HASH_SEED):
            return Cause("unseeded-rng", None, "A library draws from NumPy's global generator, which was never seeded.")
        if group == (_HASH_SEED,):
            evidence = "The result changes with PYTHONHASHSEED, which orders sets of strings and feeds hash()."
            site = self._evidence.divergence.op.site
            at_hand = site if site and site.line in self._probes.get(site.file, ()) else None
            return Cause("hash-order", _first_probe_that_differs(replayed.trace, flipped.trace) or at_hand, evidence)
        if len(group) > 1:
            seeded = [
                name
                for name in group
                if any(readings[name].site == r.site for r, _ in self._evidence.differing("seed"))
            ]
            # Where only differences of times matter, no reading alone gives the second run's result.
            latest = [r for r in self._evidence.of_kind("clock") if r.source in group][-1]
            decides = latest.site is not None and latest.site.text.startswith(("if ", "elif ", "while "))
            alone = None if seeded or decides else self._narrow([(name,) for name in group], replayed, exactly=True)
            group = (seeded[0],) if seeded else alone[0] if alone else (latest.source,)
        return self._evidence.cause_of(readings[group[0]])

    def _narrow(
        self,
        groups: list[tuple[str, ...]],
        replayed: _Outcome,
        exactly: bool = False,
        pins: dict[str, int] | None = None,
    ) -> tuple[tuple[str, ...], _Outcome] | None:
        """One group whose flip alone changes the run: to the second run, or else in the same way twice."""
        outcome, second, run = None, self._outcome(self._second.trace).near, partial(self._run, pins=pins)
        while len(groups) > 1:
            half = groups[: len(groups) // 2]
            outcome = run(sum(half, ()))
            groups, outcome = (half, outcome) if outcome.near != replayed.near else (groups[len(half) :], None)
        if not groups:
            return None
        outcome = outcome or run(groups[0])
        if outcome.near == replayed.near or (exactly and outcome.near != second):
            return None
        # A race may by chance have gone as in the first run, and then as in the second.
        may_race = any(self._evidence.of_kind(kind) for kind in ("worker", "order"))
        if may_race and (run().far != replayed.far or run(groups[0]).far != outcome.far):
            return None
        return (
            (groups[0], outcome) if may_race or outcome.near == second or run(groups[0]).near == outcome.near else None
        )

    def _among_pinned(self, replayed: _Outcome) -> Cause | None:
        evidence = self._evidence
        if (sites := _sites(replayed.trace, "address")) and self._run().far == replayed.far:
            # A small set may well come out in the same order twice.
            for salt in (1, 2, 3):
                other = self._run(pins={"address": salt})
                if other.far != replayed.far:
                    origin = _first_probe_that_differs(replayed.trace, other.trace)
                    sentence = "A set of objects is ordered by their addresses, and the result depends on that."
                    return Cause("address-order", origin or (sites[0] if len(sites) == 1 else None), sentence)
        orders = evidence.of_kind("order")
        if orders and self._run(pins={"completion": 0}).far == self._run(pins={"completion": 0}).far:
            return evidence.cause_of(next((reading for reading, _ in evidence.differing("order")), orders[-1]))
        stages = evidence.of_kind("pipeline")
        if stages and self._is_cured_by("pipeline", replayed):
            return evidence.cause_of(stages[0])
        return self._among_system_values() or self._inside_a_compiled_call(replayed) or evidence.by_elimination()

    def _inside_a_compiled_call(self, replayed: _Outcome) -> Cause | None:
        evidence, op = self._evidence, self._evidence.divergence.op
        is_suspect = (
            evidence.has_equal_inputs() and op.name.startswith(("tf.", "jax.")) and self._first.plan.seed is None
        )
        if not (is_suspect and self._is_cured_by("kernels", replayed)):
            return None
        for reading in evidence.of_kind("kernel"):
            return evidence.cause_of(reading)
        return Cause("racy-kernel", op.site, "The call repeats only with deterministic kernels.")

    def _is_cured_by(self, pin: str, replayed: _Outcome) -> bool:
        """Two runs agree with the pin, and do not without it."""
        if self._run(pins={pin: 0}).far != self._run(pins={pin: 0}).far:
            return False
        recorded = {self._outcome(run.trace).near for run in (self._first, self._second)}
        return replayed.near not in recorded or any(self._run().far != replayed.far for _ in range(2))

    def _among_system_values(self) -> Cause | None:
        readings, pins = {reading.source: reading for reading in self._evidence.of_kind("system")}, {"system": 0}
        if not readings or (pinned := self._run(pins=pins)).far != self._run(pins=pins).far:
            return None
        found = self._narrow([(name,) for name in readings], pinned, pins=pins)
        return self._evidence.cause_of(readings[found[0][0]]) if found else None

    def _run(self, flipped: tuple[str, ...] = (), pins: dict[str, int] | None = None) -> _Outcome:
        first, started = self._first, time.monotonic()
        self._count += 1
        plan = replace(
            first.plan,
            sketches=False,
            replay=first.trace.path,
            other=self._second.trace.path,
            flipped=flipped,
            pins=_PINS | (pins or {}),
            probes=self._probes,
        )

        def has_gone_far_enough(trace: Trace) -> bool:
            if time.monotonic() > min(self._deadline, started + 30 + 5 * first.seconds):
                raise _GiveUp
            stream = trace.streams().get(self._stream)
            return stream is not None and stream.length >= self._far

        hash_seed = (self._second if _HASH_SEED in flipped else first).hash_seed
        run = self._launcher.run(
            f"finding the cause, rerun {self._count}", plan, first.threads, hash_seed, has_gone_far_enough
        )
        if run.trace.about.get("status") and not run.trace.about["stopped"] and not first.trace.about.get("status"):
            stream = run.trace.streams().get(self._stream)
            # A rerun that crashed early says nothing, though two such would agree.
            if stream is None or stream.length < self._near:
                raise _GiveUp
        return self._outcome(run.trace)

    def _outcome(self, trace: Trace) -> _Outcome:
        near = total = 0
        for count, result in enumerate(trace.results(trace.streams().get(self._stream), 0, self._far), 1):
            total = hash((total, result))
            near = total if count <= self._near else near
        return _Outcome(near, total, trace)


def _sites(trace: Trace, kind: str) -> list[Site]:
    return list(dict.fromkeys(reading.site for reading in trace.readings(kind) if reading.site))


def _first_probe_that_differs(first: Trace, second: Trace) -> Site | None:
    theirs = defaultdict(list)
    for reading in reversed(second.readings("probe")):
        theirs[reading.stream, reading.site].append(reading.value)
    for reading in first.readings("probe"):
        if (values := theirs[reading.stream, reading.site]) and values.pop() != reading.value:
            return reading.site
    return None
