"""Finds the first difference between two traces, reading a few thousand ops at a time.

Streams are matched by name and compared in order. Two allowances keep honest runs from being accused: workers that
take tasks from one pool or queue may share out the same work differently, if each task ends alike, and a daemon may
be cut off at any point when the run ends.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from samebits.check.result import Divergence
from samebits.trace.reader import StreamInfo, Trace

_MOST_OPS_BACK = 100_000


@dataclass(frozen=True)
class Alignment:
    """How far two traces agree."""

    divergence: Divergence | None
    equal_ops: int
    # Whether one run did more than the other, though that may only be because the other was cut short.
    uneven: bool = False
    # Whether a daemon got further in one run.
    cut_off: bool = False


class Side(NamedTuple):
    """One run's half of a pair of streams. `stream` is None if that run has no stream of the name."""

    trace: Trace
    stream: StreamInfo | None

    @property
    def length(self) -> int:
        return self.stream.length if self.stream else 0


@dataclass(frozen=True)
class StreamPair:
    """The streams that have one name in two traces."""

    key: str
    first: Side
    second: Side

    @property
    def streams(self) -> list[StreamInfo]:
        """The one or two that exist."""
        return [side.stream for side in (self.first, self.second) if side.stream]

    @property
    def common_length(self) -> int:
        return min(self.first.length, self.second.length)

    @property
    def is_pooled(self) -> bool:
        """Whether this is a worker that takes tasks from a pool or a queue."""
        return all(stream.pooled and not is_leading(stream) for stream in self.streams)

    @property
    def may_be_cut_off(self) -> bool:
        """Whether the stream may end anywhere: it takes no steps, and is a daemon or was ended by `--steps`."""
        if any(stream.steps for stream in self.streams):
            return False
        is_limited = all(side.trace.about.get("limited") for side in (self.first, self.second))
        return is_limited or all(stream.daemon for stream in self.streams)

    def is_uneven(self) -> bool:
        """Whether one stream is longer than the other, where it should not be."""
        return self.first.length != self.second.length and not self.may_be_cut_off

    def first_unequal(self, start: int = 0) -> int | None:
        """The first position from `start` on where both streams have an op, and the ops or their results differ."""
        ours, theirs = (side.trace.results(side.stream, start) for side in (self.first, self.second))
        return next((at for at, (x, y) in enumerate(zip(ours, theirs, strict=False), start) if x != y), None)

    def first_difference(self) -> int | None:
        """The position of the first unequal op, or else of the end of a stream that finished before the other."""
        at = self.first_unequal()
        if at is None and self.is_uneven():
            shorter = self.first if self.first.length < self.second.length else self.second
            if ran_to_end(shorter.trace) and (shorter.stream is None or shorter.stream.process.ending):
                return self.common_length
        return at

    def divergence_at(self, position: int) -> Divergence:
        first, second = (side.trace.op(side.stream, position) for side in (self.first, self.second))
        return Divergence(first, second, self.key, position, self.streams[0].process.rank)


# A pair of streams, and the position where they differ.
_Difference = tuple[StreamPair, int]


def ran_to_end(trace: Trace) -> bool:
    """Whether the run succeeded, nothing stopped it, and all of it was written."""
    about = trace.about
    return about.get("status") == 0 and not (about["stopped"] or about["limited"] or trace.is_incomplete())


def family_of(name: str) -> str:
    """A stream's name without its numbers, which workers of one kind share."""
    return re.sub(r"#\d+", "", name)


def is_leading(stream: StreamInfo) -> bool:
    """Whether this is the main thread of the first process, or of a rank."""
    return stream.name == "main" or (
        stream.process.rank is not None and stream.name == stream.process.name and not stream.daemon
    )


def align(first: Trace, second: Trace) -> Alignment:
    """Match the streams of two traces, and find the earliest of their differences."""
    divergences: list[Divergence] = []
    equal_ops, uneven, cut_off = 0, False, False
    for pairs in _families(first, second):
        differences = [(pair, at) for pair in pairs if (at := pair.first_difference()) is not None]
        if differences and len(pairs) > 1 and all(pair.is_pooled for pair in pairs):
            differences = _beyond_sharing(pairs, differences)
        else:
            uneven |= any(pair.is_uneven() for pair in pairs)
        if not differences and len(pairs) > 1 and all(pair.is_pooled for pair in pairs):
            divergences += _tasks_that_differ(pairs)
        if all(pair.may_be_cut_off for pair in pairs):
            cut_off |= sum(pair.first.length for pair in pairs) != sum(pair.second.length for pair in pairs)
        divergences += [pair.divergence_at(at) for pair, at in differences]
        reached = {pair.key: at for pair, at in differences}
        equal_ops += sum(reached.get(pair.key, pair.common_length) for pair in pairs)
    return Alignment(_earliest(divergences), equal_ops, uneven, cut_off)


