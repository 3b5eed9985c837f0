"""Notes the open files that each worker writes to, to tell whether a file's lines come from concurrent writers."""

import gc
import io
import os
import sys
import threading
from collections.abc import Iterator
from os import getpid
from types import FrameType
from typing import Any, cast

from samebits.outputs.notes import Note, NoteWriter
from samebits.outputs.objects import attributes_of, is_users
from samebits.processes import lineage

_WRITING_CALLS = {"write", "writelines", "writerow", "writerows", "print"}


def install(notes: NoteWriter) -> None:
    seen: set[tuple[str, str]] = set()

    def on_event(frame: FrameType, event: str, function: object) -> None:
        if event != "c_call" or getattr(function, "__name__", "") not in _WRITING_CALLS:
            return
        writer = f"{getpid()} {lineage.thread_name()}"
        for file in _files_written(frame, function):
            if isinstance(name := getattr(file, "name", None), (str, os.PathLike)) and (str(name), writer) not in seen:
                seen.add((str(name), writer))
                # Jobs that run in turn keep an order that the script chose.
                has_siblings = lineage.current_task() or lineage.is_process_thread() or threading.active_count() > 2
                notes.add(Note.WRITER, os.path.abspath(name), writer if has_siblings else "")

    threading.setprofile(on_event)
    lineage.on_new_process.append(lambda: sys.setprofile(on_event))
    if lineage.process_name() != "main":
        sys.setprofile(on_event)


def _files_written(frame: FrameType, function: object) -> Iterator[io.IOBase]:
    """The file that a built-in method belongs to, or else each file that the calling code has at hand."""
    owner = getattr(function, "__self__", None)
    named: list[Any] = [*frame.f_locals.values(), *(frame.f_globals.get(name) for name in frame.f_code.co_names)]
    if type(owner).__module__ == "_csv":
        # A CSV writer holds its file's `write`.
        named = [getattr(held, "__self__", None) for held in gc.get_referents(owner)]
    held: list[Any] = [
        item for value in named if is_users(cast(Any, type(value))) for item in attributes_of(value).values()
    ]
    for value in [owner] if isinstance(owner, io.IOBase) else [*named, *held]:
        if issubclass(type(value), io.IOBase) and not value.closed and value.writable():
            yield value
