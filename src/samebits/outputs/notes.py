"""Carries what a process knows of its outputs to the launcher.

Notes hold the user's text, which must stay out of the trace. So they go to files in a private folder, one JSON array
to a line, and are gone when the command ends.
"""

import json
import os
from collections import defaultdict
from contextlib import suppress
from enum import Enum

# Bound before a traced run hooks them.
from os import close, getpid, listdir, write
from os import open as open_descriptor
from typing import Any

_MOST_WAITING = 500
# Processes on two machines may have one id.
_MACHINE = os.uname().nodename.encode(errors="replace").hex()[:128]


class Note(str, Enum):
    """What a note is about. Each comment gives its fields."""

    # The ids of the process and of its parent.
    PID = "pid"
    # The random part of a temporary name, and whether the user's own code asked for it.
    TEMPORARY = "temporary"
    # The hex digits of a UUID.
    UUID = "uuid"
    # The inode of standard output, the writer, its process id, whether it is pooled, the user's line, and the texts
    # written. The writer is None under `samebits.ignore()`, and the texts are None where the process stops telling.
    PRINTED = "printed"
    # The path, the user's line, the state of the file before, whether it is appended to, and whether by `logging`.
    OPENED = "opened"
    # A path that was opened under `samebits.ignore()`.
    IGNORED = "ignored"
    # The path of an open file, and a thread or task that writes to it.
    WRITER = "writer"
    # The process's name, its command line, when it began, the variable, the user's line, and the value as text.
    VALUE = "value"
    # The process's name, the name of what a notebook displayed, the user's line, and the display as text.
    DISPLAY = "display"
    # A phrase for the report.
    SET_ASIDE = "set aside"
    # A line that ran in an experiment: see recording/experiments/line_effects.py.
    LINE = "line"


class NoteWriter:
    """One process's writer. It keeps no descriptor open, which the script might close and use again."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._waiting: list[tuple[object, ...]] = []
        # A child may be killed at any time, so it keeps nothing waiting.
        self.is_prompt = False
        self.has_failed = False

    def add(self, kind: Note, *fields: object) -> None:
        self._waiting.append((kind, *fields))
        if self.is_prompt or len(self._waiting) >= _MOST_WAITING:
            self.flush()

    def begin_child(self) -> None:
        """Drop what is waiting, which the parent will write."""
        self._waiting, self.is_prompt = [], True

    def flush(self) -> None:
        taken = []
        # Other threads add and flush meanwhile, and a lock could be held across a fork or a signal handler.
        with suppress(IndexError):
            while True:
                taken.append(self._waiting.pop(0))
        if not taken:
            return
        data = (json.dumps(taken) + "\n").encode()
        try:
            path = os.path.join(self.folder, f"{getpid()}-{_MACHINE}")
            descriptor = open_descriptor(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            try:
                self.has_failed |= write(descriptor, data) < len(data)
            finally:
                close(descriptor)
        except OSError:
            self.has_failed = True


def read(folder: str) -> dict[Note, list[list[Any]]]:
    """The fields of every note, by kind. Each process's are in the order that it wrote them."""
    found: dict[Note, list[list[Any]]] = defaultdict(list)
    for name in sorted(listdir(folder)):
        with open(os.path.join(folder, name), "rb") as file:
            # A process that was killed may have left half a line.
            for line in (line for line in file if line.endswith(b"\n")):
                for kind, *fields in json.loads(line):
                    found[Note(kind)].append(fields)
    return found
