"""Folders: notes each that a run makes, and lets an experiment make it again.

A rerun that is shown the first run's clock names its folder as that run did, and would otherwise find it taken.
"""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

from samebits.base.patches import Patches
from samebits.base.user_line import line_outside_imports
from samebits.recording.call_sites import stand_in_caller
from samebits.recording.sources.replay import Replay
from samebits.trace.format import ReadingKind
from samebits.trace.recorder import note

_MOST_A_LINE = 1000


def install(patches: Patches, replay: Replay) -> None:
    @cache
    def made_before() -> set[str]:
        return set(replay.values_in_either_run(ReadingKind.FOLDER))

    def make(mkdir: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
        path: Any = args[0] if args else kwargs.get("path")
        try:
            mkdir(*args, **kwargs)
        except FileExistsError:
            if (folder := os.path.abspath(os.fsdecode(path))) not in made_before() or not os.path.isdir(folder):
                raise
            made_before().remove(folder)
        if kwargs.get("dir_fd") is None and (line := line_outside_imports(stand_in_caller())):
            note(ReadingKind.FOLDER, "a folder", line, os.path.abspath(os.fsdecode(path)), most=_MOST_A_LINE)

    patches.stand_in(os, "mkdir", make)
