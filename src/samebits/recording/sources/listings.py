"""Directory listings: notes the order of each, and replays or reverses it.

The functions that list a directory are hooked by `determinism.entropy`, which asks here.
"""

from collections.abc import Sequence
from types import FrameType

from samebits.base.user_line import line_outside_imports
from samebits.recording.sources.replay import Replay
from samebits.trace.format import ReadingKind
from samebits.trace.ids import digest_of
from samebits.trace.stream import note

_WHAT = "a directory listing"
_MOST_NAMES = 200_000


def order(replay: Replay, names: Sequence[str | bytes], caller: FrameType | None) -> list[int]:
    """The positions of a directory's entries, in the order that the script is to see them."""
    positions, line = list(range(len(names))), line_outside_imports(caller)
    if line is None or len(names) > _MOST_NAMES or _is_removing(caller):
        return positions
    note(ReadingKind.ENTRIES, _WHAT, line, [len(names), digest_of(repr(sorted(names)))], most=1000)
    if len(names) < 2:
        return positions
    # An order is recorded as each entry's rank among the sorted names.
    by_rank = sorted(positions, key=names.__getitem__)
    recorded = replay.next_value(ReadingKind.LISTING, _WHAT, line)
    if recorded is not None and len(recorded) == len(names):
        positions = [by_rank[rank] for rank in recorded]
    elif replay.plan.reorder_listings:
        positions.reverse()
    rank_of = {position: rank for rank, position in enumerate(by_rank)}
    note(ReadingKind.LISTING, _WHAT, line, [rank_of[position] for position in positions], most=1000)
    return positions


def _is_removing(frame: FrameType | None) -> bool:
    """Whether the directory is listed only to be deleted, so that its order is of no account."""
    return frame is not None and "rmtree" in frame.f_code.co_name