def _families(first: Trace, second: Trace) -> list[list[StreamPair]]:
    """The pairs of streams that hold any op. Workers of one kind are together, and a leading stream is alone."""
    ours, theirs = first.streams(), second.streams()
    families: dict[str, list[StreamPair]] = defaultdict(list)
    for key, stream in {**theirs, **ours}.items():
        pair = StreamPair(key, Side(first, ours.get(key)), Side(second, theirs.get(key)))
        if pair.first.length or pair.second.length:
            families[key if is_leading(stream) else f"{family_of(key)}*"].append(pair)
    return list(families.values())


def _earliest(divergences: list[Divergence]) -> Divergence | None:
    """The divergence that happened first. Times compare only within one run."""
    # A stream that merely ends sooner follows from some other difference.
    if in_both := [(found.second.time, found) for found in divergences if found.first and found.second]:
        return min(in_both, key=lambda timed: timed[0])[1]
    return min(divergences, key=lambda found: (found.second is None, found.op.time), default=None)


class _Pool:
    """One run's workers of one kind, with their ops taken together."""

    def __init__(self, pairs: list[StreamPair], sides: list[Side]) -> None:
        self.trace = sides[0].trace
        self.pair_by_id = {side.stream.id: pair for pair, side in zip(pairs, sides, strict=True) if side.stream}
        # A sum is the same in any order.
        self.digest = sum(hash(result) for side in sides for result in self.trace.results(side.stream))

    def first_op_missing_from(self, other: "_Pool") -> _Difference | None:
        """The earliest op whose result no worker of the other run has, if that proves a difference."""
        missing = self.trace.first_op_missing_from(list(self.pair_by_id), other.trace, list(other.pair_by_id))
        if not missing:
            return None
        stream_id, position = missing
        pair = self.pair_by_id[stream_id]
        # What one run lacks proves nothing if it was cut short, unless the two were at the same place.
        return (pair, position) if ran_to_end(other.trace) or position < pair.common_length else None


def _beyond_sharing(pairs: list[StreamPair], differences: list[_Difference]) -> list[_Difference]:
    """Those of a pool's differences that remain when its workers' ops are taken together, in any order."""
    first, second = _Pool(pairs, [pair.first for pair in pairs]), _Pool(pairs, [pair.second for pair in pairs])
    if first.digest == second.digest:
        return []
    if missing := second.first_op_missing_from(first) or first.first_op_missing_from(second):
        return [missing]
    are_whole = ran_to_end(first.trace) and ran_to_end(second.trace)
    return differences if are_whole and not all(pair.may_be_cut_off for pair in pairs) else []


def _tasks_that_differ(pairs: list[StreamPair]) -> list[Divergence]:
    """The first task that ends with another result in each run, as when two tasks swap their random numbers."""
    ours, theirs = (
        {
            name: (pair, side, position, result)
            for pair, side in zip(pairs, sides, strict=True)
            if side.stream
            for name, (position, result) in side.trace.task_ends(side.stream).items()
        }
        for sides in ([pair.first for pair in pairs], [pair.second for pair in pairs])
    )
    for name, (pair, side, position, result) in ours.items():
        if name in theirs and theirs[name][3] != result:
            _, other, at, _ = theirs[name]
            back = _ops_back_to_difference(side, position, other, at)
            position, at = position - back, at - back
            first, second = side.trace.op(side.stream, position), other.trace.op(other.stream, at)
            return [Divergence(first, second, pair.key, position, pair.streams[0].process.rank, is_in_task=True)]
    return []


def _ops_back_to_difference(ours: Side, our_end: int, theirs: Side, their_end: int) -> int:
    """How many ops before the ends of one task in two runs its first difference is."""
    reach = min(our_end, their_end, _MOST_OPS_BACK)
    a, b = (
        list(side.trace.results(side.stream, end - reach, end + 2))
        for side, end in ((ours, our_end), (theirs, their_end))
    )
    (mark, _), _ = a.pop(), b.pop()
    found = 0
    for back, (x, y) in enumerate(zip(reversed(a), reversed(b), strict=True)):
        if x[0] != y[0] or x[0] == mark:
            break
        found = back if x != y else found
    return found
