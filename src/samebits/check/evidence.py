"""Answers questions about two traces at their divergence. The modules of `causes/` draw the conclusions."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from samebits.check.alignment import family_of
from samebits.check.result import Cause, Divergence
from samebits.trace.format import OpFlag, ReadingKind, source_name
from samebits.trace.reader import Op, Reading, Trace

# Only later runs and experiments note these three kinds, so the first run has none to compare.
_KINDS = [kind for kind in ReadingKind if kind not in (ReadingKind.FILE, ReadingKind.ADDRESS, ReadingKind.PROBE)]


class Disagreement(NamedTuple):
    """A reading of the first run, and the second run's in its place, if it has one."""

    first: Reading
    second: Reading | None


class Evidence:
    """What entered two runs before they parted. A reading is the first run's, unless it is said to be the second's."""

    def __init__(self, first: Trace, second: Trace, divergence: Divergence) -> None:
        self.first, self.second, self.divergence = first, second, divergence
        self._readings = _readings_until(first, divergence.first)
        self._second_readings = _readings_until(second, divergence.second)

    def same_op(self) -> tuple[Op, Op] | None:
        """Each run's op at the divergence, or None if they took different paths."""
        a, b = self.divergence.first, self.divergence.second
        return (a, b) if a and b and a.name == b.name else None

    def has_equal_inputs(self) -> bool:
        """Whether both runs gave one op the same inputs, as far as those can be seen."""
        if not (ops := self.same_op()):
            return False
        a, b = ops
        return a.inputs == b.inputs and not a.flags & OpFlag.OBSERVED

    def of_kind(self, kind: ReadingKind) -> list[Reading]:
        """The readings of one kind, oldest first."""
        return [reading for reading in self._readings if reading.kind == kind]

    def by_source(self, kind: ReadingKind) -> dict[str, Reading]:
        """The latest reading from each source of one kind."""
        return {reading.source: reading for reading in self.of_kind(kind)}

    def differing(self, kind: ReadingKind) -> list[Disagreement]:
        """For each source, the first reading whose value the second run did not share."""
        theirs: dict[tuple[str, str], list[Reading]] = defaultdict(list)
        for reading in reversed(self._second_readings):
            theirs[reading.stream, reading.source].append(reading)
        found: dict[str, Disagreement] = {}
        for reading in self.of_kind(kind):
            others = theirs[reading.stream, reading.source]
            other = others.pop() if others else None
            # Of the readings that only the first run has, those of a clock alone count.
            differs = kind == ReadingKind.CLOCK if other is None else other.value != reading.value
            if differs:
                found.setdefault(reading.source, Disagreement(reading, other))
        return list(found.values())

    def replayable_sources(self) -> dict[str, Reading]:
        """The sources of entropy that a rerun can replay, each with the reading that shows its line.

        The likeliest come first.
        """
        # A draw's value says whether its global generator had no seed.
        unseeded = [draw for draw in self.of_kind(ReadingKind.DRAW) if draw.value]
        found = {global_generator_source(draw.what): draw for draw in reversed(unseeded)}
        found |= self.by_source(ReadingKind.RNG)
        # A folder with more entries than before has no order that could be replayed.
        listings = self.differing(ReadingKind.LISTING)
        found |= {ours.source: ours for ours, theirs in listings if theirs and len(ours.value) == len(theirs.value)}
        return found | {reading.source: reading for reading, _ in self.differing(ReadingKind.CLOCK)}

    def changed_folders(self) -> list[Disagreement]:
        """The listings that held other entries in each run. Each value begins with their number."""
        if found := self.differing(ReadingKind.ENTRIES):
            return found
        # An older trace has only the order.
        listings = [(ours, theirs) for ours, theirs in self.differing(ReadingKind.LISTING) if theirs]
        counted = [Disagreement(*(one._replace(value=[len(one.value)]) for one in both)) for both in listings]
        return [both for both in counted if both.second and both.first.value != both.second.value]

    def leftovers_read(self) -> list[Reading]:
        """Where the second run had read what an earlier run wrote."""
        return _readings_until(self.second, self.divergence.second, [ReadingKind.FILE])

    def short_path(self, path: str) -> str:
        """A path from the folder that the target ran in, or the whole path if it is outside."""
        folder = self.first.about.get("folder")
        return path.removeprefix(folder.rstrip(os.sep) + os.sep) if folder else path

    def is_in_pool(self, stream: str) -> bool:
        """Whether several workers of this stream's kind were started."""
        return sum(family_of(worker.value) == family_of(stream) for worker in self.of_kind(ReadingKind.WORKER)) > 1

    def traced_back(self, cause: Cause) -> Divergence:
        """The divergence, put on the one rank where its cause entered."""
        # A value may have travelled between ranks as a pickle, unseen.
        rank_of = {stream.name: stream.process.rank for stream in self.first.streams().values()}
        ranks = {rank_of.get(r.stream) for r in self._readings if cause.origin and r.site == cause.origin}
        if self.divergence.rank is None or len(ranks) != 1 or None in ranks:
            return self.divergence
        return replace(self.divergence, rank=ranks.pop())


def global_generator_source(module: str) -> str:
    """The name by which an experiment flips the starting state of a module's global generator."""
    return source_name(ReadingKind.RNG, module, None)


def _readings_until(trace: Trace, op: Op | None, kinds: Sequence[ReadingKind] = _KINDS) -> list[Reading]:
    return [reading for reading in trace.readings(*kinds) if op is None or reading.time <= op.time]
