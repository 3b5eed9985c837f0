"""Files that an earlier run of the same check wrote: notes where this run reads one."""

import os
import sys
from contextlib import suppress
from functools import partial
from typing import Any

from samebits.base.patches import Patches
from samebits.base.user_line import caller_outside, line_outside_imports
from samebits.recording.sources.replay import Replay
from samebits.trace.format import ReadingKind
from samebits.trace.recorder import note

_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND


def install(patches: Patches, replay: Replay) -> None:
    if replay.plan.earlier_runs:
        sys.addaudithook(partial(_audit, *replay.plan.earlier_runs))


def _audit(first_began: int, this_began: int, event: str, arguments: tuple[Any, ...]) -> None:
    """Note each opening, for reading, of a file that was last written between the two times."""
    if event != "open":
        return
    file, flags = arguments[0], arguments[2]
    if isinstance(file, int) or flags & _WRITING:
        return
    with suppress(OSError, ValueError):
        status = os.stat(file)
        if first_began <= status.st_mtime_ns < this_began and os.path.isfile(file) and status.st_size:
            path = os.path.abspath(os.fsdecode(file))
            if (line := line_outside_imports(caller_outside())) and not _is_cache(path):
                note(ReadingKind.FILE, "a file", line, path, most=3)


def _is_cache(path: str) -> bool:
    """Whether Python, a compiler or a framework keeps this file for itself."""
    folders = tuple(filter(None, map(os.environ.get, ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"))))
    return (
        path.endswith((".pyc", ".lock", "keras.json"))
        or "__autograph_generated" in path
        or "torchinductor" in path
        or "/.triton/" in path
        or path.startswith(folders)
    )
