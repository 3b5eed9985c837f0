"""The loops of a notebook's `%timeit`, whose number follows the clock: a check's later runs make more of them."""

import time

from samebits.base.patches import Patches, unpatched
from samebits.base.user_line import Line
from samebits.recording.sources.replay import Replay
from samebits.trace.format import TIMED_LOOPS, ReadingKind, source_name
from samebits.trace.stream import note

_replay: Replay | None = None


def install(patches: Patches, replay: Replay) -> None:
    global _replay
    # `--fix` fixes the number, and a saved trace must be comparable with any other.
    _replay = replay if replay.plan.seed is None and not replay.plan.is_saved else None


def runs_more(line: Line | None) -> bool:
    """Whether the `%timeit` at a line is to make more loops than it did in the check's first run."""
    if _replay is None or line is None:
        return False
    note(ReadingKind.CLOCK, TIMED_LOOPS, line, unpatched(time.monotonic)())
    return _replay.poison_for(source_name(ReadingKind.CLOCK, TIMED_LOOPS, line)) != 0
