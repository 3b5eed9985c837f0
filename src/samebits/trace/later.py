"""Hashes that a device is still computing, and what is derived from them.

They are all worked out together, in the order made, when the trace is next written. So no op waits for the device.
"""

import os
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

_MOST_WAITING = 1 << 15


class Later:
    __slots__ = ("value",)
    value: Any


Digest = int | Later

_lock = threading.RLock()
_waiting: deque[tuple[Later, Callable[..., Any], tuple[Any, ...]]] = deque()
# Each says whether a device cannot be waited for just now.
blockers: list[Callable[[], bool]] = []


def defer(function: Callable[..., Any], *args: Any) -> Later:
    _waiting.append((result := Later(), function, args))
    return result


def after(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)` now, unless an argument is a `Later`."""
    return defer(function, *args) if Later in map(type, args) else function(*args)


def value_of(thing: Any) -> Any:
    return thing.value if type(thing) is Later else thing


def is_blocked() -> bool:
    return bool(_waiting) and any(blocks() for blocks in blockers)


def settle() -> None:
    with _lock:
        while _waiting:
            # It leaves the queue only once it has a value, since a signal's handler may come here meanwhile.
            entry = result, function, args = _waiting[0]
            result.value = function(*map(value_of, args))
            if _waiting and _waiting[0] is entry:
                _waiting.popleft()


def settle_if_many() -> None:
    """Blocks that a trace ignores write no rows, and so cause no other settling."""
    if len(_waiting) > _MOST_WAITING:
        settle()


def _begin_child() -> None:
    global _lock
    _lock = threading.RLock()


# A child cannot reach its parent's device.
os.register_at_fork(before=settle, after_in_child=_begin_child)
