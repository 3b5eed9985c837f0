"""Leftovers, which are the files and folders that earlier runs of a check wrote, as a rerun is shown them.

Every rerun notes where it first meets each. One that is pinned leaves them untouched: each has a twin in a private
folder, which takes the writes to it. A leftover is shown as absent by sending every call to a twin that is not there.
"""

import os
import shutil
import stat
from contextlib import suppress
from enum import Enum, auto
from pathlib import PurePath

from samebits.base.caches import is_cache, is_compiled, is_system_file
from samebits.base.patches import unpatched
from samebits.base.twins import twin_folder
from samebits.base.user_line import Line
from samebits.recording.sources.folders import MADE, free_folders
from samebits.recording.sources.replay import Replay
from samebits.trace.format import ReadingKind, source_name
from samebits.trace.pins import Leftovers, LeftoverUse, Pin
from samebits.trace.stream import note

_lstat, _mkdir = unpatched(os.lstat), unpatched(os.mkdir)


class Access(Enum):
    """What a call does to the file or folder at a path."""

    LOOK = auto()
    READ = auto()
    # It builds on what is there, as appending does.
    CHANGE = auto()
    # It makes no use of what is there.
    REPLACE = auto()
    REMOVE = auto()
    # It fails if anything is there.
    CREATE = auto()


class LeftoverView:
    """One process's view. The twins are shared by all the processes of the rerun."""

    def __init__(self, replay: Replay) -> None:
        assert replay.plan.trace is not None
        self._replay = replay
        self._ours = os.path.dirname(replay.plan.trace) + os.sep
        self._twins = twin_folder(replay.plan.trace)
        self.pin = Leftovers(replay.plan.pins[Pin.FILES.value]) if replay.is_pinned(Pin.FILES) else None
        self._folders = {made.value for made in replay.readings_so_far(ReadingKind.FOLDER) if made.what == MADE}
        self._free, self._dated = free_folders(replay)
        # The leftovers that this process has met, and whether each is shown as absent.
        self._is_absent: dict[str, bool] = {}

    def redirect(self, path: str, access: Access, line: Line | None) -> str | None:
        """The twin to use in place of an absolute path, or None if the path itself is to be used."""
        status = _status_of(path)
        if status is None and access in (Access.CREATE, Access.REPLACE):
            # An earlier run may have made a folder of this name, and removed or renamed it.
            self._folders.discard(path)
        if path.startswith(self._ours) or not self._is_leftover(path, status):
            return None
        assert status is not None
        is_folder = stat.S_ISDIR(status.st_mode)
        if path not in self._is_absent:
            # Python looks through the script's folder for modules and packages, which is no use of what it finds.
            if line is None and access is Access.LOOK:
                return None
            # The run that is repeated did not find a folder there, and neither did the other.
            is_new = path in self._dated or (access is Access.CREATE and path in self._free)
            self._is_absent[path] = is_new or self._meet(path, _use_of(access, is_folder), line)
        if self.pin is None:
            return None
        twin, writes = self._twins + path, access not in (Access.LOOK, Access.READ)
        if writes:
            self._prepare(path, twin, access, is_folder)
            return twin
        if _status_of(twin):
            # A folder that has been made again is the true one, whose entries are shown or not one by one.
            return None if is_folder else twin
        return twin if self._is_absent[path] else None

    def is_absent(self, path: str, line: Line | None) -> bool:
        """Whether an entry of a folder is to be left out of its listing."""
        twin = self.redirect(path, Access.LOOK, line)
        return twin is not None and _status_of(twin) is None

    def _is_leftover(self, path: str, status: os.stat_result | None) -> bool:
        if status is None or is_system_file(path):
            return False
        began, ended = self._replay.earlier_span
        if status.st_ctime_ns < began or is_compiled(path):
            return False
        # A file that compiled code has written in this run is no leftover any more.
        is_earlier = status.st_ctime_ns <= ended
        if stat.S_ISDIR(status.st_mode):
            # A folder's time moves with each new entry, so it does not tell who made the folder.
            is_inside = is_earlier and not self._folders.isdisjoint(map(str, PurePath(path).parents))
            is_earlier = is_inside or path in self._folders or path in self._is_absent
        return is_earlier and (Leftovers.CACHES in (self.pin or Leftovers.FROZEN) or not is_cache(path))

    def _meet(self, path: str, use: LeftoverUse | None, line: Line | None) -> bool:
        """Note where a leftover is first used, and decide whether it is absent."""
        if use and line and not path.endswith(".lock"):
            note(ReadingKind.FILE, use.value, line, path, most=3)
        if self.pin is None:
            return False
        is_flipped = use is not None and self._replay.is_flipped(source_name(ReadingKind.FILE, use.value, line))
        return Leftovers.ABSENT in self.pin or is_flipped or self._is_absent.get(os.path.dirname(path), False)

    def _prepare(self, path: str, twin: str, access: Access, is_folder: bool) -> None:
        """Make a twin ready for a call that writes: as the leftover is, unless that is absent."""
        _make_folders(os.path.dirname(twin))
        if not (self._is_absent[path] or _status_of(twin)):
            if is_folder:
                _mkdir(twin)
            elif access is Access.CHANGE:
                shutil.copyfile(path, twin)
            else:
                open(twin, "wb").close()
        # From now on it is there only if its twin is. A folder's entries are still as they were.
        self._is_absent[path] |= not is_folder or access is Access.REMOVE


def _use_of(access: Access, is_folder: bool) -> LeftoverUse | None:
    """How a call depends on a leftover, if it does."""
    if access in (Access.REPLACE, Access.REMOVE):
        return None
    if is_folder:
        return LeftoverUse.FOLDER
    return {Access.READ: LeftoverUse.READ, Access.CHANGE: LeftoverUse.CHANGED}.get(access, LeftoverUse.FOUND)


def _status_of(path: str) -> os.stat_result | None:
    try:
        return _lstat(path)  # type: ignore[no-any-return]
    except (OSError, ValueError):
        return None


def _make_folders(path: str) -> None:
    """Do as `os.makedirs` does, without any hook."""
    if _status_of(path) is None:
        _make_folders(os.path.dirname(path))
        with suppress(FileExistsError):
            _mkdir(path)
