"""Keeps a user's module that is named like a standard one, such as `json.py`, apart from our own imports.

We get the standard module, and the script gets its own, as it would without us. Where no name is shadowed, nothing is
installed. This module comes before any other of ours, so it imports only what Python has loaded as it started.
"""

import _imp
import _thread
import os
import sys

# Bound before a run hooks it.
from os import listdir

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# The packages that we and our command line need. A single file of such a name is the user's.
_NEEDED = {"xxhash", "typer", "click", "shellingham", "rich", "pygments", "markdown_it", "jinja2", "markupsafe"}
_LOADED_BEFORE_US = set(sys.modules)

_shadowed: set[str] = set()
# The shadowed modules that are not in `sys.modules` now: the standard ones, or within `ASIDE` the user's.
_put_away: "dict[str, ModuleType]" = {}


def look_on_path() -> None:
    """Find the shadows in the folders that Python searches before its standard library."""
    look_in(sys.path[: _standard_start()])


def look_in(folders: "Iterable[str]") -> None:
    """Find the shadows in these folders, and take the standard modules that only we had loaded out of their way."""
    for folder in folders:
        if _is_standard(folder):
            break
        for name in _shadows_in(folder) - _shadowed:
            if name in _LOADED_BEFORE_US and name in sys.modules and not _lies_in(folder, name):
                continue
            if name not in _LOADED_BEFORE_US and not _lies_in(folder, name):
                _put_away.update(_take({name}))
            _shadowed.add(name)
    if _shadowed and _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def is_users(name: str) -> bool:
    """Whether importing this name now would give the user's module in place of a standard one."""
    return name.partition(".")[0] in _shadowed and not ASIDE.depth


def loaded(name: str) -> "ModuleType | None":
    """The module that has been imported under this name, unless that is the user's shadow of a standard one."""
    return (_put_away if is_users(name) else sys.modules).get(name)


def _is_standard(folder: object) -> bool:
    return isinstance(folder, str) and all(os.path.exists(os.path.join(folder, at)) for at in ("os.py", "lib-dynload"))


def _standard_start() -> int:
    return next((at for at, folder in enumerate(sys.path) if _is_standard(folder)), 0)


def _shadows_in(folder: str) -> set[str]:
    try:
        entries = listdir(folder or ".")
    except (OSError, TypeError, ValueError):
        return set()
    files = {entry[:-3] for entry in entries if entry.endswith(".py")}
    packages = {
        name
        for name in sys.stdlib_module_names.intersection(entries)
        if os.path.exists(os.path.join(folder, name, "__init__.py"))
    }
    # Python finds its built-in and frozen modules before it looks in any folder.
    names = (packages | (files & (sys.stdlib_module_names | _NEEDED))) - set(sys.builtin_module_names)
    return {name for name in names if not _imp.is_frozen(name)}


def _lies_in(folder: str, name: str) -> bool:
    """Whether the module that is loaded under this name came from this folder."""
    file = os.path.abspath(getattr(sys.modules.get(name), "__file__", None) or "")
    return file in (os.path.abspath(os.path.join(folder, name + rest)) for rest in (".py", f"{os.sep}__init__.py"))


def _take(names: set[str]) -> "dict[str, ModuleType]":
    """Remove these modules and their submodules from `sys.modules`."""
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in names}


class _Aside:
    """A block in which the user's shadows are set aside. Each of our modules is loaded in one."""

    def __init__(self) -> None:
        self.depth = 0
        self._lock = _thread.allocate_lock()

    def __enter__(self) -> None:
        self._move(1)

    def __exit__(self, *error: object) -> None:
        self._move(-1)

    def _move(self, by: int) -> None:
        global _put_away
        if not _shadowed:
            return
        with self._lock:
            self.depth += by
            if self.depth == max(by, 0):
                coming, _put_away = _put_away, _take(_shadowed)
                sys.modules.update(coming)


class _Finder:
    """Finds the standard module of a shadowed name within `ASIDE`, and has our own modules loaded within it."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        is_ours = name.startswith("samebits.")
        if not is_ours and not (ASIDE.depth and name in _shadowed):
            return None
        path = path if is_ours else sys.path[_standard_start() :]
        later = (finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is None and not is_ours:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        if spec and spec.loader and is_ours:
            spec.loader = _LoadAside(spec.loader)  # type: ignore[assignment]
        return spec


class _LoadAside:
    """Passes for a module's own loader, and runs the module within `ASIDE`."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "ModuleType") -> None:
        with ASIDE:
            self._loader.exec_module(module)


ASIDE = _Aside()
_FINDER = _Finder()
