"""The trace file's format. Users keep these files: docs/traces.md describes it, and tests/data holds a sample."""

import json
import sqlite3
import time
from contextlib import closing

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"sbit", "big")
HASH = "splitmix64-sum"

# An op's flags.
RANDOM = 1  # it draws random numbers
UNSEEDED = 2  # from a generator that was never seeded
UNWRITTEN = 4  # it reads memory that was never written
OVERWRITES = 8  # it writes at indices that may repeat
UNVERIFIED = 16  # an input was too large to hash, so `inputs` may hide a difference
BACKWARD = 32
OBSERVED = 64  # no op, but a value seen: watched, saved, left over, or the weights after a step
SENT = 128  # a collective, whose hash is of what this rank gave it
RECEIVED = 256  # what came from other ranks, as it was when an op first read it

RECEIPT_OP = "data from other ranks"
STEP_OP = "optimizer.step"
TASK_OP = "the end of a task"

_TABLES = """
CREATE TABLE run (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE processes (id INTEGER PRIMARY KEY, name TEXT, rank INTEGER, started INTEGER, ending TEXT, facts TEXT);
CREATE TABLE streams (id INTEGER PRIMARY KEY, process INTEGER, name TEXT, daemon INTEGER, pooled INTEGER);
CREATE TABLE labels (id INTEGER PRIMARY KEY, text TEXT);
CREATE TABLE sites (id INTEGER PRIMARY KEY, file TEXT, line INTEGER, text TEXT);
CREATE TABLE ops (
    stream INTEGER, position INTEGER, op INTEGER, outputs INTEGER, inputs INTEGER, step INTEGER, site INTEGER,
    origin INTEGER, shape INTEGER, flags INTEGER, threads INTEGER, time INTEGER, PRIMARY KEY (stream, position)
) WITHOUT ROWID;
CREATE TABLE steps (
    stream INTEGER, step INTEGER, weights INTEGER, norm REAL, sketch BLOB, PRIMARY KEY (stream, step)
) WITHOUT ROWID;
CREATE TABLE readings (stream INTEGER, kind TEXT, what TEXT, site INTEGER, value TEXT, time INTEGER);
"""


def source_name(kind: str, what: str, line: tuple[str, int] | None) -> str:
    """Names one place where entropy enters, so that an experiment can vary it alone."""
    return f"{kind} {what} {line[0]}:{line[1]}" if line else f"{kind} {what}"


def connect(path: str) -> sqlite3.Connection:
    """Every process of a run writes to the one file, and waits its turn."""
    connection = sqlite3.connect(path, timeout=120)
    connection.execute("PRAGMA synchronous = OFF")
    return connection


def create(path: str, **about: object) -> None:
    with closing(connect(path)) as connection:
        connection.executescript(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; {_TABLES}")
    describe(path, hash=HASH, began=time.time(), **about)


def describe(path: str, **about: object) -> None:
    with closing(connect(path)) as connection, connection:
        connection.executemany("REPLACE INTO run VALUES (?, ?)", [(k, json.dumps(v)) for k, v in about.items()])


def failure_marker(path: str) -> str:
    """An empty file, which even a full disk has room for, says that some process could not write."""
    return f"{path}-incomplete"
