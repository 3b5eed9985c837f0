"""Sets of strings: notes the order of those that the first run of a check goes through, so that the next can differ."""

import atexit
import functools
import struct
import sys
from collections.abc import Callable
from enum import Enum
from itertools import islice
from pathlib import PurePath
from types import CodeType, FrameType
from typing import Any

from samebits.base.patches import Patches
from samebits.base.user_line import is_standard_library, is_users, line_outside_imports
from samebits.recording.call_sites import users_line
from samebits.recording.sources.replay import Replay
from samebits.trace.format import ReadingKind
from samebits.trace.stream import note

# A set has another order once its first few items have.
_ITEMS = 3
_MOST_CHARACTERS = 500
_MOST_SETS_A_LINE, _MOST_SETS_OF_LIBRARIES = 4, 32
# How often one place in the code is looked at, and after how many sets in all the hooks are taken out.
_MOST_VISITS_TO_USERS, _MOST_VISITS_TO_LIBRARIES, _MOST_CALLS = 2000, 16, 200_000
# A slot holds a pointer and a hash. A table of up to eight lies inside the set itself.
_SLOT_BYTES, _SMALL_TABLE = struct.calcsize("Pn"), 8
# One of the two ids that `sys.monitoring` leaves unassigned.
_TOOL = 3

_ITERATORS: dict[type, Any] = {set: set.__iter__, frozenset: frozenset.__iter__}
_hooks = Patches()


def install(patches: Patches, replay: Replay) -> None:
    if not replay.plan.notes_sets or replay.plan.replay:
        return
    watcher = _Watcher()
    for kind, name in ((set, "__iter__"), (frozenset, "__iter__"), (set, "pop")):
        _hooks.builtin_attribute(kind, name, watcher.stand_in_for(kind, name))
    if sys.version_info >= (3, 13):
        watcher.watch_lists(sys.monitoring)
    patches.on_undo(stop)
    # Python goes through sets as it shuts down, when this module may be gone.
    atexit.register(stop)


def stop() -> None:
    """Take the hooks out, as before a compiler reads the script."""
    _hooks.undo()


class _Watcher:
    """Notes a few of the sets that are gone through at each place."""

    def __init__(self) -> None:
        self._calls = 0
        self._visits_left = dict[tuple[int, int], int]()
        self._noted: set[tuple[object, ...]] = set()

    def stand_in_for(self, kind: type, name: str) -> Callable[[Any], object]:
        """What takes the place of a method that gives away a set's order."""
        method = getattr(kind, name)

        @functools.wraps(method)
        def stand_in(items: Any, /) -> object:
            self._look_at(kind, items)
            # Python may switch threads after a call, but not after unpacking. So `list(items)` stays atomic.
            (result,) = map(method, (items,))
            return result

        return stand_in

    def watch_lists(self, monitoring: Any) -> None:
        """See `list(items)` too, which from Python 3.13 on copies a set without asking it for an iterator."""

        def on_call(code: CodeType, offset: int, function: object, argument: object) -> object:
            if function is not list or type(argument) not in (set, frozenset):
                return monitoring.DISABLE
            self._look_at(type(argument), argument)
            return None

        if monitoring.get_tool(_TOOL) is None:
            monitoring.use_tool_id(_TOOL, "samebits")
            _hooks.on_undo(lambda: monitoring.free_tool_id(_TOOL))
            monitoring.register_callback(_TOOL, monitoring.events.CALL, on_call)
            monitoring.set_events(_TOOL, monitoring.events.CALL)
            _hooks.on_undo(lambda: monitoring.set_events(_TOOL, 0))

    def _look_at(self, kind: Any, items: object) -> None:
        """Note a set that the caller's caller is about to go through, unless that place has been seen enough."""
        self._calls += 1
        if self._calls == _MOST_CALLS:
            stop()
        elif kind.__len__(items) > 1 and (frame := sys._getframe(1).f_back):
            place = id(frame.f_code), frame.f_lasti
            if (left := self._visits_left.get(place)) is None:
                left = _MOST_VISITS_TO_USERS if is_users(frame) else _MOST_VISITS_TO_LIBRARIES
            if left:
                self._visits_left[place] = left - 1
                self._note(kind, items, frame)

    def _note(self, kind: Any, items: object, frame: FrameType) -> None:
        try:
            first = list(islice(_ITERATORS[kind](items), _ITEMS))
            described = [_described(item) for item in first]
        # Another thread has changed the set, or it holds what cannot be described.
        except (RuntimeError, TypeError):
            return
        if all(isinstance(item, int) for item in described) or (module := _module_of(frame)) == "samebits":
            return
        line = users_line(_caller_of_python(frame))
        if line is None and (module in sys.stdlib_module_names or line_outside_imports(frame) is None):
            return
        hashes = [hash(item) for item in first]
        if (key := (line, *hashes)) not in self._noted:
            self._noted.add(key)
            table_size = (kind.__sizeof__(items) - type(items).__basicsize__) // _SLOT_BYTES or _SMALL_TABLE
            value = sys.hash_info.algorithm, table_size, described, hashes
            note(ReadingKind.SET, "a set", line, value, _MOST_SETS_A_LINE if line else _MOST_SETS_OF_LIBRARIES)


def _caller_of_python(frame: FrameType | None) -> FrameType | None:
    """The frame that handed a set to a shallow call of the standard library, such as `Counter`, or else `frame`."""
    for _ in range(2):
        if frame and is_standard_library(frame):
            frame = frame.f_back
    return frame


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _described(item: Any) -> object:
    """An item as `string_hashes.hash_of` takes it. Raises TypeError if its hash is not known to come from strings."""
    kind = type(item)
    if issubclass(kind, Enum) and not issubclass(kind, (str, int)):
        return item._name_
    if issubclass(kind, str) and str.__len__(item) <= _MOST_CHARACTERS:
        return str.__str__(item)
    if issubclass(kind, bytes) and len(item) <= _MOST_CHARACTERS:
        return item.decode("latin-1")
    if issubclass(kind, PurePath):
        return str(item) if sys.version_info >= (3, 12) else list(item.parts)
    if issubclass(kind, tuple) and len(item) <= _SMALL_TABLE:
        parts = [_described(part) for part in item]
        return hash(item) if all(isinstance(part, int) for part in parts) else parts
    if kind in (int, float, bool):
        return hash(item)
    raise TypeError
