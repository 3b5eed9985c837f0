"""The environment variables by which libraries are told to be deterministic."""

import os
import re
import sys

from samebits.base.patches import Patches

# The values of each that will do. The first is set unless the user has chosen another of them.
_GOOD_VALUES = {
    "CUBLAS_WORKSPACE_CONFIG": (":4096:8", ":16:8"),
    "HOROVOD_FUSION_THRESHOLD": ("0",),
    "TF_DETERMINISTIC_OPS": ("1",),
    "TF_CUDNN_DETERMINISTIC": ("1",),
}

# How to put back each variable that we have set.
_changes: dict[str, Patches] = {}


def missing() -> list[str]:
    """The variables that do not hold a good value now."""
    return [name for name, good in _GOOD_VALUES.items() if os.environ.get(name) not in good]


def set_missing() -> None:
    for name in missing():
        # If the user has changed one since we last set it, that value is now the one to put back.
        _changes[name] = Patches()
        _changes[name].variable(name, _GOOD_VALUES[name][0])


def restore() -> None:
    """Put back what `set_missing` replaced."""
    while _changes:
        _changes.popitem()[1].undo()


def describe() -> list[str]:
    return [f"{name}={os.environ[name]}" for name in _GOOD_VALUES]


def is_hash_seed_fixed() -> bool:
    """Whether PYTHONHASHSEED gave this process its order of sets."""
    # Setting the variable in a running process does nothing, so it is read as it was at the start where possible.
    try:
        with open("/proc/self/environ", "rb") as file:
            found = re.search(rb"(^|\0)PYTHONHASHSEED=\d", file.read())
    except OSError:
        return os.environ.get("PYTHONHASHSEED", "").isdecimal()
    return bool(found) and not sys.flags.ignore_environment
