"""Writes one process's part of a trace, in batches, so that memory stays flat."""

import json
import os
import sqlite3
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

# Bound before a traced run hooks them.
from os import getpid
from time import monotonic_ns
from typing import Any, NamedTuple, cast

from xxhash import xxh3_64_intdigest

from samebits.base import let_through, settings
from samebits.base.memo import Memo
from samebits.base.user_line import Line, source_of, user_calls
from samebits.kernels import portable
from samebits.trace import batches, blocks, format, later, marks
from samebits.trace.blocks import Block
from samebits.trace.format import STEP_OP, TASK_OP, Detail, Ending, Facts, OpFlag, ReadingKind, failure_marker
from samebits.trace.later import Digest, Later

_BATCH_ROWS = 4096
_BATCH_NANOSECONDS = 200_000_000
_MOST_READINGS = 20_000
_MOST_LABELS = 50_000
# A path keeps its innermost calls, so that a recursive model does not have a new one for each op.
_MOST_CALLS = 12
# So many steps all keep the sketch of each parameter. Then every second one does, then every fourth, and so on.
_DENSE_STEPS = 1024
# Likewise for the steps that get any sketch in a trace without ops, where one would take most of the time and room.
_DENSE_STEPS_WITHOUT_OPS = 32
# A stored hash has 63 bits, since SQLite's integers are signed.
MASK = 2**63 - 1
# Arithmetic on flags takes about a microsecond.
_OBSERVED = OpFlag.OBSERVED
_IS_OBSERVED = Memo[OpFlag, bool](lambda flags: _OBSERVED in flags)

# The rows that wait to be written, by table. Each is a plain tuple, for speed, in the order of its table's columns.
# Those under "ops" hold a stream, a position and the columns of a `Block`, and are packed as they are written.
_Batches = dict[str, list[tuple[Any, ...]]]
# A table comes before those whose rows refer to it.
_TABLES = ("labels", "sites", "calls", "kinds", "layouts", "streams", "ops", "steps", "parameters", "readings")


class Sketch(NamedTuple):
    """The weights' norm, and their sums in a few bins. Sketches differ by about as much as the weights do."""

    norm: float
    sums: bytes
    # The same for each parameter, as it is stored.
    parameters: bytes


class Weights(NamedTuple):
    """For each parameter of an optimizer, its name, its type and shape, and its hash."""

    names: tuple[str, ...]
    shapes: tuple[str, ...]
    hashes: Sequence[Digest]


@dataclass(slots=True, eq=False)
class CallPath:
    """The user's line of an op, with all the calls that led to the op from the outermost, and its module.

    It hashes by its identity, which is quick, so a tracer keeps one for each place.
    """

    line: Line
    calls: tuple[Line, ...]
    module: str | None = None


def digest_of(text: str) -> int:
    """The hash of a text, in a form that can be stored."""
    return xxh3_64_intdigest(text.encode(errors="surrogatepass")) & MASK


def _new_id(urandom: Callable[[int], bytes] = os.urandom) -> int:
    """An id that no other process of the run will pick. `urandom` is bound before a traced run hooks it."""
    return int.from_bytes(urandom(6), "little") or 1


def _number_in(variable: str) -> int | None:
    """The whole number that an environment variable holds, if it holds one."""
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


def _storable(text: str) -> str:
    """The text with its lone surrogates escaped, since SQLite refuses them."""
    return text.encode(errors="backslashreplace").decode()


def _settled(rows: _Batches) -> _Batches:
    """The same rows as they are stored: each hash as an integer, and the ops in blocks. This waits for any device."""
    later.settle()
    # The hashes are the columns `weights` of a step, and `hashes` of its parameters.
    steps = [(*row[:2], *_stored(row[2:3]), *row[3:]) for row in rows["steps"]]
    pack = format.PARAMETER_HASH.pack
    parameters = [(*row[:3], b"".join(map(pack, _stored(row[3]))), row[4]) for row in rows["parameters"]]
    others = {table: batch for table, batch in rows.items() if table != "ops"}
    return others | {"blocks": list(_blocks_of(rows["ops"])), "steps": steps, "parameters": parameters}


def _stored(digests: Iterable[Digest]) -> list[int]:
    return [(x.value if type(x) is Later else x) & MASK for x in digests]


