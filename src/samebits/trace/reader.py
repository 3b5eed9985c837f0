"""Reads a trace, also one that this process is still adding to."""

import json
import os
import sqlite3
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from samebits.base.errors import UsageError
from samebits.base.memo import Memo
from samebits.trace import format, namesakes, soundness
from samebits.trace.format import Detail, Ending, Facts, OpFlag, ReadingKind
from samebits.trace.stored_ops import ChosenOps, Kind, OpBlocks, OpRows, Row, StoredOps

_STEPS_A_QUERY = 256
# Calling an enum is slow beside a lookup. An `OpFlag` keeps any bit that a later release has added.
_FLAGS = Memo[int, OpFlag](OpFlag)
_KINDS = Memo[str, ReadingKind](ReadingKind)
# Values that are observed only where every op is traced, or that are hashes of ops.
_SEEN_WITH_OPS = (format.OUTSIDE_WRITE_OP, format.RECEIPT_OP, format.TASK_OP)


class Site(NamedTuple):
    """A line of source, with the text that it had during the run."""

    file: str
    line: int
    text: str


class Op(NamedTuple):
    """One op that a thread ran, or one value that was observed."""

    name: str
    # The hashes of its results and of its inputs.
    outputs: int
    inputs: int
    step: int
    site: Site | None
    # Where the uninitialized memory that it read was allocated.
    origin: Site | None
    # The type and shape of its first result.
    shape: str
    flags: OpFlag
    threads: int
    # In nanoseconds, on a clock that the run's processes share.
    time: int
    # The innermost module that ran it: "" for the outermost model itself, and None outside any or in an older trace.
    module: str | None = None
    # The user's calls that led there, from the outermost, and then the line of any library that ran the op.
    calls: tuple[Site, ...] = ()


class Reading(NamedTuple):
    """One time that something which may differ between runs entered a stream."""

    stream: str
    kind: ReadingKind
    what: str
    site: Site | None
    # Decoded JSON, whose form depends on the kind.
    value: Any
    time: int

    @property
    def source(self) -> str:
        """The name by which an experiment varies what enters at this place."""
        line = (self.site.file, self.site.line) if self.site else None
        return format.source_name(self.kind, self.what, line)


class Step(NamedTuple):
    """The weights after an optimizer's step: their hash, and their norm and sketch if the run kept those."""

    weights: int
    norm: float | None
    sketch: bytes | None


class StepHashes(NamedTuple):
    """The hash of all the weights after a step, and that of each parameter unless the trace is an older one."""

    weights: int
    parameters: list[int] | None


class Parameter(NamedTuple):
    """One weight after a step, with its norm and its sums in a few bins if the run kept those."""

    name: str
    shape: str
    hash: int
    norm: float | None = None
    sums: tuple[float, ...] = ()


@dataclass(frozen=True)
class Process:
    """One Python process of a run."""

    name: str
    rank: int | None
    # None if it is still running, or ended abruptly.
    ending: Ending | None
    facts: Facts


@dataclass(frozen=True)
class StreamInfo:
    """One thread of a run."""

    id: int
    name: str
    # Whether it may be cut off at any point when the run ends.
    daemon: bool
    # Whether it takes whatever work comes next, as a pool's worker does.
    pooled: bool
    process: Process
    # How many ops it holds, and how many optimizer steps.
    length: int
    steps: int


def is_trace(path: str) -> bool:
    """Whether a file has the header of a trace."""
    with open(path, "rb") as file:
        header = file.read(72)
    return header.startswith(b"SQLite format 3\0") and int.from_bytes(header[68:], "big") == format.APPLICATION_ID


def _ending(stored: str | None) -> Ending | None:
    """Decode how a process ended. Any ending that a later release has added counts as an exit."""
    if not stored:
        return None
    return Ending.LIMIT if stored == Ending.LIMIT else Ending.EXIT


