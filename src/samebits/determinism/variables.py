"""The environment variables by which libraries are told to be deterministic."""

import os
import re
import sys
from functools import cache

from samebits.base.patches import Patches

# The values of each that will do. The first is set unless the user has chosen another of them.
_GOOD_VALUES = {
    "CUBLAS_WORKSPACE_CONFIG": (":4096:8", ":16:8"),
    "HOROVOD_FUSION_THRESHOLD": ("0",),
    "TF_DETERMINISTIC_OPS": ("1",),
    "TF_CUDNN_DETERMINISTIC": ("1",),
}
# These are set only if the user has made no choice. Ring is the one algorithm that NCCL has for every collective.
_DEFAULTS = {"FLASH_ATTENTION_DETERMINISTIC": "1", "NVTE_ALLOW_NONDETERMINISTIC_ALGO": "0", "NCCL_ALGO": "Ring"}

# How to put back each variable that we have set.
_changes: dict[str, Patches] = {}


def missing() -> list[str]:
    """The variables that do not hold a good value now, or the user's own."""
    bad = [name for name, good in _GOOD_VALUES.items() if os.environ.get(name) not in good]
    return bad + [name for name in _DEFAULTS if name not in os.environ and not _file_that_sets(name)]


def _file_that_sets(name: str) -> str | None:
    """The file in which the user has set one of NCCL's variables. The environment would overrule it."""
    if not name.startswith("NCCL_"):
        return None
    files = os.environ.get("NCCL_CONF_FILE") or "~/.nccl.conf", "/etc/nccl.conf"
    return next((file for file in files if name in _names_in(file)), None)


@cache
def _names_in(file: str) -> set[str]:
    try:
        with open(os.path.expanduser(file), errors="replace") as lines:
            return {line.partition("=")[0] for line in lines}
    except OSError:
        return set()


def set_missing() -> None:
    for name in missing():
        # If the user has changed one since we last set it, that value is now the one to put back.
        _changes[name] = Patches()
        _changes[name].variable(name, _DEFAULTS.get(name) or _GOOD_VALUES[name][0])


def restore() -> None:
    """Put back what `set_missing` replaced."""
    while _changes:
        _changes.popitem()[1].undo()


def describe() -> list[str]:
    texts = [f"{name}={os.environ[name]}" for name in _GOOD_VALUES]
    for name, ours in _DEFAULTS.items():
        if (value := os.environ.get(name)) is None:
            texts.append(f"{name} as in {_file_that_sets(name)}")
        else:
            texts.append(f"{name}={value}" + ("" if value == ours else f", your own choice in place of {ours}"))
    return texts


def is_hash_seed_fixed() -> bool:
    """Whether PYTHONHASHSEED gave this process its order of sets."""
    # Setting the variable in a running process does nothing, so it is read as it was at the start where possible.
    try:
        with open("/proc/self/environ", "rb") as file:
            found = re.search(rb"(^|\0)PYTHONHASHSEED=\d", file.read())
    except OSError:
        return os.environ.get("PYTHONHASHSEED", "").isdecimal()
    return bool(found) and not sys.flags.ignore_environment
