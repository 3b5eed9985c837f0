"""A process that reads a run's standard output, hashes it, keeps a copy, and may pass it on.

It stands apart from the launcher, so a job's output flows even if that is stopped or killed. It needs only Python.
"""

import fcntl
import hashlib
import json
import os
import select
import sys
import termios
from contextlib import suppress

CHUNK = 1 << 20
_LAST_BYTES = 8000
# A process that outlives the run may never stop writing.
_MOST_READS_AFTER_THE_END = 64


def copy_window_size(terminal: int) -> None:
    """Give a pseudo-terminal the size of our own standard output."""
    with suppress(OSError):
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8)))


def _read_and_pass_on() -> bytes:
    """The next bytes of the run's, or none at their end. If our own output is closed, so is the run's."""
    try:
        data = os.read(0, CHUNK)
        if os.isatty(1):
            copy_window_size(0)
        left = memoryview(data)
        while left:
            try:
                left = left[os.write(1, left) :]
            except BlockingIOError:
                select.select([], [1], [])
    # A terminal that nobody holds any more cannot be read.
    except OSError:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        return b""
    return data


def _pump(launcher: int, path: str, most_bytes: int) -> None:
    """Take standard input until the `launcher` says that the run has ended, and then tell it what came."""
    digest, size, last, is_whole = hashlib.sha256(), 0, b"", True
    copy, reads_left = os.open(path, os.O_WRONLY), _MOST_READS_AFTER_THE_END
    while reads_left and 0 in (ready := select.select([0, launcher], [], [])[0]) and (data := _read_and_pass_on()):
        reads_left -= launcher in ready
        digest.update(data)
        size, last = size + len(data), (last + data[-_LAST_BYTES:])[-_LAST_BYTES:]
        if is_whole:
            is_whole = False
            with suppress(OSError):
                is_whole = size <= most_bytes and os.write(copy, data) == len(data)
    with suppress(OSError), open(launcher, "w") as answer:
        json.dump([digest.hexdigest(), size, last.hex(), is_whole], answer)
    while _read_and_pass_on():
        pass


if __name__ == "__main__":
    _pump(int(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
