"""Causes that two traces show by themselves, with no further run."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from samebits.check.alignment import family_of
from samebits.check.result import Cause, Divergence
from samebits.trace.format import OpFlag
from samebits.trace.reader import Reading, Trace

_KNOWN_RACES = {"aten.index_put", "aten.index_put_", "aten._index_put_impl_", "aten.put", "aten.put_"}


class Evidence:
    """What entered the two runs before they parted."""

    def __init__(self, first: Trace, second: Trace, divergence: Divergence) -> None:
        self.first, self.second, self.divergence = first, second, divergence
        kinds: tuple[str, ...] = (
            "rng",
            "seed",
            "draw",
            "clock",
            "listing",
            "system",
            "worker",
            "queue",
            "order",
            "memory",
            "load",
        )
        kinds += ("keras", "pipeline", "kernel")
        self.before, self._other = (
            [reading for reading in trace.readings(*kinds) if op is None or reading.time <= op.time]
            for trace, op in ((first, divergence.first), (second, divergence.second))
        )

    def of_kind(self, kind: str) -> list[Reading]:
        return [reading for reading in self.before if reading.kind == kind]

    def differing(self, kind: str) -> list[tuple[Reading, Reading | None]]:
        """For each source, the first reading whose value the other run did not share."""
        theirs: dict[tuple[str, str], list[Reading]] = defaultdict(list)
        for reading in reversed(self._other):
            theirs[reading.stream, reading.source].append(reading)
        found: dict[str, tuple[Reading, Reading | None]] = {}
        for reading in self.of_kind(kind):
            other = others.pop() if (others := theirs[reading.stream, reading.source]) else None
            if (other is None and kind == "clock") or (other is not None and other.value != reading.value):
                found.setdefault(reading.source, (reading, other))
        return list(found.values())

    def replayable_sources(self) -> dict[str, Reading]:
        """By source name, each with the reading that shows its line. The likeliest come first."""
        found = {f"rng {r.what}": r for r in reversed(self.of_kind("draw")) if r.value}
        found |= {reading.source: reading for reading in self.of_kind("rng")}
        for kind in ("listing", "clock"):
            found |= {reading.source: reading for reading, _ in self.differing(kind)}
        return found

    def cause_of(self, reading: Reading) -> Cause:
        if reading.kind == "draw":
            if load := self._resumed_at(reading):
                evidence = f"This process resumes here, but never restores or seeds {reading.what}'s global generator."
                return Cause("unseeded-rng", load.site, evidence)
            if any(r.site == reading.site for r in self.of_kind("keras")):
                seeds = sorted(self.of_kind("seed"), key=lambda seed: seed.what != "tensorflow")
                evidence = (
                    "Keras takes its seeds from Python's random, which only keras.utils.set_random_seed seeds too."
                )
                return Cause("unseeded-rng", seeds[0].site if seeds else reading.site, evidence)
            forked = "/" in reading.stream and reading.what == "random"
            why = "Python reseeds it in every new process" if forked else "it was never seeded in this process"
            return Cause(
                "unseeded-rng", reading.site, f"This line draws from {reading.what}'s global generator, and {why}."
            )
        what = reading.what
        if reading.kind == "pipeline" and reading.value:
            return Cause("completion-order", reading.site, f"{what} hands over elements as they finish.")
        name, evidence = {
            "rng": ("unseeded-rng", f"A {what} is made or reseeded here without a seed."),
            "clock": ("clock-or-pid", f"This line reads {what}(), and the result depends on it."),
            "system": (
                "clock-or-pid" if "pid" in what else "unseeded-rng",
                f"This line reads {what}(), and the result depends on it.",
            ),
            "listing": ("file-order", "This line lists a directory, and the result depends on the order."),
            "order": ("completion-order", f"{what} hands over results as they finish, and their order matters."),
            "pipeline": ("thread-race", f"The parallel calls of {what} share a generator or other state."),
            "kernel": ("racy-kernel", f"The graph holds {what}, which races where indices repeat."),
            "memory": ("uninitialized-memory", "An array allocated at this line is read before it is written."),
        }[reading.kind]
        return Cause(name, reading.site, evidence)

    def _resumed_at(self, draw: Reading) -> Reading | None:
        """What a job loaded, if an earlier job of its kind loaded nothing there and did seed the generator."""
        loads = self.of_kind("load")
        for seed in self.of_kind("seed"):
            if (
                seed.what == draw.what
                and seed.stream != draw.stream
                and family_of(seed.stream) == family_of(draw.stream)
            ):
                shared = {load.site for load in loads if load.stream == seed.stream}
                own = (r for r in loads if r.stream == draw.stream and r.time < draw.time and r.site not in shared)
                return next(own, None)
        return None

    def at_the_op(self) -> Cause | None:
        a, b = self.divergence.first, self.divergence.second
        if a is None or b is None or a.name != b.name:
            return None
        if self.divergence.was_received:
            evidence = "The ranks in these traces agreed until this arrived, so the difference began elsewhere."
            return Cause("unknown", None, evidence)
        if a.flags & b.flags & OpFlag.UNINITIALIZED:
            return Cause(
                "uninitialized-memory", a.origin, "Memory allocated at this line is read before it is written."
            )
        if a.flags & OpFlag.UNSEEDED:
            return Cause("unseeded-rng", a.site, "This line draws from PyTorch's generator before it is seeded.")
        if (
            a.inputs != b.inputs
            or a.flags & OpFlag.OBSERVED
            or (a.flags & OpFlag.UNVERIFIED and a.name not in _KNOWN_RACES)
        ):
            return None
        if a.flags & OpFlag.RANDOM:
            return None
        if a.flags & OpFlag.OVERWRITES:
            return Cause(
                "duplicate-indices", a.site, "Several values are written to one place, and any of them may stay."
            )
        if a.threads != b.threads:
            return Cause(
                "thread-count",
                a.site,
                f"With equal inputs, {a.threads} and {b.threads} threads gave different results.",
            )
        return Cause("racy-kernel", a.site, "The op had equal inputs and gave different results.")

    def traced_back(self, cause: Cause) -> Divergence:
        """The divergence, on the one rank where its cause entered. A value may have travelled as a pickle, unseen."""
        rank_of = {stream.name: stream.process.rank for stream in self.first.streams().values()}
        ranks = {rank_of.get(r.stream) for r in self.before if cause.origin and r.site == cause.origin}
        if self.divergence.rank is None or len(ranks) != 1 or None in ranks:
            return self.divergence
        return replace(self.divergence, rank=ranks.pop())

    def has_equal_inputs(self) -> bool:
        """As far as they can be seen."""
        a, b = self.divergence.first, self.divergence.second
        return bool(a and b and (a.name, a.inputs) == (b.name, b.inputs) and not a.flags & OpFlag.OBSERVED)

    def from_seeds(self) -> Cause | None:
        """A seed that differs between the runs, and that no replayed source accounts for."""
        for reading, other in self.differing("seed"):
            assert other is not None
            evidence = f"The seed at this line was {reading.value} in one run and {other.value} in the other."
            if _is_about(reading.value, self.first.about["began"]) or (
                reading.site and re.search(r"\b(now|utcnow|today)\(", reading.site.text)
            ):
                return Cause("clock-or-pid", reading.site, evidence)
            for entered in self.of_kind("system"):
                if "pid" in entered.what and (entered.site == reading.site or str(entered.value) == reading.value):
                    return Cause("clock-or-pid", entered.site, evidence)
            return Cause("unseeded-rng", reading.site, evidence)
        return None

    def by_elimination(self) -> Cause | None:
        """For when replaying and pinning all that can be has left the runs apart."""
        if seeded := self.from_seeds():
            return seeded
        if shared := self.shared_generator():
            return shared
        workers = self.of_kind("worker")
        in_pool = self._is_in_pool()
        for reading in self.replayable_sources().values():
            if reading.kind in ("rng", "draw") and in_pool(reading.stream):
                return self.cause_of(reading)
        if len(workers) > 1 and self.of_kind("queue"):
            return Cause(
                "completion-order",
                self.of_kind("queue")[-1].site,
                "Several workers feed the queue that this line reads.",
            )
        # A lone thread that left no trace may only be a heartbeat.
        active = {stream.name for stream in self.first.streams().values()}
        if any(in_pool(worker.value) or (worker.what == "thread" and worker.value in active) for worker in workers):
            return Cause(
                "thread-race",
                next((worker.site for worker in workers if in_pool(worker.value)), workers[0].site),
                "Workers start at this line, and the runs differ with all else held equal.",
            )
        return None

    def shared_generator(self) -> Cause | None:
        for worker in self.of_kind("worker"):
            for draw in self.of_kind("draw"):
                rivals = [
                    r
                    for r in self.of_kind("draw")
                    if r.what == draw.what and r.stream != draw.stream and r.time > worker.time
                ]
                if worker.what == "thread" and draw.stream == worker.value and rivals:
                    return Cause(
                        "thread-race",
                        worker.site,
                        f"The thread started at this line shares {draw.what}'s generator with another.",
                    )
        return None

    def without_reruns(self) -> Cause:
        """For saved traces. A source is named only if it is the one thing known to vary."""
        if cause := self.at_the_op() or self.shared_generator():
            return cause
        suspects = [*self.replayable_sources().values(), *{r.source: r for r in self.of_kind("order")}.values()]
        suspects += [*self.of_kind("pipeline")[:1], *self.of_kind("kernel")[:1] * self.has_equal_inputs()]
        for seed, _ in self.differing("seed"):
            return (
                next((self.cause_of(r) for r in suspects if r.site == seed.site), None)
                or self.from_seeds()
                or self.unknown()
            )
        return self.cause_of(suspects[0]) if len(suspects) == 1 and suspects[0].kind != "clock" else self.unknown()

    def unknown(self) -> Cause:
        readings = [*self.replayable_sources().values(), *self.of_kind("order"), *self.of_kind("system")]
        suspects = dict.fromkeys(f"{r.what} at line {r.site.line}" for r in readings if r.site)
        return Cause("unknown", None, f"These may vary before it: {', '.join(list(suspects)[:5])}." if suspects else "")

    def _is_in_pool(self) -> Callable[[str], bool]:
        names = [worker.value for worker in self.of_kind("worker")]
        return lambda stream: sum(family_of(name) == family_of(stream) for name in names) > 1


def _is_about(seed: str, moment: float) -> bool:
    try:
        return any(abs(float(seed) / scale - moment) < 86_400 for scale in (1, 1e3, 1e6, 1e9))
    except ValueError:
        return False
