"""What a trace says about a process whatever its frameworks: the versions of Python and NumPy, and the user's files."""

import functools
import sys
from types import ModuleType

from samebits.base.user_line import is_users_file, main_file
from samebits.trace.format import Facts

_MOST_FILES = 200


def describe() -> Facts:
    versions = {"python": sys.version.split()[0], "numpy": getattr(sys.modules.get("numpy"), "__version__", None)}
    return Facts(
        environment={name: version for name, version in versions.items() if version},
        files=_users_files(len(sys.modules), main_file()),
    )


@functools.lru_cache(1)
def _users_files(module_count: int, main: str | None) -> list[str]:
    """The user's own Python files among the script and the loaded modules. The count only tells when to look again."""
    # A lazy module is not asked for anything, lest it load.
    modules = (module for module in list(sys.modules.values()) if type(module) is ModuleType)
    files = {main, *(vars(module).get("__file__") for module in modules)}
    own = (file for file in files if isinstance(file, str) and file.endswith(".py") and is_users_file(file))
    return sorted(own)[:_MOST_FILES]
