"""XLA's flags, and our kernels, turned on and off together."""

import importlib.metadata
import importlib.util
import mmap
import os
import re
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from samebits.base.patches import Patches
from samebits.base.settings import Settings

_FLAGS = ("xla_gpu_deterministic_ops", "xla_gpu_exclude_nondeterministic_ops")
# From this version on, TensorFlow's own copy of XLA knows every flag above.
_TENSORFLOW_KNOWS = 2, 18
_late: list[str] = []


def install(patches: Patches, environment: Mapping[str, str]) -> list[str]:
    """Returns what this version cannot be given."""
    jax, theirs, lost = sys.modules["jax"], os.environ.get("XLA_FLAGS", ""), []
    added = [f"--{flag}=true" for flag in _FLAGS if flag not in theirs and is_known(flag)]
    if theirs.strip() and not theirs.lstrip().startswith("-"):
        lost.append(f"XLA_FLAGS names a file, so add {' '.join(added)} to that")
    elif added:
        patches.add_flags("XLA_FLAGS", added)
        if _has_started():
            patches.append(_late, f"XLA_FLAGS={' '.join(added)}, which only a GPU needs: JAX has started")
    if not any(map(is_known, _FLAGS)):
        lost.append("the installed XLA has no flag that makes a GPU deterministic")
    try:
        from samebits.frameworks.jax import overrides

        overrides.install(patches)
    except (ImportError, AttributeError, KeyError) as error:
        lost.append(f"JAX {jax.__version__} keeps its own scatters, which are not exact ({error})")
    return lost


def apply(settings: Settings) -> None:
    """XLA has no switch for single ops."""


def too_late(new_variables: set[str]) -> list[str]:
    return list(_late)


def _has_started() -> bool:
    return bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", True))


@cache
def is_known(flag: str) -> bool:
    """XLA ends the process at a flag that it does not know, so the flag is looked for in each copy that may read it."""
    return _holds("jaxlib", flag) and (not _has_old_tensorflow() or _holds("tensorflow", flag))


def _has_old_tensorflow() -> bool:
    for name in ("tensorflow", "tensorflow-cpu", "tensorflow-macos"):
        try:
            return tuple(map(int, re.findall(r"\d+", importlib.metadata.version(name))[:2])) < _TENSORFLOW_KNOWS
        except importlib.metadata.PackageNotFoundError:
            continue
    return False


def _holds(package: str, flag: str) -> bool:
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
