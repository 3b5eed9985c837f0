"""Joins the hooks by which one traced process tells the launcher about its outputs."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from os import getpid, getppid
from types import ModuleType
from typing import TYPE_CHECKING

from samebits.base.patches import Patches
from samebits.base.user_line import caller_outside
from samebits.outputs.notes import Note, NoteWriter
from samebits.outputs.output import Circumstances
from samebits.processes import lineage
from samebits.processes.plan import Plan
from samebits.recording.call_sites import users_line
from samebits.recording.outputs import displays, opened_files, saves
from samebits.recording.outputs.printing import Printing
from samebits.trace.recorder import Recorder
from samebits.trace.stream import Stream

if TYPE_CHECKING:
    from uuid import UUID

_MOST_NAMES = 20_000


class ProcessOutputs:
    """The notes of one process, and of those that are forked from it."""

    def __init__(self, plan: Plan, recorder: Recorder) -> None:
        assert plan.notes is not None
        self._plan, self._recorder, self._notes = plan, recorder, NoteWriter(plan.notes)
        self._printing = Printing(self._notes, acts_as_terminal=not plan.is_saved)
        self._circumstances = Circumstances()

    def install(self, patches: Patches) -> None:
        self._printing.install(patches)
        displays.install(self._recorder, self._notes, self._printing.listeners)
        if self._recorder.name == "main":
            self._note_ids()
        else:
            self._begin_child()
        lineage.on_new_process.append(self._begin_child)
        on_write: list[Callable[[object], None]] = []
        opened_files.install(self._notes, on_write)
        saves.hook_saves(patches, partial(self._is_compared, on_write))
        patches.on_import("tempfile", lambda module: self._hook_temporary_names(patches, module))
        patches.on_import("uuid", lambda module: self._hook_uuids(patches, module))
        if self._plan.finds_writers:
            from samebits.recording.experiments import writers

            writers.install(self._notes)
        if self._plan.follows_lines:
            from samebits.recording.experiments.line_effects import LineEffects

            LineEffects(self._recorder, self._notes, self._circumstances, self._printing).install(on_write)

    def add_main(self, stream: Stream) -> None:
        """Add what the script has left in `__main__`."""
        from samebits.recording.outputs import main_arrays, main_values

        if self._plan.follows_lines:
            sys.settrace(None)
        if self._plan.is_saved:
            main_arrays.observe_main(stream, numpy_too=not self._recorder.trains)
        main_values.note_main(self._recorder, self._notes)

    def flush(self) -> None:
        """Write all notes, as the process is about to end."""
        self._printing.flush()
        self._notes.flush()
        if self._notes.has_failed:
            self._recorder.give_up(OSError("the notes on its outputs could not be written"))

    def _is_compared(self, on_write: list[Callable[[object], None]], file: object) -> bool:
        """Whether arrays that have just been saved are compared as their file, and so need not be in the trace."""
        for listener in on_write:
            listener(file)
        # A saved trace must also be comparable with one of release 0.1, which holds no files.
        return not self._plan.is_saved and _is_lasting(file)

    def _begin_child(self) -> None:
        self._notes.begin_child()
        self._printing.begin_child()
        self._note_ids()

    def _note_ids(self) -> None:
        self._notes.add(Note.PID, getpid(), getppid())

    def _hook_temporary_names(self, patches: Patches, module: ModuleType) -> None:
        with suppress(AttributeError):
            patches.wrap(module._RandomNameSequence, "__next__", self._name_temporary)

    def _name_temporary(self, make: Callable[..., str], names: object) -> str:
        name = make(names)
        if len(self._circumstances.temporary_names) < _MOST_NAMES:
            self._circumstances.temporary_names.add(name)
            self._notes.add(Note.TEMPORARY, name, users_line(caller_outside("tempfile")) is not None)
        return name

    def _hook_uuids(self, patches: Patches, module: ModuleType) -> None:
        for name in ("uuid1", "uuid4", "uuid6", "uuid7"):
            if hasattr(module, name):
                patches.wrap(module, name, self._make_uuid)

    def _make_uuid(self, make: "Callable[..., UUID]", /, *args: object, **kwargs: object) -> "UUID":
        made = make(*args, **kwargs)
        if len(self._circumstances.uuids) < _MOST_NAMES:
            self._circumstances.uuids.add(made.hex)
            self._notes.add(Note.UUID, made.hex)
        return made


def _is_lasting(file: object) -> bool:
    """Whether a path, or an open file, is one that will outlast the run, as one in a temporary folder may not."""
    with suppress(TypeError, OSError):
        path = os.path.abspath(os.fsdecode(file if isinstance(file, os.PathLike) else getattr(file, "name", file)))  # type: ignore[arg-type]
        return not re.search(r"/(tmp|dev/|proc/)", path.removeprefix(os.getcwd()))
    return False
