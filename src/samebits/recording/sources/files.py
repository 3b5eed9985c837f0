"""Files that an earlier run of the same check wrote: notes where this run reads one."""

import os
import stat
import sys
from contextlib import suppress
from typing import Any

from samebits.base.caches import is_cache, is_compiled, is_system_file
from samebits.base.patches import Patches
from samebits.base.user_line import caller_outside, line_outside_imports
from samebits.recording.sources.replay import Replay
from samebits.trace.format import ReadingKind
from samebits.trace.pins import LeftoverUse
from samebits.trace.stream import note


def install(patches: Patches, replay: Replay) -> None:
    if replay.plan.other:
        from samebits.recording.experiments import file_calls, leftover_files

        file_calls.install(patches, leftover_files.LeftoverView(replay))
    elif replay.plan.earlier_runs and replay.plan.trace:
        _note_reads(*replay.plan.earlier_runs, os.path.dirname(replay.plan.trace) + os.sep)


def _note_reads(first_began: int, this_began: int, own_folder: str) -> None:
    """Note each opening, for reading, of a file that holds what was written between the two times."""
    appended: set[str] = set()

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        with suppress(OSError, ValueError):
            path, flags = os.path.abspath(os.fsdecode(arguments[0])), arguments[2]
            status = os.stat(path)
            is_earlier = first_began <= status.st_mtime_ns < this_began and stat.S_ISREG(status.st_mode)
            if flags & os.O_TRUNC:
                appended.discard(path)
            elif flags & os.O_WRONLY:
                if is_earlier and status.st_size:
                    appended.add(path)
            elif path in appended or (is_earlier and status.st_size and not path.startswith(own_folder)):
                _note_read(path)

    sys.addaudithook(audit)


def _note_read(path: str) -> None:
    if is_compiled(path) or is_system_file(path) or path.endswith(".lock"):
        return
    if line := line_outside_imports(caller_outside()):
        note(ReadingKind.FILE, (LeftoverUse.CACHE if is_cache(path) else LeftoverUse.READ).value, line, path, most=3)
