"""The trace file's format. Users keep these files: docs/traces.md describes it, and tests/data holds samples."""

import json
import os
import sqlite3
import struct
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from enum import Enum, IntFlag
from typing import TypedDict

from samebits.base.user_line import Line

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"sbit", "big")
HASH = "splitmix64-sum"
# Uninitialized memory is filled with one of this many values. A trace's `poison` says which its run used.
POISONS = 16


class Detail(Enum):
    """How much of a run its trace holds. The values are stored, and are the words of `--detail`."""

    OPS = "ops"
    # The weights after each step, watched and saved values, and the outputs.
    STEPS = "steps"


class OpFlag(IntFlag):
    """What is known of an op besides its hashes. The numbers are stored."""

    NONE = 0
    # It draws random numbers.
    RANDOM = 1
    # It draws them from a generator that was never seeded.
    UNSEEDED = 2
    # It reads memory that was never written.
    UNINITIALIZED = 4
    # It writes at indices that may repeat.
    OVERWRITES = 8
    # An input was too large to hash, so the hash of its inputs may hide a difference.
    UNVERIFIED = 16
    # It is part of a backward pass.
    BACKWARD = 32
    # It is no op, but a value that was seen: watched, saved, left over, or the weights after a step.
    OBSERVED = 64
    # It is a collective, and its hash is of what this rank gave it.
    SENT = 128
    # It is what came from other ranks, as it was when an op first read it.
    RECEIVED = 256
    # Portable mode was on.
    PORTABLE = 512


class ReadingKind(str, Enum):
    """A way in which something that may differ between runs enters a process. The values are stored."""

    # A generator got no seed.
    RNG = "rng"
    # A library's own global generator began with no seed, or compiled code at this line may draw from it.
    GLOBAL = "global"
    # A generator got this seed.
    SEED = "seed"
    # A thread first drew from a global generator.
    DRAW = "draw"
    # That draw was Keras's, for a seed of its own.
    KERAS = "keras"
    # That draw was for an object of this class, whose `random_state` is None.
    ESTIMATOR = "estimator"
    # A task that any worker might have got drew from the copy of a generator that a fork had made.
    FORKED = "forked"
    # The user's code read this time.
    CLOCK = "clock"
    # A directory's entries came in this order.
    LISTING = "listing"
    # It had this many entries, and their sorted names had this hash.
    ENTRIES = "entries"
    # The user's code made an `np.empty` array.
    MEMORY = "memory"
    # The user's code loaded a saved array or a checkpoint.
    LOAD = "load"
    # The user's code asked for what cannot be replayed, such as `os.getpid` or `os.urandom`.
    SYSTEM = "system"
    # A thread or a process was started.
    WORKER = "worker"
    # The user's code took from a queue.
    QUEUE = "queue"
    # A result arrived that was this one in the order of submission.
    ORDER = "order"
    # A stage of `tf.data` runs in parallel, and has state or gives up its order.
    PIPELINE = "pipeline"
    # A graph was given an op that is known to race.
    KERNEL = "kernel"
    # A file was used that an earlier run of this check wrote.
    FILE = "file"
    # This folder was made, or was found to be there already.
    FOLDER = "folder"
    # The first run of a check went through a set of strings, whose first items came in this order.
    SET = "set"
    # In an experiment, the user's code hashed an object that hashes by its address.
    ADDRESS = "address"
    # In an experiment, a chosen line changed the script's variables in this way.
    PROBE = "probe"
    # Under `--vary workers`, a loader with these settings began an epoch. See loading.py.
    LOADER = "loader"
    # It gave a batch. The value is the hash of its indices, that of its data, and the loader's settings.
    BATCH = "batch"
    # A line of its dataset had this effect.
    LOADING = "loading"

    def __str__(self) -> str:
        return self.value


class Ending(str, Enum):
    """How a process ended, unless that was abrupt. The values are stored."""

    # It exited, with or without an error, or became another program.
    EXIT = "exit"
    # It was ended because it had taken enough steps.
    LIMIT = "limit"

    def __str__(self) -> str:
        return self.value


class Facts(TypedDict, total=False):
    """What a process says about itself. It is stored as JSON, and an older trace may lack any key."""

    # Why its weights or other results are not finite. Only the first reason is kept.
    not_finite: list[str]
    # What it did that the trace does not show.
    unseen: list[str]
    # Whether it ended with an error.
    failed: bool
    # The frameworks whose ops could not be traced.
    untraced: list[str]
    # The versions and flags that may change the bits.
    environment: dict[str, object]
    # The user's own Python files that it loaded.
    files: list[str]
    # A hash of what each of those held, in the same order.
    file_hashes: list[int]
    # The number of ranks in its job.
    ranks: int | None
    # The hashes of its arguments and of its environment, which tell it from others of its name.
    started_with: list[int]
    # The ops that ran with a framework's own kernel in portable mode, each with the user's line.
    let_through: list[str]


