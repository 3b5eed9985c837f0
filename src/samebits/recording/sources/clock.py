"""The clocks of `time`: notes each reading by the user's own code, and replays it in an experiment."""

import time
from collections.abc import Callable
from functools import partial

from samebits.base.patches import Patches
from samebits.recording.call_sites import stand_in_caller, users_line
from samebits.recording.sources.replay import Replay
from samebits.trace.format import ReadingKind
from samebits.trace.recorder import note

_CLOCKS = ("time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns", "process_time")


def install(patches: Patches, replay: Replay) -> None:
    # How far each clock's last replayed reading was from the true time. It runs on from there once a replay runs out.
    offsets: dict[str, float] = {}

    def read_clock(what: str, read: Callable[[], float]) -> float:
        now, line = read(), users_line(stand_in_caller())
        if line is None:
            return now
        if (recorded := replay.next_value(ReadingKind.CLOCK, what, line)) is not None:
            offsets[what] = recorded - now
            now = recorded
        else:
            now += offsets.get(what, 0)
        note(ReadingKind.CLOCK, what, line, now)
        return now

    for name in _CLOCKS:
        patches.stand_in(time, name, partial(read_clock, f"time.{name}"))
