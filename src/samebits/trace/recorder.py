"""Writes one process's part of a trace, in batches, so that memory stays flat."""

import json
import linecache
import os
import sqlite3
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, cast

from xxhash import xxh3_64_intdigest

from samebits.base.user_line import Line
from samebits.trace import later
from samebits.trace.format import STEP_OP, TASK_OP, OpFlag, connect, failure_marker
from samebits.trace.later import Digest

_BATCH_ROWS = 4096
_BATCH_NANOSECONDS = 200_000_000
_MOST_READINGS = 20_000
_MOST_LABELS = 10_000
MASK = 2**63 - 1


def digest_of(text: str) -> int:
    """63 bits, since SQLite's integers are signed."""
    return xxh3_64_intdigest(text.encode(errors="surrogatepass")) & MASK


def _new_id(urandom: Callable[[int], bytes] = os.urandom) -> int:
    return int.from_bytes(urandom(6), "little") or 1


def _number_in(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _settled(batches: dict[str, list[tuple[Any, ...]]]) -> dict[str, list[tuple[Any, ...]]]:
    """With each hash as the integer that is stored."""
    later.settle()
    value_of = later.value_of
    ops = [(*row[:3], value_of(row[3]) & MASK, value_of(row[4]) & MASK, *row[5:]) for row in batches["ops"]]
    return batches | {"ops": ops, "steps": [(*row[:2], value_of(row[2]) & MASK, *row[3:]) for row in batches["steps"]]}


class Stream:
    """What one thread did, in order."""

    def __init__(self, recorder: "Recorder", name: str, daemon: bool) -> None:
        self.recorder = recorder
        self.ignoring = 0
        self.restart(name, daemon)

    def restart(self, name: str, daemon: bool) -> None:
        self.name, self.daemon = name, daemon
        self.id = 0
        self.position = self.step = 0
        self._latest: Digest = 0
        self._pooled = False
        self._readings: Counter[tuple[str, str, Line | None]] = Counter()

    def add(
        self,
        op: str,
        outputs: Digest,
        line: Line | None,
        shape: str = "",
        flags: int = OpFlag.OBSERVED,
        inputs: Digest = 0,
        origin: Line | None = None,
        threads: int = 0,
    ) -> None:
        recorder = self.recorder
        if self.ignoring or recorder.ending:
            return
        ids, now = recorder.ids, time.monotonic_ns()
        rows = recorder.pending["ops"]
        rows.append(
            (
                self.id or self._register(),
                self.position,
                ids.get(op) or recorder.label(op),
                outputs,
                inputs,
                self.step,
                line and (ids.get(line) or recorder.site(line)),
                origin and recorder.site(origin),
                ids.get(shape) or recorder.label(shape),
                flags,
                threads,
                now,
            )
        )
        self.position += 1
        self._latest = outputs
        if now > recorder.flush_at or len(rows) >= _BATCH_ROWS:
            recorder.flush()

    def end_step(
        self, weights: Digest, line: Line | None, origin: Line | None, flags: int, sketch: tuple[float, bytes] | None
    ) -> None:
        if self.ignoring:
            return
        if self.recorder.ending:
            self.recorder.after_step(self)
            return
        self.add(STEP_OP, weights, line, "weights", OpFlag.OBSERVED | flags, origin=origin)
        self.recorder.pending["steps"].append((self.id, self.step, weights, *(sketch or (None, None))))
        self.step += 1
        self.recorder.trains = True
        self.recorder.after_step(self)

    def join_pool(self) -> None:
        """This thread takes whatever work comes next, as its siblings do."""
        if not self._pooled:
            self._pooled = True
            if self.id:
                self._register()

    @contextmanager
    def task(self) -> Iterator[None]:
        """A finished task is marked, or a shorter one would pass for one that was cut off."""
        self.join_pool()
        start = self.position
        yield
        if self.position > start:
            self.add(
                TASK_OP,
                later.after(lambda *ends: digest_of("{} {}".format(*ends)), self.position - start, self._latest),
                None,
            )

    def read(self, kind: str, what: str, line: Line | None, value: object = None, most: int = _MOST_READINGS) -> None:
        """Note that something which may differ between runs entered here."""
        recorder, key = self.recorder, (kind, what, line)
        if recorder.ending or self._readings[key] >= most:
            return
        self._readings[key] += 1
        now, rows = time.monotonic_ns(), recorder.pending["readings"]
        rows.append(
            (self.id or self._register(), kind, _storable(what), line and recorder.site(line), json.dumps(value), now)
        )
        if self._readings[key] == 1 or now > recorder.flush_at or len(rows) >= _BATCH_ROWS:
            recorder.flush()

    def _register(self) -> int:
        self.id = self.id or _new_id()
        row = self.id, self.recorder.id, _storable(self.name), self.daemon, self._pooled
        self.recorder.pending["streams"].append(row)
        return self.id


class Recorder:
    def __init__(self, path: str, name: str, poison: int = 0, sketches: bool = False) -> None:
        self.path, self.poison, self.sketches = path, poison, sketches
        # Each adds to the process's facts, such as versions and flags, whenever those are written.
        self.describers: list[Callable[[], dict[str, Any]]] = []
        # Told a framework's name after each of its ops.
        self.saw: Callable[[str], None] = lambda framework: None
        self.after_step: Callable[[Stream], None] = lambda stream: None
        # Frameworks whose ops cannot be traced, and whether any weight was trained.
        self.untraced: set[str] = set()
        self.trains = False
        self.lock = threading.RLock()
        self.restart(name)

    def restart(self, name: str) -> None:
        """Begin as a new process, as a forked child does."""
        self.name, self.started = name, time.monotonic_ns()
        self.id = _new_id()
        self.ending: str | None = None
        # With the number of ranks, once a collective has told them.
        self.rank: tuple[int, int] | None = None
        self.ids: dict[str | Line, int] = {}
        self.pending: dict[str, list[tuple[Any, ...]]] = {
            table: [] for table in ("labels", "sites", "streams", "ops", "steps", "readings")
        }
        self.flush_at = 0
        # Why the weights, or the run's other results, are not finite, by what is at fault.
        self.not_finite: dict[object, str] = {}
        self.unseen: set[str] = set()
        self.failed = False
        self._broken = self._flushing = self._has_written = False

    def label(self, text: str) -> int:
        if len(self.ids) > _MOST_LABELS:
            self.ids.clear()
        self.ids[text] = number = digest_of(text) >> 16
        self.pending["labels"].append((number, _storable(text)))
        return number

    def site(self, line: Line) -> int:
        if line not in self.ids:
            self.ids[line] = digest_of(f"{line[1]}:{line[0]}") >> 16
            text = linecache.getline(line[0], line[1] or 0).strip()[:500]
            self.pending["sites"].append((self.ids[line], _storable(line[0]), line[1], _storable(text)))
        return self.ids[line]

    def finish(self, ending: str = "exit") -> None:
        """`ending` is "exit", or "limit" when the run was ended after enough steps. Nothing is recorded after it."""
        if not self.ending:
            self.ending = ending
            self.flush()

    def flush(self) -> None:
        with self.lock:
            if self._flushing or not (
                any(self.pending.values())
                or (self.ending and (self._has_written or self.failed or self.unseen))
                or self.name == "main"
            ):
                return
            if not self.ending and later.is_blocked():
                return
            self._flushing = True
            # Other threads may append meanwhile. What a row refers to is appended before it, and so is taken after.
            batches = {table: rows[:] for table, rows in reversed(self.pending.items())}
            try:
                if not self._broken:
                    self._write(_settled(batches))
            # A device that has failed gives no more hashes.
            except (sqlite3.Error, RuntimeError) as error:
                self._broken = True
                with suppress(OSError):
                    open(failure_marker(self.path), "w").close()
                with suppress(OSError):
                    print(f"samebits: the trace is cut short, since it cannot be written: {error}", file=sys.stderr)
            finally:
                self._flushing = False
            for table, batch in batches.items():
                del self.pending[table][: len(batch)]
            self.flush_at = time.monotonic_ns() + _BATCH_NANOSECONDS

    def _write(self, batches: dict[str, list[tuple[Any, ...]]]) -> None:
        facts: dict[str, Any] = {"not_finite": list(self.not_finite.values())[:1], "unseen": sorted(self.unseen)}
        facts |= {"failed": self.failed, "untraced": sorted(self.untraced)}
        for describe in self.describers:
            more = describe()
            facts |= more | {"environment": facts.get("environment", {}) | more["environment"]}
        rank, facts["ranks"] = self.rank or map(_number_in, ("RANK", "WORLD_SIZE"))
        process = (
            self.id,
            _storable(self.name),
            rank,
            self.started,
            self.ending,
            json.dumps(facts),
        )
        # A connection must not cross a fork, so none is kept.
        with closing(connect(self.path)) as connection, connection:
            for table, batch in {**batches, "processes": [process]}.items():
                if batch:
                    connection.executemany(f"REPLACE INTO {table} VALUES ({','.join('?' * len(batch[0]))})", batch)
        self._has_written = True


class _Lent:
    """For a thread that has no stream of its own."""

    def __get__(self, *_: object) -> Stream | None:
        return next(filter(None, (lend() for lend in lenders)), None)


class _Current(threading.local):
    stream = cast(Stream | None, _Lent())


# Each may know a stream that the calling thread works for, as a GPU's backward thread works for its caller's.
lenders: list[Callable[[], Stream | None]] = []


# The seeds that stand in for the system's entropy in global generators that the user never seeded, as the
# generator's name and the seed's low 64 bits.
stand_in_seeds: set[tuple[str, int]] = set()

# The calling thread's stream, in a traced run.
current = _Current()


def note(kind: str, what: str, line: Line | None, value: object = None, most: int = _MOST_READINGS) -> None:
    """Add a reading to the calling thread's stream."""
    if current.stream:
        current.stream.read(kind, what, line, value, most)
