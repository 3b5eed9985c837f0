"""Tells when a run that is still going has parted from a finished one, so that it need not go to its end."""

import time

from samebits.check.alignment import Side, StreamPair, is_leading, ran_to_end
from samebits.trace.reader import StreamInfo, Trace

_MOST_SECONDS_MORE = 5


class EarlyStop:
    """Says whether to stop a run, each time that it is called with the run's growing trace."""

    def __init__(self, first: Trace) -> None:
        self._first, self._streams, self._first_is_whole = first, first.streams(), ran_to_end(first)
        # How many of each stream's ops have been compared.
        self._checked: dict[str, int] = {}
        # Streams that were sent a difference. The run goes on until the rank where it began shows it.
        self._misled: set[str] = set()
        self._parted_at: float | None = None
        # The stream that parted, and the step in which it did.
        self._parted_in = "", 0

    def __call__(self, second: Trace) -> bool:
        leading = {key: b for key, b in second.streams().items() if key in self._streams and is_leading(b)}
        if self._parted_at is None:
            if not any(self._has_parted(key, second, b) for key, b in leading.items()):
                return False
            self._parted_at = time.monotonic()
        # The rank where it began may not have written its part yet.
        has_ranks = any(process.rank is not None for process in self._first.processes().values())
        # The weights after that step tell the size of the difference.
        key, step = self._parted_in
        is_mid_step = key in leading and leading[key].steps <= step < self._streams[key].steps
        return not (has_ranks or is_mid_step) or time.monotonic() > self._parted_at + _MOST_SECONDS_MORE

    def _has_parted(self, key: str, second: Trace, growing: StreamInfo) -> bool:
        """Whether a stream's new ops differ from the first run's, or go past that run's end."""
        if key in self._misled:
            return False
        finished, start = self._streams[key], self._checked.get(key, 0)
        self._checked[key] = growing.length
        pair = StreamPair(key, Side(self._first, finished), Side(second, growing))
        at = pair.first_unequal(start)
        if at is None:
            return growing.length > finished.length and self._first_is_whole and bool(finished.process.ending)
        if (divergence := pair.divergence_at(at)).was_received:
            self._misled.add(key)
            return False
        self._parted_in = key, divergence.op.step
        return True
