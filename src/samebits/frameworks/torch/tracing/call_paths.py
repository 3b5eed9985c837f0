"""Finds where in the user's program an op runs: its line, the calls that led there, and its module.

What lies outside a running function stays the same until it returns. So each frame is looked at once, and keeps the
answer in `f_trace`. That is the only attribute that a frame lets us set, and Python ignores it unless a debugger is on.
"""

import sys
from collections.abc import Sequence
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import FrameType

from torch import Tensor

from samebits.base.memo import Memo
from samebits.base.user_line import Line, line_in
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.module_names import ModuleNames
from samebits.trace.stream import CallPath

_MOST_PLACES = 50_000
# Such a frame may have another caller each time that it is resumed.
_RESUMABLE = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR
_names = ModuleNames()


class _Place:
    """The outer part of a stack: the user's lines, any line of a library that is further in, and the module."""

    __slots__ = ("library", "module", "path", "users")

    def __init__(self, users: tuple[Line, ...], library: Line | None, module: str | None) -> None:
        self.users, self.library, self.module = users, library, module
        calls = (*users, library) if library else users
        self.path = CallPath(users[-1] if users else calls[-1], calls, module) if calls else None

    def __call__(self, *_: object) -> None:
        """Do nothing. A debugger that starts later calls whatever a frame has in `f_trace`."""


def _place_after(move: tuple[_Place, tuple[Line, bool] | str]) -> _Place:
    """Where a stack is after one more line, or inside a named module."""
    if len(_moves) > _MOST_PLACES:
        _moves.clear()
        _places.clear()
    place, step = move
    if isinstance(step, str):
        return _places[place.users, place.library, step]
    line, is_users = step
    return _places[((*place.users, line), None, place.module) if is_users else (place.users, line, place.module)]


_places = Memo[tuple[tuple[Line, ...], Line | None, str | None], _Place](lambda key: _Place(*key))
_moves = Memo(_place_after)
_NOWHERE = _Place((), None, None)


def call_path(frame: FrameType | None) -> CallPath | None:
    """The path to a frame, or None if no line of the user's or of a library is on its stack."""
    place, unknown = _NOWHERE, []
    while frame is not None:
        if type(known := frame.f_trace) is _Place:
            place = _moves[known, line] if (line := line_in(frame)) else known
            break
        unknown.append(frame)
        frame = frame.f_back
    if unknown:
        is_debugged = sys.gettrace() is not None
        for frame in reversed(unknown):
            code = frame.f_code
            if code is internals.MODULE_CALL_CODE and (name := _names.running(frame)) is not None:
                place = _moves[place, name]
            if not (is_debugged or code.co_flags & _RESUMABLE or frame.f_trace):
                frame.f_trace = place
            if line := line_in(frame):
                place = _moves[place, line]
    return place.path


def parameter_names(parameters: Sequence[Tensor]) -> list[str]:
    return _names.of_parameters(parameters)
