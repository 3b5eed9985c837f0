"""Writes one process's part of a trace, in batches, so that memory stays flat."""

import json
import os
import sqlite3
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress

# Bound before a traced run hooks them.
from os import getpid
from time import monotonic_ns

from samebits.base import let_through
from samebits.base.user_line import Line, source_of, user_calls
from samebits.kernels import portable
from samebits.trace import batches, format, later
from samebits.trace.format import Detail, Ending, Facts, OpFlag, failure_marker
from samebits.trace.ids import digest_of, new_id, storable
from samebits.trace.pending_rows import TABLES, Batches, settled
from samebits.trace.stream import CallPath, Stream, Weights

_BATCH_NANOSECONDS = 200_000_000
_MOST_LABELS = 50_000
# A path keeps its innermost calls, so that a recursive model does not have a new one for each op.
_MOST_CALLS = 12


def _number_in(variable: str) -> int | None:
    """The whole number that an environment variable holds, if it holds one."""
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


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
        self.id = new_id()
        self.ending: Ending | None = None
        # This process's rank and the number of ranks, once a collective has told them.
        self.rank: tuple[int, int] | None = None
        # The ids of the labels, sites, paths, kinds and layouts that have their rows already.
        self.ids: dict[object, int] = {}
        self.pending: Batches = {table: [] for table in TABLES}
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
        self.pending["labels"].append((number, storable(text)))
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
        self.pending["calls"].append((number, module and storable(module), sites))
        return self._remember(key, number)

    def _add_site(self, line: Line, key: str) -> int:
        number, text = digest_of(key) >> 16, source_of(*line).strip()[:500]
        self.pending["sites"].append((number, storable(line[0]), line[1], storable(text)))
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
                    self._write(settled(taken))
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

    def _write(self, rows: Batches) -> None:
        """Write the rows and this process's own row, in one transaction."""
        facts = self._facts()
        rank, facts["ranks"] = self.rank or (_number_in("RANK"), _number_in("WORLD_SIZE"))
        process = self.id, storable(self.name), rank, self.started, self.ending, json.dumps(facts)
        rows = {**rows, "processes": [process]}
        if self._writer is None:
            batches.send(self.path, self.id, rows)
        elif self._writer == getpid():
            # A connection must not cross a fork, so none is kept.
            with closing(format.connect(self.path)) as connection, connection:
                format.insert(connection, rows)
        self._has_written = True
