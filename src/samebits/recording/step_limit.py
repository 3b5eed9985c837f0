"""Ends the script of a process that has taken as many steps as `--steps` asks for."""

import threading
from collections.abc import Callable
from typing import NoReturn

_SECONDS_TO_UNWIND = 5

# A notebook's shell asks, since `%run` takes the exit for that of its own script.
is_reached = False


def unwind(leave: Callable[[], None]) -> NoReturn:
    """Give the script's `finally` blocks their turn, and call `leave` if anything keeps it running."""
    global is_reached
    is_reached = True
    timer = threading.Timer(_SECONDS_TO_UNWIND, leave)
    timer.daemon = True
    timer.start()
    raise SystemExit(0)
