"""Hooks that let the order of a directory's entries be chosen."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import AnyStr, Generic

from samebits.base.patches import Patches
from samebits.frameworks.protocols import Entropy


def install(patches: Patches, entropy: Entropy) -> None:
    """Make `os.listdir` and `os.scandir` give the order that `entropy` arranges."""
    patches.stand_in(os, "listdir", partial(_listdir, entropy))
    patches.stand_in(os, "scandir", partial(_scandir, entropy))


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
    names = listdir(*args, **kwargs)
    return entropy.arranged(names, names)


def _scandir(
    entropy: Entropy,
    scandir: Callable[..., AbstractContextManager[Iterator[os.DirEntry[AnyStr]]]],
    /,
    *args: object,
    **kwargs: object,
) -> Entries[AnyStr]:
    with scandir(*args, **kwargs) as found:
        entries = list(found)
    return Entries(entropy.arranged(entries, [entry.name for entry in entries]))
