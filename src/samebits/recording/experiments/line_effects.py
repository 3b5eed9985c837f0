"""Notes a hash of what each of the user's statements reads and leaves, to find the first one whose result differs.

This needs no hook in any library, so it serves NumPy, pandas, scikit-learn and whatever else a script calls.
"""

import io
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic_ns, time
from types import FrameType, FunctionType, ModuleType
from typing import Any

from samebits.base import shadows
from samebits.base.caches import is_cache
from samebits.base.user_line import Line, file_of, is_users, is_users_file
from samebits.outputs import labels, objects
from samebits.outputs.masks import Masker
from samebits.outputs.notes import Note, NoteWriter
from samebits.outputs.output import Circumstances
from samebits.outputs.values import ValueWriter
from samebits.processes import lineage
from samebits.recording.experiments.statements import Statement, statements_of
from samebits.recording.outputs.found_arrays import ArrayReader
from samebits.recording.outputs.printing import Printing
from samebits.trace.ids import digest_of
from samebits.trace.marks import ignore
from samebits.trace.recorder import Recorder

# These stand among the names of the variables that a statement leaves.
RETURNED, PRINTED, WRITTEN = "(returned)", "(printed)", "(written)"

# A statement is followed until it has run so often, or its hashes have taken so long.
_MOST_VISITS, _MOST_NANOSECONDS = 1000, 500_000_000
# A function stops being followed after so many lines in a row that are not.
_MOST_SKIPPED = 10_000
_LAST_BYTES = 1 << 20
_MISSING = object()

_TraceFunction = Callable[[FrameType, str, object], "_TraceFunction | None"]


@dataclass
class _Running:
    """A statement that has begun."""

    statement: Statement
    began: int
    before: dict[str, int]
    library: str | None
    printed: list[str] = field(default_factory=list)
    # The paths and the open files that it wrote to.
    files: list[object] = field(default_factory=list)


class _Latest(threading.local):
    running: _Running | None = None


