"""Finds out which flags the installed XLA knows, without starting it."""

import importlib.metadata
import importlib.util
import mmap
import os
import re
from functools import cache
from pathlib import Path

# The flags that make a GPU deterministic.
DETERMINISTIC = ("xla_gpu_deterministic_ops", "xla_gpu_exclude_nondeterministic_ops")
# From this version on, TensorFlow's own copy of XLA knows every flag above.
_TENSORFLOW_KNOWS = 2, 18
_CAP = "xla_cpu_max_isa"


@cache
def is_known(flag: str) -> bool:
    """Say whether each copy of XLA that may read a flag knows it. XLA ends the process at one that it does not know."""
    return _holds("jaxlib", flag) and (not _has_old_tensorflow() or _holds("tensorflow", flag))


def for_older_cpu() -> dict[str, str]:
    """Return XLA_FLAGS with a cap on the instruction set, or nothing if the user has set one or an XLA lacks the flag.

    TensorFlow's copy of XLA reads the same variable.
    """
    theirs = os.environ.get("XLA_FLAGS", "").strip()
    names_a_file = theirs and not theirs.startswith("-")
    if names_a_file or _CAP in theirs or not _all_know_the_cap():
        return {}
    return {"XLA_FLAGS": f"{theirs} --{_CAP}=SSE4_2".lstrip()}


@cache
def _all_know_the_cap() -> bool:
    packages = [package for package in ("jaxlib", "tensorflow") if importlib.util.find_spec(package)]
    return bool(packages) and all(_holds(package, _CAP) for package in packages)


def _has_old_tensorflow() -> bool:
    for name in ("tensorflow", "tensorflow-cpu", "tensorflow-macos"):
        try:
            return tuple(map(int, re.findall(r"\d+", importlib.metadata.version(name))[:2])) < _TENSORFLOW_KNOWS
        except importlib.metadata.PackageNotFoundError:
            continue
    return False


def _holds(package: str, flag: str) -> bool:
    """Say whether a flag's name is in one of the two largest libraries of a package."""
    spec = importlib.util.find_spec(package)
    folders = [Path(folder) for folder in spec.submodule_search_locations or ()] if spec else []
    libraries = [
        path for folder in folders for pattern in ("*.so*", "*.dylib", "python/*.so") for path in folder.glob(pattern)
    ]
    for path in sorted(libraries, key=lambda path: -path.stat().st_size)[:2]:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as memory:
            # The flag's own name stands alone. Longer strings may only be a retired field's.
            if memory.find(b"\0" + flag.encode() + b"\0") >= 0:
                return True
    return False
