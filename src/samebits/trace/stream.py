"""What one thread of a traced process did, and how a hook finds the stream of its thread."""

import json
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

# Bound before a traced run hooks them.
from time import monotonic_ns
from typing import TYPE_CHECKING, NamedTuple, cast

from xxhash import xxh3_64_intdigest

from samebits.base import settings
from samebits.base.memo import Memo
from samebits.base.user_line import Line
from samebits.kernels._native import text_of_list
from samebits.trace import format, later, marks
from samebits.trace.format import STEP_OP, TASK_OP, OpFlag, ReadingKind
from samebits.trace.ids import digest_of, new_id, storable
from samebits.trace.later import Digest, Later

if TYPE_CHECKING:
    from samebits.trace.recorder import Recorder

_BATCH_ROWS = 8192
_MOST_READINGS = 20_000
# So many steps all keep the sketch of each parameter. Then every second one does, then every fourth, and so on.
_DENSE_STEPS = 1024
# Likewise for the steps that get any sketch in a trace without ops, where one would take most of the time and room.
_DENSE_STEPS_WITHOUT_OPS = 32
# Arithmetic on flags takes about a microsecond.
_OBSERVED = OpFlag.OBSERVED
_IS_OBSERVED = Memo[OpFlag, bool](lambda flags: _OBSERVED in flags)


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


def _is_kept(step: int, dense_steps: int) -> bool:
    """Whether a step is among the first so many, among every second of as many again, and so on."""
    return step % (1 << (step // dense_steps).bit_length()) == 0


def _digest_of_items(*items: object) -> int:
    return digest_of(repr(list(items)))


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

        The inputs may be a list of hashes and scalars.
        `origin` is where the uninitialized memory that it read was allocated. Without a `path`, the calls that
        led to the line are taken from the stack.
        """
        recorder = self.recorder
        if self.ignoring or recorder.ending or not (recorder.keeps_ops or _IS_OBSERVED[flags]):
            return
        if not self.id:
            self._register()
        if isinstance(inputs, list):
            # A list that waited for the next batch would make Python's collector search the whole heap.
            text = text_of_list(inputs, Later)
            inputs = xxh3_64_intdigest(text) if text else later.defer(_digest_of_items, *inputs)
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
        rows.append((stream_id, kind, storable(what), site, json.dumps(value), now))
        if self._readings[key] == 1 or now > recorder.flush_at or len(rows) >= _BATCH_ROWS:
            recorder.flush()

    def _register(self) -> int:
        """Queue this stream's own row, and return its id."""
        self.id = self.id or new_id()
        row = self.id, self.recorder.id, storable(self.name), self.daemon, self.is_pooled
        self.recorder.pending["streams"].append(row)
        return self.id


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
