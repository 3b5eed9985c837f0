"""Sends a rerun's calls on files through its view of the leftovers. Compiled code that opens a path is not reached."""

import builtins
import errno
import io
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

from samebits.base.patches import Patches
from samebits.base.twins import is_twin
from samebits.base.user_line import Line, caller_outside, line_outside_imports
from samebits.determinism.listings import Entries
from samebits.frameworks.loader import FRAMEWORKS
from samebits.recording.experiments.leftover_files import Access, LeftoverView

# The functions of `os` whose first argument is a path.
_OF_OS = {
    "stat": Access.LOOK,
    "lstat": Access.LOOK,
    "access": Access.LOOK,
    "readlink": Access.READ,
    "mkdir": Access.CREATE,
    "remove": Access.REMOVE,
    "unlink": Access.REMOVE,
    "rmdir": Access.REMOVE,
}
_PACKAGE_FINDERS = ("importlib.metadata", "importlib_metadata", "pkg_resources", "pkgutil")


def install(patches: Patches, view: LeftoverView) -> None:
    calls = _Calls(view)
    for name, access in _OF_OS.items():
        patches.stand_in(os, name, partial(calls.with_path, 0, "path", access))
    for module in (builtins, io):
        patches.stand_in(module, "open", calls.open)
    patches.stand_in(os, "open", calls.open_descriptor)
    for name in ("rename", "replace"):
        patches.stand_in(os, name, calls.rename)
    for name in ("link", "symlink"):
        patches.stand_in(os, name, partial(calls.with_path, 1, "dst", Access.CREATE))
    patches.stand_in(os, "listdir", calls.listdir)
    patches.stand_in(os, "scandir", calls.scandir)

    def hook(name: str, position: int, keyword: str, access: Access, module: ModuleType) -> None:
        patches.stand_in(module, name, partial(calls.with_path, position, keyword, access))

    # These hand the path to compiled code.
    patches.on_import("sqlite3", partial(hook, "connect", 0, "database", Access.CHANGE))
    for framework in FRAMEWORKS:
        if framework.save_function and view.pin is not None:
            patches.on_import(framework.name, partial(hook, framework.save_function, 1, "f", Access.REPLACE))


class _Calls(threading.local):
    """The stand-ins. Each calls its function with any leftover's path changed to that of its twin."""

    def __init__(self, view: LeftoverView) -> None:
        self._view = view
        self._is_busy = False

    def with_path(self, at: int, keyword: str, access: Access, call: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call a function that takes a path at a position, or by a keyword."""
        if len(args) > at:
            args = (*args[:at], self._place(args[at], access, kwargs.get("dir_fd")), *args[at + 1 :])
        elif keyword in kwargs:
            kwargs[keyword] = self._place(kwargs[keyword], access, kwargs.get("dir_fd"))
        return call(*args, **kwargs)

    def open(self, call: Any, /, *args: Any, **kwargs: Any) -> Any:
        mode = str(args[1] if len(args) > 1 else kwargs.get("mode", "r"))
        access = _opening("x" in mode, "w" in mode, "a" in mode or "+" in mode)
        return self.with_path(0, "file", access, call, *args, **kwargs)

    def open_descriptor(self, call: Any, /, *args: Any, **kwargs: Any) -> Any:
        flags = args[1] if len(args) > 1 else kwargs.get("flags", 0)
        access = _opening(flags & os.O_EXCL, flags & os.O_TRUNC, flags & (os.O_WRONLY | os.O_RDWR))
        return self.with_path(0, "path", access, call, *args, **kwargs)

    def rename(self, call: Any, /, src: Any, dst: Any, **kwargs: Any) -> None:
        src = self._place(src, Access.CHANGE, kwargs.get("src_dir_fd"))
        dst = self._place(dst, Access.REPLACE, kwargs.get("dst_dir_fd"))
        try:
            call(src, dst, **kwargs)
        except OSError as error:
            # The twins may be on another file system than the script's own files.
            if self._is_busy or error.errno != errno.EXDEV or not any(map(is_twin, (src, dst))):
                raise
            with self._asking():
                shutil.move(src, dst)

    def listdir(self, call: Any, /, path: Any = None) -> list[Any]:
        return self._shown(path, call(self._place(path, Access.LOOK)), lambda name: name)

    def scandir(self, call: Any, /, path: Any = None) -> Entries[Any]:
        with call(self._place(path, Access.LOOK)) as entries:
            return Entries(self._shown(path, list(entries), lambda entry: entry.name))

    def _shown(self, path: Any, entries: list[Any], name_of: Callable[[Any], Any]) -> list[Any]:
        """The entries of a folder that are not shown as absent."""
        folder = _absolute(os.curdir, path) if isinstance(path, int) else _absolute(path or os.curdir)
        if self._is_busy or folder is None:
            return entries
        with self._asking() as line:
            paths = (os.path.join(folder, os.fsdecode(name_of(entry))) for entry in entries)
            return [entry for entry, inner in zip(entries, paths, strict=True) if not self._view.is_absent(inner, line)]

    def _place(self, path: Any, access: Access, descriptor: int | None = None) -> Any:
        """What to pass for a path, which may be relative to the folder that `descriptor` has open."""
        if self._is_busy or (absolute := _absolute(path, descriptor)) is None:
            return path
        with self._asking() as line:
            return self._view.redirect(absolute, access, line) or path

    @contextmanager
    def _asking(self) -> Iterator[Line | None]:
        """A block that asks the view, whose own calls go straight through. It gives the user's line."""
        self._is_busy = True
        try:
            caller = caller_outside("contextlib")
            is_search = caller is not None and str(caller.f_globals.get("__name__")).startswith(_PACKAGE_FINDERS)
            yield None if is_search else line_outside_imports(caller)
        finally:
            self._is_busy = False


def _opening(creates: object, truncates: object, writes: object) -> Access:
    return Access.CREATE if creates else Access.REPLACE if truncates else Access.CHANGE if writes else Access.READ


def _absolute(path: Any, descriptor: int | None = None) -> str | None:
    """A path from the root, or None for anything else, which the true call will take or refuse."""
    try:
        folder = "" if descriptor is None else os.readlink(f"/proc/self/fd/{descriptor}")
        return os.path.abspath(os.path.join(folder, os.fsdecode(path)))
    except (OSError, TypeError):
        return None