def _blocks_of(ops: list[tuple[Any, ...]]) -> Iterator[tuple[int, int, int, bytes]]:
    """A row of `blocks` for each stream that has any of these ops."""
    by_stream = defaultdict[int, list[tuple[Any, ...]]](list)
    for op in ops:
        by_stream[op[0]].append(op)
    for stream, own in by_stream.items():
        block = Block(*list(zip(*own, strict=True))[2:])
        inputs = (_digest_of_list(x) if isinstance(x, list) else x for x in block.inputs)
        data = blocks.pack(block._replace(outputs=_stored(block.outputs), inputs=_stored(inputs)))
        yield stream, own[0][1], len(own), data


def _digest_of_list(values: list[object]) -> int:
    return digest_of(repr([x.value if type(x) is Later else x for x in values]))


def _is_kept(step: int, dense_steps: int) -> bool:
    """Whether a step is among the first so many, among every second of as many again, and so on."""
    return step % (1 << (step // dense_steps).bit_length()) == 0


def _task_digest(op_count: int, last_result: int) -> int:
    return digest_of(f"{op_count} {last_result}")


class Stream:
    """What one thread did, in order."""

    def __init__(self, recorder: "Recorder", name: str, daemon: bool) -> None:
        self.recorder = recorder
        # How many `ignore` blocks the thread is in.
        self.ignoring = 0
        self.restart(name, daemon)

    def restart(self, name: str, daemon: bool) -> None:
        """Begin as a new and empty stream, as a forked child's thread does."""
        self.name, self.daemon = name, daemon
        # A stream gets its id, and its own row, when it first has something to record.
        self.id = 0
        self.position = self.step = 0
        # The position of the op whose values are to be saved, or -1.
        self.dump_at = self.recorder.dump_at.get(name, -1)
        self._latest: Digest = 0
        self._has_start = False
        self.is_pooled = False
        self._readings: Counter[tuple[ReadingKind, str, Line | None]] = Counter()

    def add(
        self,
        op: str,
        outputs: Digest,
        line: Line | None,
        shape: str = "",
        flags: OpFlag = OpFlag.OBSERVED,
        inputs: Digest | list[object] = 0,
        origin: Line | None = None,
        threads: int = 0,
        path: CallPath | None = None,
    ) -> None:
        """Add an op with the hashes of its results and inputs, or by default a value that was observed.

        The inputs may be a list of hashes and scalars, which is hashed when it is written, with many others.
        `origin` is where the uninitialized memory that it read was allocated. Without a `path`, the calls that
        led to the line are taken from the stack.
        """
        recorder = self.recorder
        if self.ignoring or recorder.ending or not (recorder.keeps_ops or _IS_OBSERVED[flags]):
            return
        if not self.id:
            self._register()
        ids, now, chosen = recorder.ids, monotonic_ns(), settings.current
        site = path or (line and recorder.site_on_stack(line))
        key = op, site, origin, flags, threads, chosen is not None and chosen.portable
        kind, shape_id = ids.get(key) or recorder.kind(*key), ids.get(shape) or recorder.label(shape)
        # No call comes between taking a position and queueing the row, so no other thread and no signal can.
        rows, position = recorder.pending["ops"], self.position
        self.position = position + 1
        rows.append((self.id, position, kind, shape_id, outputs, inputs, self.step, now))
        self._latest = outputs
        if now > recorder.flush_at or len(rows) >= _BATCH_ROWS:
            recorder.flush()

    @property
    def wants_start(self) -> bool:
        """Whether the weights before the first step are still to be given to `note_start`."""
        return not (self._has_start or self.step or self.ignoring or self.recorder.ending)

    def note_start(self, weights: Weights) -> None:
        """Keep the weights before the first step. They tell where a resumed run joins another."""
        self._has_start = True
        self._add_parameters(format.START, weights, None)

    def end_step(
        self,
        digest: Digest,
        weights: Weights,
        line: Line | None,
        sketch: Sketch | None,
        flags: OpFlag = OpFlag.NONE,
        origin: Line | None = None,
        path: CallPath | None = None,
    ) -> None:
        """Add an optimizer's step, with one hash of all the weights after it. This may end the process."""
        if self.ignoring:
            return
        if self.recorder.ending:
            self.recorder.after_step(self)
            return
        self.add(
            STEP_OP, digest, line, "weights", OpFlag.OBSERVED | flags if flags else _OBSERVED, origin=origin, path=path
        )
        norm, sums, each = sketch or (None, None, None)
        self._add_parameters(self.step, weights, each if _is_kept(self.step, _DENSE_STEPS) else None)
        self.recorder.pending["steps"].append((self.id, self.step, digest, norm, sums))
        self.step += 1
        self.recorder.trains = True
        self.recorder.after_step(self)

    @property
    def is_due_a_sketch(self) -> bool:
        """Whether this step gets a sketch. Even if the run asks for none, steps 0, 1, 3, 7 and so on do."""
        if not self.recorder.keeps_ops:
            return _is_kept(self.step, _DENSE_STEPS_WITHOUT_OPS)
        return self.recorder.sketches or not self.step & (self.step + 1)

    def _add_parameters(self, step: int, weights: Weights, sketches: bytes | None) -> None:
        row = self.id or self._register(), step, self.recorder.layout(weights), weights.hashes, sketches
        self.recorder.pending["parameters"].append(row)

    def join_pool(self) -> None:
        """Mark this thread as one that takes whatever work comes next, as its siblings do."""
        if not self.is_pooled:
            self.is_pooled = True
            if self.id:
                self._register()

    @contextmanager
    def task(self, name: str) -> Iterator[None]:
        """A block that runs one task of a pool.

        A finished task is marked, or a shorter one would pass for one that was cut off. The mark has the
        hash of the task's name as its inputs.
        """
        self.join_pool()
        start = self.position
        yield
        if self.position > start:
            digest = later.after(_task_digest, self.position - start, self._latest)
            self.add(TASK_OP, digest, None, inputs=digest_of(name))

    def note_reading(
        self, kind: ReadingKind, what: str, line: Line | None, value: object = None, most: int = _MOST_READINGS
    ) -> None:
        """Note that something which may differ between runs entered here, at most `most` times for one place."""
        recorder, key = self.recorder, (kind, what, line)
        if recorder.ending or self._readings[key] >= most:
            return
        self._readings[key] += 1
        now, rows = monotonic_ns(), recorder.pending["readings"]
        stream_id = self.id or self._register()
        site = recorder.site(line) if line else None
        rows.append((stream_id, kind, _storable(what), site, json.dumps(value), now))
        if self._readings[key] == 1 or now > recorder.flush_at or len(rows) >= _BATCH_ROWS:
            recorder.flush()

    def _register(self) -> int:
        """Queue this stream's own row, and return its id."""
        self.id = self.id or _new_id()
        row = self.id, self.recorder.id, _storable(self.name), self.daemon, self.is_pooled
        self.recorder.pending["streams"].append(row)
        return self.id


class Recorder:
    """One process's writer. It gathers the rows of all its streams, and what is known of the process itself.

    In a run that was `launched`, it sends them to the launcher. Otherwise this process alone writes the trace.
    """

    def __init__(
        self,
        path: str,
        name: str,
        poison: int = 0,
        sketches: bool = False,
        launched: bool = False,
        detail: Detail = Detail.OPS,
    ) -> None:
        self.path = path
        self.keeps_ops = detail is Detail.OPS
        self._writer = None if launched else getpid()
        # The number that picks what uninitialized memory holds in this run.
        self.poison = poison
        # The number that picks the order of a racy kernel's threads in this run, or 0 to leave that alone.
        self.schedule = 0
        # By the name of its stream, the position of an op whose values are to be saved.
        self.dump_at: dict[str, int] = {}
        # Whether each step keeps a sketch of the weights.
        self.sketches = sketches
        # Each adds to the process's facts, such as versions and flags, whenever those are written.
        self.describers: list[Callable[[], Facts]] = []
        # Told a framework's name after each of its ops.
        self.saw: Callable[[str], None] = lambda framework: None
        # Called after each optimizer step, even once the recording has ended.
        self.after_step: Callable[[Stream], None] = lambda stream: None
        # Frameworks whose ops cannot be traced, and whether any weight was trained.
        self.untraced: set[str] = set()
        self.trains = False
        self.lock = threading.RLock()
        self.restart(name)

    def restart(self, name: str) -> None:
        """Begin as a new process, as a forked child does."""
        self.name, self.started = name, monotonic_ns()
        self.id = _new_id()
        self.ending: Ending | None = None
        # This process's rank and the number of ranks, once a collective has told them.
        self.rank: tuple[int, int] | None = None
        # The ids of the labels, sites, paths, kinds and layouts that have their rows already.
        self.ids: dict[object, int] = {}
        self.pending: _Batches = {table: [] for table in _TABLES}
        self.flush_at = 0
        # Why the weights, or the run's other results, are not finite, by what is at fault.
        self.not_finite: dict[object, str] = {}
        # What the process did that the trace does not show.
        self.unseen: set[str] = set()
        # Whether any of its ops ran in portable mode.
        self.was_portable = False
        self.failed = False
        self._broken = self._flushing = self._has_written = False

    def note_weights(self, key: object, are_finite: bool, line: Line | None, allocated_at: Line | None = None) -> None:
        """Keep the first reason why the weights under `key` are not finite, until they are finite again.

        `allocated_at` is where they were allocated, if they may never have been written.
        """
        if are_finite:
            self.not_finite.pop(key, None)
            return
        why = ""
        if allocated_at:
            why = f": one allocated at {allocated_at[0]}:{allocated_at[1]} was never written"
        elif line:
            why = f", first at {line[0]}:{line[1]}"
        self.not_finite.setdefault(key, format.WEIGHTS_NOT_FINITE + why)

    def label(self, text: str) -> int:
        """Queue the row of an op's name or a shape, and return its id, which is the same in every run."""
        number = digest_of(text) >> 16
        self.pending["labels"].append((number, _storable(text)))
        return self._remember(text, number)

    def kind(
        self, op: str, place: CallPath | int | None, origin: Line | None, flags: OpFlag, threads: int, portable: bool
    ) -> int:
        """Queue the row of what an op shares with its repeats, and return its id. `place` may be the id of a site."""
        self.was_portable |= portable
        site = (self.ids.get(place) or self.site_of_path(place)) if isinstance(place, CallPath) else place
        stored_flags = int(flags | OpFlag.PORTABLE if portable else flags)
        row = self.ids.get(op) or self.label(op), site, origin and self.site(origin), stored_flags, threads
        self.pending["kinds"].append((number := digest_of(repr(row)) >> 16, *row))
        return self._remember((op, place, origin, flags, threads, portable), number)

    def site(self, line: Line) -> int:
        """The id of a line of source, which is the same in every run. Its row is queued the first time."""
        return self.ids.get(line) or self._remember(line, self._add_site(line, f"{line[1]}:{line[0]}"))

    def site_of_path(self, path: CallPath) -> int:
        """The id of a line as it is reached by one path. So an op's row needs no room for the path."""
        return self._remember(path, self._site_after(path.line, path.calls, path.module))

    def site_on_stack(self, line: Line) -> int:
        """The id of a line, with the calls that led there if it is running now."""
        calls = user_calls(sys._getframe())
        return self._site_after(line, calls, None) if len(calls) > 1 and line in calls[-2:] else self.site(line)

    def _site_after(self, line: Line, calls: tuple[Line, ...], module: str | None) -> int:
        key = line, calls[-_MOST_CALLS:], module
        if number := self.ids.get(key):
            return number
        number, sites = self._add_site(line, repr(key)), json.dumps([self.site(call) for call in key[1]])
        self.pending["calls"].append((number, module and _storable(module), sites))
        return self._remember(key, number)

    def _add_site(self, line: Line, key: str) -> int:
        number, text = digest_of(key) >> 16, source_of(*line).strip()[:500]
        self.pending["sites"].append((number, _storable(line[0]), line[1], _storable(text)))
        return number

    def layout(self, weights: Weights) -> int:
        """The id of the list of some weights' names and shapes. Its row is queued the first time."""
        if number := self.ids.get(key := (weights.names, weights.shapes)):
            return number
        text = json.dumps(list(zip(*key, strict=True)))
        self.pending["layouts"].append((number := digest_of(text) >> 16, text))
        return self._remember(key, number)

    def _remember(self, key: object, number: int) -> int:
        if len(self.ids) > _MOST_LABELS:
            self.ids.clear()
        self.ids[key] = number
        return number

    def finish(self, ending: Ending = Ending.EXIT) -> None:
        """Write what is left, and how the process ended. Nothing is recorded after this."""
        if not self.ending:
            self.ending = ending
            self.flush()

    def flush(self) -> None:
        """Write the rows that are waiting, unless their hashes are on a device that cannot be waited for now."""
        with self.lock:
            if self._flushing or not self._has_news():
                return
            if not self.ending and later.is_blocked():
                return
            self._flushing = True
            # Other threads may append meanwhile. What a row refers to is appended before it, and so is taken after.
            taken = {table: rows[:] for table, rows in reversed(self.pending.items())}
            try:
                if not self._broken:
                    self._write(_settled(taken))
            # A device that has failed gives no more hashes.
            except (sqlite3.Error, OSError, RuntimeError) as error:
                # Another thread has begun a capture since we asked.
                if isinstance(error, later.Blocked) and not self.ending:
                    return
                self.give_up(error)
            finally:
                self._flushing = False
            for table, batch in taken.items():
                del self.pending[table][: len(batch)]
            self.flush_at = monotonic_ns() + _BATCH_NANOSECONDS

    def _has_news(self) -> bool:
        """Whether there is anything to write. A child that records nothing and ends well stays out of the trace."""
        if any(self.pending.values()) or self.name == "main":
            return True
        return bool(self.ending and (self._has_written or self.failed or self.unseen))

    def give_up(self, error: Exception) -> None:
        """Stop writing, and mark the trace as incomplete. The script goes on."""
        self._broken = True
        if self._writer is not None:
            with suppress(OSError):
                open(failure_marker(self.path), "w").close()
        elif not batches.note_loss(self.path) and (self._has_written or os.path.exists(self.path)):
            # Another process has said it, or the recording is over and this process has outlived it.
            return
        with suppress(OSError, ValueError):
            print(f"samebits: the trace is cut short, since it cannot be written: {error}", file=sys.stderr)

    def _facts(self) -> Facts:
        facts = Facts(
            not_finite=list(self.not_finite.values())[:1],
            unseen=sorted(self.unseen),
            failed=self.failed,
            untraced=sorted(self.untraced),
        )
        if self.was_portable:
            facts["environment"] = {format.PORTABLE_ARITHMETIC: portable.VERSION}
            facts["let_through"] = list(let_through.ops)
        for describe in self.describers:
            more = describe()
            environment = facts.get("environment", {}) | more["environment"]
            facts.update(more)
            facts["environment"] = environment
        return facts

    def _write(self, rows: _Batches) -> None:
        """Write the rows and this process's own row, in one transaction."""
        facts = self._facts()
        rank, facts["ranks"] = self.rank or (_number_in("RANK"), _number_in("WORLD_SIZE"))
        process = self.id, _storable(self.name), rank, self.started, self.ending, json.dumps(facts)
        rows = {**rows, "processes": [process]}
        if self._writer is None:
            batches.send(self.path, self.id, rows)
        elif self._writer == getpid():
            # A connection must not cross a fork, so none is kept.
            with closing(format.connect(self.path)) as connection, connection:
                format.insert(connection, rows)
        self._has_written = True


class _Lent:
    """Finds a stream among `lenders`, for a thread that has none of its own."""

    def __get__(self, *_: object) -> Stream | None:
        return next(filter(None, (lend() for lend in lenders)), None)


class Current(threading.local):
    """Holds each thread's stream. That is None in a thread that is not traced."""

    stream = cast(Stream | None, _Lent())


# Each may know a stream that the calling thread works for, as a GPU's backward thread works for its caller's.
lenders: list[Callable[[], Stream | None]] = []


# The seeds that stand in for the system's entropy in global generators that the user never seeded, as the
# generator's name and the seed's low 64 bits.
stand_in_seeds: set[tuple[str, int]] = set()

# The calling thread's stream, in a traced run.
current = Current()
marks.follow(current)


def note(kind: ReadingKind, what: str, line: Line | None, value: object = None, most: int = _MOST_READINGS) -> None:
    """Add a reading to the calling thread's stream."""
    if current.stream:
        current.stream.note_reading(kind, what, line, value, most)
