"""What tells whether a file has changed, without reading it."""

import os
from typing import NamedTuple


class FileState(NamedTuple):
    size: int
    inode: int
    # When its contents or its name last changed, in nanoseconds. No script can set this time.
    changed: int


def state_of(path: str) -> FileState | None:
    """The state of a file, or None if there is none."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return FileState(status.st_size, status.st_ino, status.st_ctime_ns)
