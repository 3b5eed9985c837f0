"""Carries rows from a run's processes to the one process that writes its trace.

Each batch is a small file in a folder beside the trace. No lock is taken, so a process never waits for another, for a
reader or for a file system's lock service, and one that is killed holds nothing up.
"""

import itertools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress

# Bound before a traced run hooks them.
from os import close, listdir, rename, write
from os import open as open_descriptor

from samebits.trace import format

# Rows by table, each in the order of its table's columns.
Rows = Mapping[str, Sequence[Sequence[object]]]

_DRAFT = ".part"
# This file is in the folder for as long as no row has been lost. Removing it takes no space and no descriptor.
_NOTHING_LOST = "nothing-lost"
_numbers = itertools.count()


def folder_of(trace: str) -> str:
    return f"{trace}-batches"


def begin(trace: str) -> None:
    """Make the folder through which rows reach this trace."""
    os.mkdir(folder_of(trace))
    open(os.path.join(folder_of(trace), _NOTHING_LOST), "w").close()


def note_loss(trace: str) -> bool:
    """Say that some rows will never reach the trace, and return whether this is the first to say so."""
    try:
        os.remove(os.path.join(folder_of(trace), _NOTHING_LOST))
    except OSError:
        return False
    return True


def has_loss(trace: str) -> bool:
    return not os.path.exists(os.path.join(folder_of(trace), _NOTHING_LOST))


def send(trace: str, sender: int, rows: Rows) -> None:
    """Leave rows for `collect`. They arrive whole or not at all."""
    path = os.path.join(folder_of(trace), f"{sender}-{next(_numbers)}")
    left = memoryview(json.dumps(rows, separators=(",", ":"), default=_encode).encode())
    descriptor = open_descriptor(path + _DRAFT, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
    try:
        while left:
            left = left[write(descriptor, left) :]
    finally:
        close(descriptor)
    rename(path + _DRAFT, path)


def collect(trace: str) -> None:
    """Move the batches that have arrived into the trace, each sender's in order."""
    paths = _arrived(folder_of(trace))
    if paths:
        with closing(format.connect(trace)) as connection, connection:
            for path in paths:
                with open(path, "rb") as file:
                    format.insert(connection, json.load(file, object_hook=_decode))
        for path in paths:
            os.remove(path)


def discard(trace: str) -> None:
    """Remove the batches that have arrived, which would only fill the disk once the trace cannot be written."""
    with suppress(OSError):
        for path in _arrived(folder_of(trace)):
            os.remove(path)


def _arrived(folder: str) -> list[str]:
    # A listing may show a sender's new batch and miss the one before. A second listing has all up to the first's last.
    last = dict(sorted(_listed(folder)))
    ready = sorted((sender, number) for sender, number in _listed(folder) if number <= last.get(sender, -1))
    return [os.path.join(folder, f"{sender}-{number}") for sender, number in ready]


def _listed(folder: str) -> Iterator[tuple[int, int]]:
    for name in listdir(folder):
        sender, _, number = name.partition("-")
        if sender.isdecimal() and number.isdecimal():
            yield int(sender), int(number)


def _encode(value: bytes) -> dict[str, str]:
    return {"hex": memoryview(value).hex()}


def _decode(value: dict[str, str]) -> object:
    return bytes.fromhex(value["hex"]) if "hex" in value else value
