"""Hashes that a device is still computing, and what is derived from them.

They are all worked out together, in the order made, when the trace is next written. So no op waits for the device.
"""

import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, Generic, TypeVar, final

_MOST_WAITING = 1 << 15
_Value = TypeVar("_Value")


@final
class Later(Generic[_Value]):
    """A result that has no `value` until `settle` is next called."""

    __slots__ = ("value",)
    value: _Value


class Blocked(RuntimeError):
    """A value needs a device that cannot be waited for just now. It stays in the queue."""


Digest = int | Later[int]

_lock = threading.RLock()
# Each result, with the function and the arguments that will give it.
_waiting: deque[tuple[Later[Any], Callable[..., object], tuple[object, ...]]] = deque()
# Each says whether a device cannot be waited for just now.
blockers: list[Callable[[], bool]] = []


def defer(function: Callable[..., _Value], *args: object) -> Later[_Value]:
    """Put off `function(*args)` until `settle`. An argument that is a `Later` is then replaced by its value."""
    result: Later[_Value] = Later()
    _waiting.append((result, function, args))
    return result


def after(function: Callable[..., _Value], *args: object) -> _Value | Later[_Value]:
    """Call `function(*args)` now, or defer it if an argument is a `Later`."""
    return defer(function, *args) if Later in map(type, args) else function(*args)


def value_of(thing: _Value | Later[_Value]) -> _Value:
    """The value of a `Later` that has been settled. Anything else is its own value."""
    return thing.value if type(thing) is Later else thing


def is_blocked() -> bool:
    """Whether `settle` would have to wait for a device that cannot be waited for just now."""
    return bool(_waiting) and any(blocks() for blocks in blockers)


def check_not_blocked() -> None:
    """A deferred function calls this before it waits for a device."""
    if is_blocked():
        raise Blocked("a device's hashes cannot be read while a graph is being captured")


def alone() -> AbstractContextManager[object]:
    """A block during which no other thread is in `settle`."""
    return _lock


def now(thing: _Value | Later[_Value]) -> _Value:
    """The value of anything. Only a `Later` makes this settle."""
    if type(thing) is Later:
        settle()
    return value_of(thing)


def settle() -> None:
    """Give every waiting `Later` its value, or raise `Blocked`."""
    with _lock:
        while _waiting:
            # It leaves the queue only once it has a value, since a signal's handler may come here meanwhile.
            entry = result, function, args = _waiting[0]
            result.value = function(*map(value_of, args))
            if _waiting and _waiting[0] is entry:
                _waiting.popleft()


def settle_if_many() -> None:
    """Keep the queue short. Blocks that a trace ignores write no rows, and so cause no other settling."""
    if len(_waiting) > _MOST_WAITING:
        _settle_unless_blocked()


def _settle_unless_blocked() -> None:
    with suppress(Blocked):
        settle()


def _begin_child() -> None:
    global _lock
    _lock = threading.RLock()
    # What the parent could not settle is the parent's to record.
    while _waiting:
        _waiting.pop()[0].value = 0


# A child cannot reach its parent's device.
os.register_at_fork(before=_settle_unless_blocked, after_in_child=_begin_child)
