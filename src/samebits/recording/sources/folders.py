"""Folders: notes each that a run makes, and lets an experiment make it again.

A rerun that is shown the first run's clock names its folder as that run did, and would otherwise find it taken.
"""

import errno
import os
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from samebits.base.patches import Patches
from samebits.base.user_line import line_outside_imports
from samebits.recording.call_sites import stand_in_caller
from samebits.recording.sources.replay import Replay
from samebits.trace.format import ReadingKind
from samebits.trace.stream import note

MADE, _TAKEN = "a new folder", "a folder that was there"
_MOST_A_LINE = 1000
_DATED = re.compile(r"\d{6}|\d\d\D\d\d\D\d\d")


def install(patches: Patches, replay: Replay) -> None:
    free, dated = free_folders(replay)
    patches.stand_in(os, "mkdir", partial(_make, free))
    for name in ("rename", "replace"):
        patches.stand_in(os, name, _rename)
    if dated:
        patches.stand_in(os, "stat", partial(_look, free, dated))


def free_folders(replay: Replay) -> tuple[set[str], set[str]]:
    """The folders that an experiment may make again, and those of them that are named by the time.

    A folder that the second run found taken is a leftover, which a rerun must find too.
    """
    if not (replay.plan.replay or replay.plan.other):
        return set(), set()
    first, second = (replay.readings_in(path, ReadingKind.FOLDER) for path in (replay.plan.replay, replay.plan.other))
    taken = {reading.value for reading in second if reading.what == _TAKEN}
    first, second = ([reading for reading in readings if reading.what == MADE] for readings in (first, second))
    made = [reading for reading in first if reading.value not in taken] + second
    renaming = {reading.site for reading in first} & {reading.site for reading in second}
    dated = {r.value for r in made if r.site in renaming and _DATED.search(os.path.basename(r.value))}
    return {reading.value for reading in made}, dated


def _make(free: set[str], mkdir: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    if not args or kwargs.get("dir_fd") is not None or (line := line_outside_imports(stand_in_caller())) is None:
        return mkdir(*args, **kwargs)
    try:
        mkdir(*args, **kwargs)
    except FileExistsError:
        if (folder := _absolute(args[0])) not in free:
            note(ReadingKind.FOLDER, _TAKEN, line, folder, most=_MOST_A_LINE)
            raise
    free.discard(folder := _absolute(args[0]))
    return note(ReadingKind.FOLDER, MADE, line, folder, most=_MOST_A_LINE)


def _rename(rename: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    """A folder is often filled under another name, and given its own when it is whole."""
    rename(*args, **kwargs)
    if len(args) == 2 and not kwargs and os.path.isdir(args[1]) and (line := line_outside_imports(stand_in_caller())):
        note(ReadingKind.FOLDER, MADE, line, _absolute(args[1]), most=_MOST_A_LINE)


def _look(free: set[str], dated: set[str], stat: Callable[..., object], /, *args: Any, **kwargs: Any) -> object:
    """Stand in for `os.stat`, for a script that looks whether its folder's name is taken."""
    status = stat(*args, **kwargs)
    if args and not isinstance(args[0], int) and (folder := _absolute(args[0])) in dated and folder in free:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), args[0])
    return status


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))
