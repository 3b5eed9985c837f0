"""Says which outputs the user's `--ignore` patterns set aside."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from samebits.outputs.output import VALUE_PREFIX


def is_ignored_path(path: str, patterns: Sequence[str], folder: str) -> bool:
    """Whether a pattern matches a file, a folder above it, or the name of either. Paths start from `folder`."""
    whole = os.path.normpath(os.path.join(folder, path))
    # The folders above the working one are no part of the file's name.
    names = whole.removeprefix(folder.rstrip(os.sep) + os.sep).split(os.sep)
    for pattern in patterns:
        rooted = os.path.normpath(os.path.join(folder, os.path.expanduser(pattern)))
        if whole == rooted or whole.startswith(rooted + os.sep):
            return True
        if fnmatchcase(whole, rooted) or fnmatchcase(whole, os.path.join(rooted, "*")):
            return True
        if any(fnmatchcase(name, pattern.rstrip(os.sep)) for name in names):
            return True
    return False


def is_ignored_value(path: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern matches a variable, or a part of one such as `stats.best` or `stats['best']`."""
    dotted = _dotted(path.removeprefix(VALUE_PREFIX).replace(" (time)", ""))
    return any(
        fnmatchcase(dotted, pattern) or fnmatchcase(dotted, f"{pattern}.*")
        for pattern in (_dotted(pattern.removeprefix(VALUE_PREFIX)) for pattern in patterns)
    )


def _dotted(path: str) -> str:
    return re.sub(r"""\[["']?(.*?)["']?\]""", r".\1", path)
