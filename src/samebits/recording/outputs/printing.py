"""Notes which thread and line each line of standard output came from."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from os import getpid

from samebits.base.patches import Patches
from samebits.base.user_line import user_line
from samebits.outputs.notes import Note, NoteWriter
from samebits.processes import lineage
from samebits.trace.stream import current

# A script that prints more than this is no longer slowed down by notes.
_MOST_LINES, _MOST_CHARACTERS = 5_000, 20_000_000


class Printing:
    """The hook on `sys.stdout`.

    With `acts_as_terminal`, what a terminal would have shown is not lost in a buffer when the process is killed.
    """

    def __init__(self, notes: NoteWriter, acts_as_terminal: bool) -> None:
        self._notes, self._acts_as_terminal, self._stdout = notes, acts_as_terminal, sys.stdout
        self._hook = Patches()
        # By thread, the pieces of a line that has not ended, and whether they came under `samebits.ignore()`.
        self._unfinished: dict[int, tuple[list[str], bool]] = {}
        self._lines = self._characters = self._inode = 0
        # Each is given all that is printed.
        self.listeners: list[Callable[[str], None]] = []

    def install(self, patches: Patches) -> None:
        with suppress(AttributeError, OSError):
            self._inode = os.fstat(self._stdout.fileno()).st_ino
            self._hook.wrap(self._stdout, "write", self._write)
            patches.on_undo(self._hook.undo)
        # A child would print again what its parent has not flushed.
        os.register_at_fork(before=self._flush_stdout)

    def begin_child(self) -> None:
        self._unfinished = {}
        if self._acts_as_terminal:
            with suppress(AttributeError, OSError, ValueError):
                self._stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    def flush(self) -> None:
        for thread in list(self._unfinished):
            self._note(thread)
        self._flush_stdout()

    def _flush_stdout(self) -> None:
        if self._acts_as_terminal:
            with suppress(AttributeError, OSError, ValueError, RuntimeError):
                self._stdout.flush()

    def _write(self, write: Callable[[str], int], text: str, /) -> int:
        count = write(text)
        for listener in self.listeners:
            listener(text)
        thread, is_ignored = threading.get_ident(), bool(current.stream and current.stream.ignoring)
        if (earlier := self._unfinished.get(thread)) and earlier[1] != is_ignored:
            self._note(thread)
        self._unfinished.setdefault(thread, ([], is_ignored))[0].append(text)
        self._characters += count
        if text.endswith("\n"):
            self._note(thread)
        if self._lines > _MOST_LINES or self._characters > _MOST_CHARACTERS:
            self._hook.undo()
            self._unfinished.clear()
            self._note(thread, is_last=True)
        return count

    def _note(self, thread: int, is_last: bool = False) -> None:
        self._lines += 1
        pieces, is_ignored = self._unfinished.pop(thread, ([], False))
        name, stream = lineage.thread_name(), current.stream
        is_pooled = lineage.current_task() is not None or bool(stream and stream.is_pooled and name != "main")
        writer = None if is_ignored else name
        self._notes.add(
            Note.PRINTED, self._inode, writer, getpid(), is_pooled, user_line(), None if is_last else pieces
        )