class Trace:
    """An open trace file. Any fault in it is raised as a `UsageError`."""

    _model: "Trace | None" = None

    def __init__(self, path: str) -> None:
        self.path = path
        # Whether each stream ends before the arrays left in `__main__`, as they are compared among the outputs.
        self.hides_main_arrays = False
        self._layouts = Memo[int, list[tuple[str, str]]](self._read_layout)
        self._labels = Memo[int, str](self._read_label)
        # By a stream's id and length, how many ops come before the arrays left in `__main__`.
        self._before_main_arrays = Memo[tuple[int, int], int](self._count_before_main_arrays)
        try:
            if not is_trace(path):
                raise UsageError(f"{path} is not a samebits trace")
        except OSError as error:
            raise UsageError(f"cannot read the trace {path}: {error.strerror}") from None
        try:
            self._connection = format.connect(path)
        except (sqlite3.Error, UnicodeError) as error:
            raise self.damaged(error) from None
        if (version := self.query("PRAGMA user_version")[0][0]) > format.FORMAT:
            raise UsageError(
                f"{path} has trace format {version}, from a newer samebits; this one reads up to {format.FORMAT}. "
                "Upgrade samebits to open it."
            )
        # An older trace lacks some.
        self._tables = {name for (name,) in self.query("SELECT name FROM sqlite_master WHERE type = 'table'")}
        self._ops: StoredOps = (OpRows if version == 1 else OpBlocks)(self.query, self.damaged)
        if (about := self.about).get("hash") != format.HASH:
            raise self.damaged(f"its hash is {about.get('hash')!r}, not {format.HASH!r}")
        try:
            # What was recorded, whatever is left out later.
            self.detail = Detail(about.get("detail", Detail.OPS))
        except ValueError as error:
            raise self.damaged(error) from None

    def close(self) -> None:
        self._connection.close()

    def follow(self, model: "Trace") -> None:
        """Give each stream the key that its counterpart has in the finished trace of another run."""
        self._model = model

    def leave_out_ops(self) -> None:
        """From now on, show only what any trace of this run would hold, whatever its detail."""

        def is_always_seen(kind: Kind) -> bool:
            return bool(kind.flags & OpFlag.OBSERVED) and self._labels[kind.op] not in _SEEN_WITH_OPS

        self._ops = ChosenOps(self.query, self.damaged, self._ops, is_always_seen)
        self._before_main_arrays.clear()

    def damaged(self, why: object) -> UsageError:
        """The error to raise when the file's contents cannot be trusted."""
        return UsageError(f"the trace {self.path} is damaged: {why}")

    def verify(self) -> None:
        """Check that nothing in the file is missing or has changed, as after it has been stored or sent."""
        try:
            fault = next(soundness.faults(self._connection), None)
        except (sqlite3.Error, ValueError, RecursionError) as error:
            raise self.damaged(error) from None
        if fault:
            raise self.damaged(fault)

    def query(self, sql: str, *arguments: object) -> list[Any]:
        """Run one SQL statement, and return all its rows."""
        try:
            return self._connection.execute(sql, arguments).fetchall()
        except (sqlite3.Error, UnicodeError) as error:
            if "full" in str(error) or "I/O" in str(error):
                raise UsageError(f"cannot read the trace {self.path}: {error}") from None
            raise self.damaged(error) from None

    @property
    def about(self) -> dict[str, Any]:
        """The facts about the whole run, such as its command and its exit status."""
        return {key: self._decode(value) for key, value in self.query("SELECT key, value FROM run")}

    def processes(self) -> dict[int, Process]:
        """The run's processes by id, in the order that they began."""
        rows = self.query("SELECT id, name, rank, ending, facts FROM processes ORDER BY started")
        return {id: Process(name, rank, _ending(ending), self._decode(facts)) for id, name, rank, ending, facts in rows}

    def streams(self) -> dict[str, StreamInfo]:
        """The run's streams, by name.

        Processes that share a name, such as a shell's commands, are told apart by the order they began, or as
        in the trace that this one follows.
        """
        rows = self.query(
            """SELECT s.id, s.name, daemon, pooled, process, (SELECT max(step) + 1 FROM steps WHERE stream = s.id)
               FROM streams s JOIN processes p ON p.id = s.process ORDER BY p.started"""
        )
        processes, seen, found = self.processes(), Counter[str](), {}
        for id, name, daemon, pooled, process, steps in rows:
            length = self._ops.length(id)
            if self.hides_main_arrays:
                length = self._before_main_arrays[id, length]
            if length:
                seen[name] += 1
                key = name if seen[name] == 1 else f"{name}#{seen[name]}"
            else:
                key = f"{name}@{id}"
            found[key] = StreamInfo(id, name, bool(daemon), bool(pooled), processes[process], length, steps or 0)
        return namesakes.keyed_like(self._model.streams(), found) if self._model else found

    def _count_before_main_arrays(self, key: tuple[int, int]) -> int:
        stream, length = key
        while length and self._labels[next(self._ops.rows(stream, length - 1, length)).kind.op].startswith("__main__."):
            length -= 1
        return length

    def results(self, stream: StreamInfo | None, start: int = 0, stop: int | None = None) -> Iterator[tuple[int, int]]:
        """Yield what two runs must agree on: the id of each op's name, and the hash of its results."""
        if stream is None:
            return
        stop = stream.length if stop is None else min(stop, stream.length)
        kind_of = self._ops.kind_of
        for block in self._ops.blocks(stream.id, start, stop):
            yield from zip([kind_of[id].op for id in block.kinds], block.outputs, strict=True)

    def op(self, stream: StreamInfo | None, position: int) -> Op | None:
        """The op at a position in a stream, or None if there is none."""
        if stream is None or not 0 <= position < stream.length:
            return None
        row = next(self._ops.rows(stream.id, position, position + 1))
        module, calls = self._path_to(row.kind.site)
        return Op(
            name=self._labels[row.kind.op],
            outputs=row.outputs,
            inputs=row.inputs,
            step=row.step,
            site=self.site(row.kind.site),
            origin=self.site(row.kind.origin),
            shape=self._labels[row.shape],
            flags=_FLAGS[row.kind.flags],
            threads=row.kind.threads,
            time=row.time,
            module=module,
            calls=calls,
        )

    def place_of(self, op: Op) -> tuple[str, int]:
        """The key of the stream that holds one of this trace's ops, and its position there."""
        return next(
            (key, row.position)
            for key, stream in self.streams().items()
            for row in self._rows(stream.id)
            if (row.time, row.outputs) == (op.time, op.outputs)
        )

    def shapes_until(self, stream: StreamInfo, position: int) -> set[str]:
        """The distinct types and shapes of a stream's ops, up to and including the one at a position."""
        ids = {id for block in self._ops.blocks(stream.id, 0, position + 1) for id in block.shapes}
        return {self._labels[id] for id in ids}

    def _rows(self, stream: int) -> Iterator[Row]:
        return self._ops.rows(stream, 0, self._ops.length(stream))

    def _path_to(self, site: int | None) -> tuple[str | None, tuple[Site, ...]]:
        """The module of the ops at a site, and the calls that led there."""
        rows = self.query("SELECT module, sites FROM calls WHERE site = ?", site) if "calls" in self._tables else []
        if not rows:
            return None, ()
        ((module, text),) = rows
        if not isinstance(ids := self._decode(text), list):
            raise self.damaged("a list of calls has the wrong type")
        return module, tuple(filter(None, map(self.site, ids)))

    def site(self, id: int | None) -> Site | None:
        rows = self.query("SELECT file, line, text FROM sites WHERE id = ?", id)
        return Site(*rows[0]) if rows else None

    def readings(self, *kinds: ReadingKind) -> list[Reading]:
        """The readings of these kinds in every stream, from the earliest to the latest."""
        rows = self.query(
            f"""SELECT s.name, kind, what, file, line, text, value, time
                FROM readings r JOIN streams s ON s.id = r.stream LEFT JOIN sites ON sites.id = r.site
                WHERE kind IN ({",".join("?" * len(kinds))}) ORDER BY time""",
            *kinds,
        )
        return [
            Reading(stream, _KINDS[kind], what, Site(file, line, text) if file else None, self._decode(value), time)
            for stream, kind, what, file, line, text, value, time in rows
        ]

    def step(self, stream: StreamInfo, step: int) -> Step | None:
        rows = self.query("SELECT weights, norm, sketch FROM steps WHERE stream = ? AND step = ?", stream.id, step)
        return Step(*rows[0]) if rows else None

    def step_hashes(self, stream: StreamInfo, start: int = 0, stop: int | None = None) -> Iterator[StepHashes]:
        """Yield the hashes of the weights after each step from `start` on, and before any `stop`."""
        stop = stream.steps if stop is None else min(stop, stream.steps)
        each = "NULL"
        if "parameters" in self._tables:
            each = "(SELECT hashes FROM parameters p WHERE p.stream = steps.stream AND p.step = steps.step)"
        sql = f"SELECT weights, {each} FROM steps WHERE stream = ? AND step >= ? AND step < ? ORDER BY step"
        for at in range(start, stop, _STEPS_A_QUERY):
            rows = self.query(sql, stream.id, at, end := min(at + _STEPS_A_QUERY, stop))
            if len(rows) < end - at:
                raise self.damaged("some of its steps are missing")
            for weights, hashes in rows:
                if hashes is not None and len(hashes) % format.PARAMETER_HASH.size:
                    raise self.damaged("the hashes of a step are cut short")
                digests = None if hashes is None else [x for (x,) in format.PARAMETER_HASH.iter_unpack(hashes)]
                yield StepHashes(weights, digests)

    def parameters(self, stream: StreamInfo, step: int) -> list[Parameter] | None:
        """The weights after a step, or for `format.START` before the first. It is None if the trace lacks them."""
        sql = "SELECT layout, hashes, sketches FROM parameters WHERE stream = ? AND step = ?"
        if "parameters" not in self._tables or not (rows := self.query(sql, stream.id, step)):
            return None
        ((layout, hashes, sketches),) = rows
        try:
            labels = self._layouts[layout]
            digests = format.PARAMETER_HASH.iter_unpack(hashes)
            measures = format.PARAMETER_SKETCH.iter_unpack(sketches) if sketches else [(None,)] * len(labels)
            return [
                Parameter(name, shape, digest, measure[0], measure[1:])
                for (name, shape), (digest,), measure in zip(labels, digests, measures, strict=True)
            ]
        except (struct.error, IndexError, TypeError, ValueError):
            raise self.damaged(f"the parameters of step {step} do not fit their names") from None

    def _read_layout(self, id: int) -> list[tuple[str, str]]:
        text = self.query("SELECT parameters FROM layouts WHERE id = ?", id)[0][0]
        return [(str(name), str(shape)) for name, shape in self._decode(text)]

    def op_names(self, flag: OpFlag = OpFlag.NONE) -> list[str]:
        """The distinct names of all ops, or of those with a flag."""
        return sorted({self._labels[kind.op] for kind in self._ops.kinds() if flag in _FLAGS[kind.flags]})

    def first_op_missing_from(
        self, streams: list[int], other: "Trace", other_streams: list[int]
    ) -> tuple[int, int] | None:
        """The stream and position of the earliest op in `streams` that none of the other's has, with its result."""
        # A table in a temporary file keeps memory flat.
        with closing(sqlite3.connect("")) as scratch:
            scratch.execute("CREATE TABLE theirs (outputs INTEGER PRIMARY KEY)")
            theirs = ((row.outputs,) for stream in other_streams for row in other._rows(stream))
            scratch.executemany("REPLACE INTO theirs VALUES (?)", theirs)

            def is_missing(row: Row) -> bool:
                return not scratch.execute("SELECT 1 FROM theirs WHERE outputs = ?", (row.outputs,)).fetchone()

            firsts = [(next(filter(is_missing, self._rows(stream)), None), stream) for stream in streams]
        earliest = min(((row.time, stream, row.position) for row, stream in firsts if row), default=None)
        return earliest and earliest[1:]

    def has_ops(self) -> bool:
        return any(self._ops.length(stream) for (stream,) in self.query("SELECT id FROM streams"))

    def task_ends(self, stream: StreamInfo) -> dict[int, tuple[int, int]]:
        """By the hash of each task's name, the position and the result of its last op. Release 0.1 named no task."""
        return {
            mark.inputs: (last.position, last.outputs)
            for last, mark in pairwise(self._rows(stream.id))
            if self._labels[mark.kind.op] == format.TASK_OP and mark.inputs and last.kind.op != mark.kind.op
        }

    def has_flag(self, flag: OpFlag) -> bool:
        """Whether any op has this flag."""
        return any(_FLAGS[kind.flags] & flag for kind in self._ops.kinds())

    def is_incomplete(self) -> bool:
        """Whether some process could not write all of its part."""
        return bool(self.about.get("incomplete")) or os.path.exists(format.failure_marker(self.path))

    def _read_label(self, id: int) -> str:
        rows = self.query("SELECT text FROM labels WHERE id = ?", id)
        return str(rows[0][0]) if rows else "?"

    def _decode(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (TypeError, ValueError, RecursionError) as error:
            raise self.damaged(error) from None
