"""Shows on standard error how a long command is getting on."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_line(every: float = 30) -> Iterator[Callable[[str], None]]:
    """Provide a function that shows one line of progress.

    On a terminal the line is rewritten, and cleared at the end. A log gets a new line after `every` seconds.
    """
    live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    shown = time.monotonic()

    def update(text: str) -> None:
        nonlocal shown
        if live:
            print(f"\r{text[: shutil.get_terminal_size().columns - 1]}\x1b[K", end="", file=sys.stderr, flush=True)
        elif time.monotonic() > shown + every:
            shown = time.monotonic()
            print(text, file=sys.stderr, flush=True)

    try:
        yield update
    finally:
        if live:
            update("")
