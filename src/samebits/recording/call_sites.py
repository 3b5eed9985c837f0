"""Finding the user's line that called a hooked function."""

import sys
from types import FrameType

from samebits.base.stand_ins import StandIn
from samebits.base.user_line import Line, file_of, is_users


def stand_in_caller() -> FrameType | None:
    """The frame that called a function which `Patches.stand_in` replaced. Only the wrapper itself may ask."""
    # Frame 1 is the wrapper, and frame 2 is `StandIn.__call__`. A `functools.partial` between them has no frame.
    call = sys._getframe(2)
    # Another stand-in of ours may lie over this one, and have passed the call on.
    while (caller := call.f_back) and (outer := caller.f_back) and outer.f_code is StandIn.__call__.__code__:
        if outer.f_locals["self"].__wrapped__ is not call.f_locals["self"]:
            break
        call = outer
    return call.f_back


def users_line(frame: FrameType | None) -> Line | None:
    """The line that a frame is at, or None if it is not the user's own code. No outer frame is looked at."""
    if frame is None or not is_users(frame):
        return None
    return file_of(frame), frame.f_lineno
