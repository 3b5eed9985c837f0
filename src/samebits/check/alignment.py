"""Finding the first difference between two traces, a few thousand ops at a time.

Streams are matched by name and compared in order. Two allowances keep honest runs from being accused: workers that
take tasks from one pool or queue may share out the same work differently, and a daemon may be cut off at any
point when the run ends.
"""

import re
import time
from collections import defaultdict
from dataclasses import dataclass

from samebits.check.result import Divergence
from samebits.trace.reader import StreamInfo, Trace

_SECONDS_FOR_RANKS = 5


@dataclass(frozen=True)
class Comparison:
    divergence: Divergence | None
    ops: int
    # Whether one run did more than the other, though that may only be because the other was cut short.
    uneven: bool = False
    # Whether a daemon got further in one run.
    cut_off: bool = False


def ran_to_end(trace: Trace) -> bool:
    about = trace.about
    return about.get("status") == 0 and not (about["stopped"] or about["limited"] or trace.is_incomplete())


def family_of(name: str) -> str:
    return re.sub(r"#\d+", "", name)


def _is_leading(stream: StreamInfo) -> bool:
    """The main thread of the first process, or of a rank."""
    return stream.name == "main" or (
        stream.process.rank is not None and stream.name == stream.process.name and not stream.daemon
    )


def _first_unequal(
    first: Trace, a: StreamInfo | None, second: Trace, b: StreamInfo | None, start: int = 0
) -> int | None:
    pairs = zip(first.results(a, start), second.results(b, start), strict=False)
    return next((position for position, (x, y) in enumerate(pairs, start) if x != y), None)


class Watch:
    """Follows a run as it is written, to tell when it has parted from a finished one."""

    def __init__(self, first: Trace) -> None:
        self._first, self._streams, self._whole = first, first.streams(), ran_to_end(first)
        self._checked: dict[str, int] = {}
        # Streams that were sent a difference. The run goes on until the rank where it began shows it.
        self._misled: set[str] = set()
        self._parted: float | None = None

    def __call__(self, second: Trace) -> bool:
        leading = {key: b for key, b in second.streams().items() if key in self._streams and _is_leading(b)}
        if self._parted is None:
            if not any(self._has_parted(key, second, b) for key, b in leading.items()):
                return False
            self._parted = time.monotonic()
        # The rank where it began may not have written its part yet.
        has_ranks = any(process.rank is not None for process in self._first.processes().values())
        return not has_ranks or time.monotonic() > self._parted + _SECONDS_FOR_RANKS

    def _has_parted(self, key: str, second: Trace, b: StreamInfo) -> bool:
        a, start, self._checked[key] = self._streams[key], self._checked.get(key, 0), b.length
        if key in self._misled:
            return False
        at = _first_unequal(self._first, a, second, b, start)
        if at is not None and Divergence(self._first.op(a, at), second.op(b, at), key, at).was_received:
            self._misled.add(key)
            return False
        return at is not None or (b.length > a.length and self._whole and bool(a.process.ending))


def compare(first: Trace, second: Trace) -> Comparison:
    ours, theirs = first.streams(), second.streams()
    families: dict[str, list[str]] = defaultdict(list)
    for key, stream in {**theirs, **ours}.items():
        if stream.length or (key in theirs and theirs[key].length):
            families[key if _is_leading(stream) else f"{family_of(key)}*"].append(key)

    found: list[Divergence] = []
    ops, uneven, cut_off = 0, False, False
    for keys in families.values():
        pairs = [_Pair(key, first, ours.get(key), second, theirs.get(key)) for key in keys]
        differing = [(pair, at) for pair in pairs if (at := pair.first_difference()) is not None]
        if differing and len(pairs) > 1 and all(pair.is_pooled for pair in pairs):
            differing = _beyond_sharing(pairs, differing)
        else:
            uneven |= any(pair.is_uneven() for pair in pairs)
        if all(pair.may_be_cut_off for pair in pairs):
            cut_off |= sum(pair.lengths[0] - pair.lengths[1] for pair in pairs) != 0
        found += [pair.divergence(at) for pair, at in differing]
        reached = {pair.key: at for pair, at in differing}
        ops += sum(reached.get(pair.key, pair.common) for pair in pairs)
    return Comparison(_earliest(found), ops, uneven, cut_off)


def _earliest(found: list[Divergence]) -> Divergence | None:
    """Times compare only within one run. A stream that merely ends sooner follows from some other difference."""
    if in_both := [(d.second.time, d) for d in found if d.first and d.second]:
        return min(in_both, key=lambda timed: timed[0])[1]
    return min(found, key=lambda d: (d.second is None, d.op.time), default=None)


@dataclass(frozen=True)
class _Pair:
    key: str
    first: Trace
    a: StreamInfo | None
    second: Trace
    b: StreamInfo | None

    @property
    def lengths(self) -> tuple[int, int]:
        return self.a.length if self.a else 0, self.b.length if self.b else 0

    @property
    def common(self) -> int:
        return min(self.lengths)

    @property
    def is_pooled(self) -> bool:
        return all(stream.pooled and not _is_leading(stream) for stream in (self.a, self.b) if stream)

    @property
    def may_be_cut_off(self) -> bool:
        present = [stream for stream in (self.a, self.b) if stream]
        limited = self.first.about.get("limited") and self.second.about.get("limited")
        return not any(stream.steps for stream in present) and bool(limited or all(stream.daemon for stream in present))

    def is_uneven(self) -> bool:
        return self.lengths[0] != self.lengths[1] and not self.may_be_cut_off

    def first_difference(self) -> int | None:
        at = _first_unequal(self.first, self.a, self.second, self.b)
        if at is None and self.is_uneven():
            trace, shorter = (self.first, self.a) if self.lengths[0] < self.lengths[1] else (self.second, self.b)
            if ran_to_end(trace) and (shorter is None or shorter.process.ending):
                return self.common
        return at

    def divergence(self, position: int) -> Divergence:
        stream = self.a or self.b
        assert stream is not None
        return Divergence(
            self.first.op(self.a, position), self.second.op(self.b, position), self.key, position, stream.process.rank
        )


def _beyond_sharing(pairs: list[_Pair], differing: list[tuple[_Pair, int]]) -> list[tuple[_Pair, int]]:
    """Of a pool's differences, those that remain when its workers' ops are taken together, in any order."""
    sides = [
        (pairs[0].first, {pair.a.id: pair for pair in pairs if pair.a}),
        (pairs[0].second, {pair.b.id: pair for pair in pairs if pair.b}),
    ]
    totals = [
        sum(hash(result) for pair in pairs for result in trace.results(pair.b if side else pair.a))
        for side, (trace, _) in enumerate(sides)
    ]
    if totals[0] == totals[1]:
        return []
    whole = [ran_to_end(trace) for trace, _ in sides]
    for side in (1, 0):
        (trace, streams), (other, other_streams) = sides[side], sides[1 - side]
        # What one run lacks proves nothing if it was cut short, unless the two were at the same place.
        lacking = trace.first_op_missing_from(list(streams), other, list(other_streams))
        if lacking and (whole[1 - side] or lacking[1] < streams[lacking[0]].common):
            return [(streams[lacking[0]], lacking[1])]
    return differing if all(whole) and not all(pair.may_be_cut_off for pair in pairs) else []