# How a reason in a process's `not_finite` begins if it is about the weights.
WEIGHTS_NOT_FINITE = "the weights are not finite"
# The key in a process's `environment` for the version of portable mode's arithmetic, if any op ran in that mode.
PORTABLE_ARITHMETIC = "portable arithmetic"


# The names of a stream's entries that stand for no op of a framework.
OUTSIDE_WRITE_OP = "a write from outside PyTorch"
RECEIPT_OP = "data from other ranks"
STEP_OP = "optimizer.step"
TASK_OP = "the end of a task"
# The name of the clock reading that stands for the number of loops in a notebook's magic.
TIMED_LOOPS = "%timeit"

TABLES = """
CREATE TABLE run (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE processes (id INTEGER PRIMARY KEY, name TEXT, rank INTEGER, started INTEGER, ending TEXT, facts TEXT);
CREATE TABLE streams (id INTEGER PRIMARY KEY, process INTEGER, name TEXT, daemon INTEGER, pooled INTEGER);
CREATE TABLE labels (id INTEGER PRIMARY KEY, text TEXT);
CREATE TABLE sites (id INTEGER PRIMARY KEY, file TEXT, line INTEGER, text TEXT);
CREATE TABLE kinds (id INTEGER PRIMARY KEY, op INTEGER, site INTEGER, origin INTEGER, flags INTEGER, threads INTEGER);
CREATE TABLE blocks (stream INTEGER, position INTEGER, count INTEGER, data BLOB, PRIMARY KEY (stream, position));
CREATE TABLE steps (
    stream INTEGER, step INTEGER, weights INTEGER, norm REAL, sketch BLOB, PRIMARY KEY (stream, step)
) WITHOUT ROWID;
CREATE TABLE readings (stream INTEGER, kind TEXT, what TEXT, site INTEGER, value TEXT, time INTEGER);
CREATE TABLE calls (site INTEGER PRIMARY KEY, module TEXT, sites TEXT);
CREATE TABLE layouts (id INTEGER PRIMARY KEY, parameters TEXT);
CREATE TABLE parameters (
    stream INTEGER, step INTEGER, layout INTEGER, hashes BLOB, sketches BLOB, PRIMARY KEY (stream, step)
);
"""
# Format 1 has this table in place of `kinds` and `blocks`.
OPS_OF_FORMAT_1 = """
CREATE TABLE ops (
    stream INTEGER, position INTEGER, op INTEGER, outputs INTEGER, inputs INTEGER, step INTEGER, site INTEGER,
    origin INTEGER, shape INTEGER, flags INTEGER, threads INTEGER, time INTEGER, PRIMARY KEY (stream, position)
) WITHOUT ROWID;
"""

# The `step` of the row of `parameters` that holds the weights before a stream's first step.
START = -1
# One parameter's part of `hashes`, and of `sketches`: its norm, and its signed sums in a few bins.
PARAMETER_HASH = struct.Struct("<Q")
PARAMETER_BINS = 8
PARAMETER_SKETCH = struct.Struct(f"<{1 + PARAMETER_BINS}d")


def source_name(kind: ReadingKind, what: str, line: Line | None) -> str:
    """The name of one place where entropy enters, by which an experiment can vary it alone."""
    return f"{kind} {what} {line[0]}:{line[1]}" if line else f"{kind} {what}"


def address(path: str, mode: str = "rw") -> str:
    """The URI by which SQLite opens a trace without locks, which fail or hang on some file systems.

    None is needed: one process writes a trace, and no other opens that file until it has finished.
    """
    escaped = "".join(f"%{byte:02x}" for byte in os.fsencode(os.path.abspath(path)))
    return f"file:{escaped}?nolock=1&mode={mode}"


def connect(path: str, mode: str = "rw") -> sqlite3.Connection:
    """Open a trace. The `mode` is SQLite's, in which a file that cannot be written is opened for reading."""
    connection = sqlite3.connect(address(path, mode), uri=True)
    connection.execute("PRAGMA synchronous = OFF")
    return connection


def insert(connection: sqlite3.Connection, rows: Mapping[str, Sequence[Sequence[object]]]) -> None:
    """Add rows to each table, in place of any that have the same keys."""
    for table, batch in rows.items():
        if batch:
            connection.executemany(f"REPLACE INTO {table} VALUES ({','.join('?' * len(batch[0]))})", batch)


def create(path: str, **about: object) -> None:
    """Make an empty trace, with these facts about its run."""
    with closing(connect(path, "rwc")) as connection:
        connection.executescript(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; {TABLES}")
    describe(path, hash=HASH, began=time.time(), **about)


def describe(path: str, **about: object) -> None:
    """Add facts about the run to a trace, in place of any that have the same keys."""
    with closing(connect(path)) as connection, connection:
        connection.executemany("REPLACE INTO run VALUES (?, ?)", [(k, json.dumps(v)) for k, v in about.items()])


def failure_marker(path: str) -> str:
    """The path of the file which says that some process could not write to a trace.

    The file is empty, so even a full disk has room for it.
    """
    return f"{path}-incomplete"
