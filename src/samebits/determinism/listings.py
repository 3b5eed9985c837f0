"""Hooks that let the order of a directory's entries be chosen."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from types import ModuleType
from typing import AnyStr, Generic

from samebits.base.patches import Patches
from samebits.base.user_line import caller_outside
from samebits.frameworks.protocols import Entropy

# Names that no listing shows: the folder of a growing trace, whose files come and go.
hidden: set[str | bytes] = set()


def install(patches: Patches, entropy: Entropy) -> None:
    """Make `os.listdir` and `os.scandir` give the order that `entropy` arranges."""
    for name, wrapper in (("listdir", _listdir), ("scandir", _scandir)):
        original = getattr(os, name)
        patches.stand_in(os, name, partial(wrapper, entropy))
        for holder in _holders_of(name, original):
            patches.attribute(holder, name, getattr(os, name))


def _holders_of(name: str, function: object) -> list[object]:
    """Whatever has taken the function from `os` before now, as `from os import listdir` does."""
    # A lazy module is not asked for anything, lest it load.
    modules = {key: module for key, module in sys.modules.copy().items() if type(module) is ModuleType}
    # Python 3.13's `pathlib` lists folders through this class.
    globber = getattr(modules.get("glob"), "_StringGlobber", None)
    return [
        *([globber] if getattr(globber, name, None) is function else []),
        *(
            module
            for key, module in modules.items()
            if vars(module).get(name) is function and key.partition(".")[0] not in ("samebits", "posix")
        ),
    ]


def _is_shown(name: str | bytes) -> bool:
    # A folder cannot be removed with an entry left in it.
    return name not in hidden or bool((caller := caller_outside()) and "rmtree" in caller.f_code.co_name)


class Entries(Generic[AnyStr]):
    """What `os.scandir` returns: an iterator that is a context manager too."""

    def __init__(self, entries: list[os.DirEntry[AnyStr]]) -> None:
        self._entries: Iterator[os.DirEntry[AnyStr]] = iter(entries)

    def __iter__(self) -> Iterator[os.DirEntry[AnyStr]]:
        return self

    def __next__(self) -> os.DirEntry[AnyStr]:
        return next(self._entries)

    def __enter__(self) -> "Entries[AnyStr]":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())


def _listdir(
    entropy: Entropy, listdir: Callable[..., list[AnyStr]], /, *args: object, **kwargs: object
) -> list[AnyStr]:
    names = list(filter(_is_shown, listdir(*args, **kwargs)))
    return entropy.arranged(names, names)


def _scandir(
    entropy: Entropy,
    scandir: Callable[..., AbstractContextManager[Iterator[os.DirEntry[AnyStr]]]],
    /,
    *args: object,
    **kwargs: object,
) -> Entries[AnyStr]:
    with scandir(*args, **kwargs) as found:
        entries = [entry for entry in found if _is_shown(entry.name)]
    return Entries(entropy.arranged(entries, [entry.name for entry in entries]))
