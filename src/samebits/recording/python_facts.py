"""What a trace says about a process whatever its frameworks: the versions of Python and NumPy, and the user's files."""

import functools
import io
import sys
from types import ModuleType

from xxhash import xxh32_intdigest

from samebits.base import cells, notebooks
from samebits.base.user_line import is_users_file, main_file
from samebits.trace.format import Facts

_MOST_FILES = 200


def describe() -> Facts:
    versions = {"python": sys.version.split()[0], "numpy": getattr(sys.modules.get("numpy"), "__version__", None)}
    versions["NumPy CPU kernels"] = numpy_kernels()
    files = [*_users_files(len(sys.modules), main_file()), *dict.fromkeys(cells.running)]
    return Facts(
        environment={name: version for name, version in versions.items() if version},
        files=files,
        file_hashes=[_hash_of(file) for file in files],
    )


@functools.cache
def _hash_of(file: str) -> int:
    """The hash of a source file, or 0 if it cannot be read. Of a notebook, only the code counts."""
    if cells.is_notebook(file):
        return xxh32_intdigest(ascii([cell.source for cell in notebooks.cells_of(file).values()]).encode())
    try:
        with io.FileIO(file) as source:
            return xxh32_intdigest(source.readall())
    except OSError:
        return 0


def numpy_kernels() -> str | None:
    """The instruction sets for which NumPy has kernels and uses them, once it is loaded."""
    core = sys.modules.get("numpy._core._multiarray_umath") or sys.modules.get("numpy.core._multiarray_umath")
    if (features := getattr(core, "__cpu_features__", None)) is None:
        return None
    return " ".join(name for name in getattr(core, "__cpu_dispatch__", ()) if features.get(name)) or "baseline"


@functools.lru_cache(1)
def _users_files(module_count: int, main: str | None) -> list[str]:
    """The user's own Python files among the script and the loaded modules. The count only tells when to look again."""
    # A lazy module is not asked for anything, lest it load.
    modules = (module for module in list(sys.modules.values()) if type(module) is ModuleType)
    files = {main, *(vars(module).get("__file__") for module in modules)}
    own = (file for file in files if isinstance(file, str) and file.endswith(".py") and is_users_file(file))
    return sorted(own)[:_MOST_FILES]
