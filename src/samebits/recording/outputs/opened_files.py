"""Notes the line at which each file is opened for writing, or is given its name."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from samebits.base.user_line import caller_outside, user_line
from samebits.outputs.file_states import state_of
from samebits.outputs.notes import Note, NoteWriter
from samebits.trace.stream import current

_WRITING = os.O_WRONLY | os.O_RDWR
# The audit events that write to a path, with the position of the path among their arguments.
_PATHS = {"open": 0, "os.rename": 1, "os.link": 1, "os.symlink": 1, "sqlite3.connect": 0}


def install(notes: NoteWriter, listeners: list[Callable[[object], None]]) -> None:
    """Note each path once, and give it to the `listeners` each time."""
    seen: set[tuple[str, bool]] = set()

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _PATHS or (event == "open" and not arguments[2] & _WRITING):
            return
        # The script's own call will raise any error that is due.
        with suppress(OSError, TypeError, ValueError, KeyError):
            path, module = (
                os.path.abspath(os.fsdecode(arguments[_PATHS[event]])),
                sys._getframe(1).f_globals["__name__"],
            )
            is_ours = module.startswith(("samebits.outputs", "samebits.trace", "importlib"))
            for listener in () if is_ours else listeners:
                listener(path)
            appends = event == "open" and arguments[2] & (os.O_APPEND | os.O_TRUNC) == os.O_APPEND
            if (path, appends) not in seen and not is_ours:
                seen.add((path, appends))
                is_log = (caller := caller_outside()) is not None and caller.f_globals.get("__package__") == "logging"
                notes.add(Note.OPENED, path, user_line(), state_of(path), appends, is_log)
                if current.stream and current.stream.ignoring:
                    notes.add(Note.IGNORED, path)

    sys.addaudithook(audit)
