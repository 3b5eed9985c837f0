"""Tells the files that Python, a compiler or a library keeps for itself from those that a script means to keep."""

import os
import re
from collections.abc import Iterable, Iterator

# The variables by which libraries let their caches be moved, such as HF_DATASETS_CACHE and TRITON_CACHE_DIR.
_VARIABLE = re.compile(r".*_CACHE.*|(HF|TORCH|KERAS)_HOME|(TORCH_EXTENSIONS_|MPLCONFIG|IPYTHON)DIR|PYTHONPYCACHEPREFIX")
# How the names begin of what compilers keep in the temporary folder.
_COMPILED = ("torchinductor_", "__autograph_generated_file")


def is_cache(path: str, named: Iterable[str] | None = None) -> bool:
    """Whether a file or a folder is part of a library's own cache.

    Inside the working folder, only `__pycache__`, `.ipython`, `~/.cache` and a folder that a variable names can be
    one. A caller with many paths passes `named_folders()`.
    """
    path = os.path.abspath(path)
    parts, home = path.split(os.sep), os.path.expanduser("~")
    if "__pycache__" in parts or ".ipython" in parts:
        return True
    working = _working_folder()
    # A project may itself lie in such a folder, and its files are no cache.
    if any(_is_inside(path, folder) and not _is_inside(working, folder) for folder in named or named_folders()):
        return True
    if _is_inside(path, working):
        return False
    if _is_inside(path, home):
        top = os.path.relpath(path, home).split(os.sep)[0]
        if top.startswith(".") and top != os.curdir and not _is_inside(working, os.path.join(home, top)):
            return True
    return any(part.startswith(_COMPILED) for part in parts)


def is_system_file(path: str) -> bool:
    """Whether a path is one that the kernel makes up, whose times are those at which it was first asked for."""
    return path.startswith(("/dev/", "/proc/", "/sys/")) and not path.startswith("/dev/shm/")


def is_compiled(path: str) -> bool:
    """Whether a path is in the cache of Python or of a compiler, which never changes what a script computes."""
    folders = tuple(filter(None, map(os.environ.get, ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"))))
    is_named = any(part in ("__pycache__", ".triton") or part.startswith(_COMPILED) for part in path.split(os.sep))
    return is_named or path.endswith(".pyc") or path.startswith(folders)


def named_folders() -> Iterator[str]:
    """`~/.cache`, and the folders that variables name as caches."""
    yield os.path.join(os.path.expanduser("~"), ".cache")
    for name in list(os.environ):
        if _VARIABLE.fullmatch(name) and (value := os.environ.get(name)):
            yield os.path.abspath(os.path.expanduser(value))


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        # It was removed, so nothing is inside it.
        return os.devnull


def _is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)
