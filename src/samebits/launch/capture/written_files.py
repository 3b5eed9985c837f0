"""Keeps account of the files that a run writes, and says which of them are its results."""

import os
import re
import stat
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from samebits.base.caches import is_cache, named_folders
from samebits.base.twins import true_path
from samebits.base.user_line import Line
from samebits.outputs.file_states import FileState, state_of

_NO_FILES = ("/dev/", "/proc/", "/sys/")
_SHARED_MEMORY = re.compile(r"/dev/shm/(?!torch_|sem\.|psm_|joblib_|__KMP|nccl|loky)")
# What tools keep for themselves, even inside the working folder.
_TOOLS = re.compile(
    r"""(?x) (?:^|/) (?: \.git | \.\w+_cache | \.hypothesis | \.ipynb_checkpoints | wandb | \.neptune | \.cometml-runs
                      | \.samebits-[^/]* | \.coverage[^/]* | [^/]*\.lock | [^/]*-(?:shm|journal) | \.nfs\w+ ) (?:/|$)"""
)
# What libraries in other languages keep in the temporary folder.
_SCRATCH = re.compile(r"ray/|ompi\.|pmix|samebits-|hsperfdata|tmpxft_|__KMP|pymp-|joblib_|tfhub_modules|dask-")
_SECONDS_TO_SCAN = 5


@dataclass
class Written:
    """A file that was opened for writing, or given its name."""

    # Its state before that, or None if it was not there.
    before: FileState | None
    appends: bool = False
    line: Line | None = None
    is_shared: bool = False
    is_attributed: bool = True
    # The threads that have opened it to append.
    appenders: set[int] = field(default_factory=set)


class WrittenFiles:
    """The files of one run, in the order in which they were first seen."""

    def __init__(self, own_folder: str) -> None:
        self.folder = os.getcwd()
        self._own = os.path.realpath(own_folder) + os.sep
        self._temporary = os.path.realpath(tempfile.gettempdir()) + os.sep
        self._files: dict[str, Written] = {}
        self._real_folders: dict[str, str] = {}
        self.threads: set[int] = set()

    def opened(self, path: str, thread: int, flags: int) -> None:
        """Take in a system call that is about to be made."""
        self.threads.add(thread)
        if true_path(path).startswith(self._own):
            return
        appends = bool(flags & os.O_APPEND)
        written = self.add(path, state_of(path), appends)
        # Once it is opened in any other way, all of it is this run's.
        written.appends &= appends and not flags & os.O_TRUNC
        if appends and not written.is_shared:
            others = written.appenders = {other for other in written.appenders if os.path.exists(f"/proc/{other}")}
            written.is_shared = bool(others - {thread})
            others.add(thread)

    def add(self, path: str, before: FileState | None, appends: bool) -> Written:
        """The record of a file, which is made if there is none."""
        folder, name = os.path.split(path.rstrip(os.sep))
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(folder)
        return self._files.setdefault(os.path.join(self._real_folders[folder], name), Written(before, appends))

    def scan(self, since: float) -> bool:
        """Add the files in the working folder that have changed since a time, and return whether all were looked at."""
        deadline, waiting = time.monotonic() + _SECONDS_TO_SCAN, [self.folder]
        while waiting and time.monotonic() < deadline:
            with suppress(OSError), os.scandir(waiting.pop(0)) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False):
                        if entry.path not in self._files and entry.stat(follow_symlinks=False).st_ctime >= since:
                            self._files[entry.path] = Written(None, is_attributed=False)
                    elif not _TOOLS.search(entry.name) and not os.path.exists(os.path.join(entry.path, "pyvenv.cfg")):
                        waiting.append(entry.path)
        return not waiting

    def results(self, scratch_names: Collection[str]) -> Iterator[tuple[str, Written | None]]:
        """Yield each file that the run changed and left, with None for one that is a tool's own.

        `scratch_names` are the random parts of the temporary names that libraries made for themselves.
        """
        seen, caches = set(), list(named_folders())
        for first, written in self._files.items():
            for path, record in self._with_contents(first, written):
                if path not in seen and not true_path(path).startswith(self._own):
                    seen.add(path)
                    is_no_result = is_cache(true_path(path), caches) or self._is_a_tools(true_path(path), scratch_names)
                    yield path, None if is_no_result else record

    def _with_contents(self, path: str, written: Written) -> Iterator[tuple[str, Written]]:
        """Yield a file if it has changed, or all the files in a folder that was given its name."""
        if (path.startswith(_NO_FILES) and not _SHARED_MEMORY.match(path)) or state_of(path) == written.before:
            return
        with suppress(OSError):
            mode = os.lstat(path).st_mode
            if stat.S_ISREG(mode) or (stat.S_ISLNK(mode) and os.path.isfile(path)):
                yield path, written
            elif stat.S_ISDIR(mode) and (written.before is None or written.before.inode != os.stat(path).st_ino):
                for folder, _, names in os.walk(path):
                    inside = (os.path.join(folder, name) for name in sorted(names))
                    yield from ((file, Written(None, line=written.line)) for file in inside if os.path.isfile(file))

    def _is_a_tools(self, path: str, scratch_names: Collection[str]) -> bool:
        if _TOOLS.search(path.removeprefix(self.folder)):
            return True
        if path.startswith(self.folder + os.sep) or not path.startswith(self._temporary):
            return "/site-packages/" in path.removeprefix(self.folder)
        inside = path.removeprefix(self._temporary)
        top = inside.partition(os.sep)[0]
        return bool(_SCRATCH.match(inside)) or any(top[at : at + 8] in scratch_names for at in range(len(top)))