class LineEffects:
    """The trace function of one process."""

    def __init__(self, recorder: Recorder, notes: NoteWriter, names: Circumstances, printing: Printing) -> None:
        self._notes, self._names, self._latest = notes, names, _Latest()
        # A recorder of its own, since what cannot be read here is no flaw in the trace.
        self._arrays = ArrayReader(Recorder(recorder.path, recorder.name), wants_finite=False)
        self._visits, self._spent = Counter[Line](), Counter[Line]()
        names.wall = [(time() - 600, time() + 1200)]
        self._masker, self._masked_uuids = Masker(names), 0
        printing.listeners.append(self._add_printed)

    def install(self, on_write: list[Callable[[object], None]]) -> None:
        on_write.append(self._add_file)
        sys.settrace(self._on_call)
        threading.settrace(self._on_call)

    def _on_call(self, frame: FrameType, *_: object) -> _TraceFunction | None:
        code = frame.f_code
        # The result of a comprehension or a lambda is seen by the statement around it.
        if not is_users(frame) or (code.co_name.startswith("<") and code.co_name != "<module>"):
            return None
        statements = statements_of(file := file_of(frame))
        running: _Running | None = None
        skipped = 0

        def on_line(frame: FrameType, event: str, value: object) -> _TraceFunction | None:
            nonlocal running, skipped
            statement = statements.get(frame.f_lineno) if event == "line" else None
            if event == "exception" or (running and statement is running.statement):
                self._latest.running = running
                return on_line
            if running:
                self._end(frame, running, value if event == "return" else None)
                running = None
            if statement and self._is_followed((file, statement.line)):
                running, skipped = self._begin(frame, statement), 0
            elif (skipped := skipped + 1) > _MOST_SKIPPED and code.co_name != "<module>":
                frame.f_trace_lines = False
            self._latest.running = running
            return on_line

        return on_line

    def _is_followed(self, line: Line) -> bool:
        return self._visits[line] < _MOST_VISITS and self._spent[line] < _MOST_NANOSECONDS

    def _add_printed(self, text: str) -> None:
        if self._latest.running:
            self._latest.running.printed.append(text)

    def _add_file(self, file: object) -> None:
        if self._latest.running:
            self._latest.running.files.append(file)

    def _begin(self, frame: FrameType, statement: Statement) -> _Running:
        line, began = (file_of(frame), statement.line), monotonic_ns()
        values = _values(frame, statement.reads)
        before = {name: digest for name, value in values.items() if (digest := self._digest(value))}
        library = next(filter(None, (_library_of(values.get(name)) for name in (*statement.callees, *values))), None)
        self._visits[line] += 1
        self._spent[line] += monotonic_ns() - began
        return _Running(statement, monotonic_ns(), before, library)

    def _end(self, frame: FrameType, running: _Running, returned: object) -> None:
        statement, ended = running.statement, monotonic_ns()
        line, values = (file_of(frame), statement.line), _values(frame, (*statement.writes, *statement.reads))
        values |= {} if returned is None else {RETURNED: returned}
        values |= {PRINTED: "".join(running.printed)} if running.printed else {}
        opened = [values[name] for name in statement.reads if issubclass(type(values.get(name)), io.IOBase)]
        values |= {WRITTEN: ends} if any(ends := [_end_of(file) for file in [*running.files, *opened]]) else {}
        digests = {name: self._digest(value) for name, value in values.items()}
        after = {name: digest for name, digest in digests.items() if digest and digest != running.before.get(name)}
        # Only the first passes are worth the time that sorting takes.
        unordered = {name: self._digest(values[name], True) for name in after if self._visits[line] < 20}
        task = lineage.current_task()
        writer = task.name if task else lineage.thread_name()
        self._notes.add(
            Note.LINE, writer, line, running.began, ended, running.before, after, unordered, running.library
        )
        self._spent[line] += monotonic_ns() - ended

    def _digest(self, value: object, is_unordered: bool = False) -> int:
        """The hash of a value without its bookkeeping, or 0 if it holds no result."""
        with ignore(), shadows.ASIDE:
            if is_unordered:
                with suppress(TypeError, ValueError, RuntimeError):
                    value = objects.as_sorted_rows(value) or value
            text = ValueWriter(self._arrays, spells_out=False).text_of(value, "")
        if len(self._names.uuids) != self._masked_uuids:
            self._masker, self._masked_uuids = Masker(self._names), len(self._names.uuids)
        entries = (line.partition(" = ") for line in text.splitlines())
        kept = [
            ("" if is_unordered else path) + (self._masker.mask(item) if item.startswith(("'", "/")) else item)
            for path, _, item in entries
            if not labels.kind_named(path[-40:])
        ]
        return digest_of("\n".join(sorted(kept) if is_unordered else kept)) if kept else 0


def _end_of(file: Any) -> str | None:
    """The last of what a path or an open file has been given, as text in which temporary names can be masked."""
    with suppress(OSError, TypeError, ValueError, AttributeError):
        if isinstance(file, io.IOBase):
            if not file.closed:
                if not file.writable():
                    return None
                file.flush()
            file = file.name  # type: ignore[attr-defined]
        if not isinstance(file, int) and os.path.isfile(file) and not is_cache(os.fsdecode(file)):
            with open(file, "rb") as written:
                written.seek(max(os.path.getsize(file) - _LAST_BYTES, 0))
                return written.read().decode("latin-1")
    return None


def _values(frame: FrameType, names: tuple[str, ...]) -> dict[str, object]:
    own = frame.f_locals
    found = {name: own.get(name, _MISSING) if name in own else frame.f_globals.get(name, _MISSING) for name in names}
    return {name: value for name, value in found.items() if value is not _MISSING}


def _library_of(value: object) -> str | None:
    """The installed package that a module, a function, a class or an object comes from."""
    if type(value) is ModuleType or issubclass(type(value), ModuleType):
        module = vars(value).get("__name__")
    elif issubclass(type(value), (type, FunctionType)):
        module = value.__module__
    else:
        module = type(value).__module__
    package = str(module).partition(".")[0]
    file = vars(sys.modules[package]).get("__file__") if package in sys.modules else None
    is_library = (
        file and package not in (*sys.stdlib_module_names, "__main__", "samebits", "tqdm") and not is_users_file(file)
    )
    return package.lstrip("_") if is_library else None
