"""Finds damage in a trace that has been stored or sent: a value of the wrong type, or one that has changed."""

import json
import sqlite3
import types
import typing
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing

from xxhash import xxh3_64

from samebits.trace import blocks, format

# The key in `run` that holds a checksum for each table. An older trace, or that of a killed run, has none.
CHECKSUMS = "checksums"
_PRIME = 2_038_074_743
# It stands for null in a sum, so it must be a value that no edit is likely to leave.
_FOR_NULL = 1_327_217_885
_ROWS_AT_A_TIME = 4096

# Every trace has these tables, and those that hold the ops in its format. An older one lacks the others, whose columns
# may all be null.
_FIRST_TABLES = {"run", "processes", "streams", "labels", "sites", "steps", "readings"}
_OP_TABLES = {1: {"ops"}, 2: {"kinds", "blocks"}}
_MAY_BE_NULL = {"rank", "ending", "site", "origin", "line", "norm", "sketch"}
# A column that holds an id, and the table that must have it.
_REFERENCES = (
    ("streams", "process", "processes"),
    ("ops", "stream", "streams"),
    ("ops", "op", "labels"),
    ("ops", "shape", "labels"),
    ("ops", "site", "sites"),
    ("blocks", "stream", "streams"),
    ("kinds", "op", "labels"),
    ("kinds", "site", "sites"),
    ("steps", "stream", "streams"),
    ("readings", "stream", "streams"),
    ("parameters", "layout", "layouts"),
)
# The readings whose values the rules for causes look into.
_VALUE_TYPES: dict[str, type | tuple[type, ...]] = {
    format.ReadingKind.WORKER.value: str,
    format.ReadingKind.FILE.value: str,
    format.ReadingKind.CLOCK.value: (int, float),
    format.ReadingKind.LISTING.value: list,
    format.ReadingKind.ENTRIES.value: list,
}
_AT_THE_START = {
    "began": float,
    "command": str,
    "folder": str,
    "environment": dict[str, object],
    "key": int,
    "poison": int,
}
_AT_THE_END = {"status": int, "stopped": bool, "limited": bool}
_OPTIONAL = {
    "detail": str,
    "options": list[str],
    "incomplete": bool,
    "ops": int,
    "unseen": list[str],
    CHECKSUMS: dict[str, str],
}


def seal(path: str) -> None:
    """Add the checksums to a finished trace."""
    with closing(format.connect(path)) as connection:
        checksums = {table: _checksum(connection, table) for table in _tables(connection)}
    format.describe(path, **{CHECKSUMS: checksums})


def faults(connection: sqlite3.Connection) -> Iterator[str]:
    """Yield what is wrong with a trace. Take only the first: each test relies on those before it."""
    if (finding := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        yield str(finding)
    if (version := connection.execute("PRAGMA user_version").fetchone()[0]) not in _OP_TABLES:
        yield f"there is no trace format {version}"
    own_tables = set(_tables(connection)).difference(*_OP_TABLES.values()) | _FIRST_TABLES | _OP_TABLES[version]
    yield from _column_faults(connection, own_tables)
    about = {key: json.loads(value) for key, value in connection.execute("SELECT key, value FROM run")}
    required = _AT_THE_START | (_AT_THE_END if about.keys() & _AT_THE_END else {})
    yield from (f"it lacks its {key}" for key in required if key not in about)
    yield from _wrong_types(about, required | _OPTIONAL)
    yield from _json_faults(connection)
    yield from (_missing_rows if version == 1 else _block_faults)(connection, about.get("ops"))
    yield from _missing_references(connection, own_tables)
    for table, checksum in about.get(CHECKSUMS, {}).items():
        if table not in _tables(connection) or _checksum(connection, table) != checksum:
            yield f"its table {table} has changed since it was recorded"


def _tables(connection: sqlite3.Connection) -> list[str]:
    return [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]


def _columns(connection: sqlite3.Connection, table: str) -> dict[str, str]:
    """The type of each of a table's columns, as SQLite's `typeof` names it."""
    return {name: kind.lower() for _, name, kind, *_ in connection.execute(f'PRAGMA table_info("{table}")')}


def _column_faults(connection: sqlite3.Connection, wanted: set[str]) -> Iterator[str]:
    with closing(sqlite3.connect(":memory:")) as model:
        model.executescript(format.TABLES + format.OPS_OF_FORMAT_1)
        expected = {table: _columns(model, table) for table in _tables(model) if table in wanted}
    for table, columns in expected.items():
        if not columns.items() <= _columns(connection, table).items():
            yield f"its table {table} is missing, or lacks a column"
        wrong = " OR ".join(
            f"typeof(`{name}`) NOT IN ('{kind}', '{'null' if _may_be_null(table, name) else kind}')"
            for name, kind in columns.items()
        )
        if connection.execute(f"SELECT 1 FROM {table} WHERE {wrong} LIMIT 1").fetchone():
            yield f"its table {table} holds a value of the wrong type"


def _may_be_null(table: str, column: str) -> bool:
    return column in _MAY_BE_NULL or table not in _FIRST_TABLES.union(*_OP_TABLES.values())


def _json_faults(connection: sqlite3.Connection) -> Iterator[str]:
    for (text,) in connection.execute("SELECT facts FROM processes"):
        if not isinstance(facts := json.loads(text), dict):
            yield "the facts about a process have the wrong type"
        yield from _wrong_types(facts, typing.get_type_hints(format.Facts))
    if connection.execute("SELECT 1 FROM steps WHERE length(sketch) % 8").fetchone():
        yield "a sketch of the weights is cut short"
    for kind, text in connection.execute("SELECT DISTINCT kind, value FROM readings"):
        value = json.loads(text)
        if not isinstance(value, _VALUE_TYPES.get(kind, object)) or (kind in _VALUE_TYPES and value == []):
            yield f"a reading of a {kind} has the wrong type"


def _missing_rows(connection: sqlite3.Connection, op_count: int | None) -> Iterator[str]:
    streams = connection.execute("SELECT count(*), min(position), max(position) FROM ops GROUP BY stream").fetchall()
    has_gaps = any((first, last) != (0, count - 1) for count, first, last in streams)
    if has_gaps or op_count not in (None, sum(count for count, _, _ in streams)):
        yield "some of its ops are missing"


def _block_faults(connection: sqlite3.Connection, op_count: int | None) -> Iterator[str]:
    lengths, kinds, shapes = Counter[int](), set[int](), set[int]()
    for stream, position, count, data in connection.execute("SELECT * FROM blocks ORDER BY stream, position"):
        if position != lengths[stream]:
            yield "some of its ops are missing"
        block = blocks.unpack(data, count)
        lengths[stream] += count
        kinds.update(block.kinds)
        shapes.update(block.shapes)
    if op_count not in (None, lengths.total()):
        yield "some of its ops are missing"
    for table, used in (("kinds", kinds), ("labels", shapes)):
        if used.difference(id for (id,) in connection.execute(f"SELECT id FROM {table}")):
            yield f"some of its {table} are missing"


def _missing_references(connection: sqlite3.Connection, tables: set[str]) -> Iterator[str]:
    for table, column, other in _REFERENCES:
        if table not in tables:
            continue
        sql = f"SELECT 1 FROM {table} WHERE {column} NOTNULL AND {column} NOT IN (SELECT id FROM {other}) LIMIT 1"
        if connection.execute(sql).fetchone():
            yield f"some of its {other} are missing"


def _wrong_types(values: Mapping[str, object], hints: Mapping[str, object]) -> list[str]:
    return [f"its {key} has the wrong type" for key in hints if key in values and not _fits(values[key], hints[key])]


def _fits(value: object, hint: object) -> bool:
    """Whether decoded JSON has a type. Of a type that JSON has no form for, only the container is tested."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return any(_fits(value, choice) for choice in arguments)
    if origin is dict:
        return isinstance(value, dict) and all(_fits(item, arguments[1]) for item in value.values())
    if origin is list:
        return isinstance(value, list) and all(_fits(item, arguments[0]) for item in value)
    if hint is float:
        return type(value) in (int, float)
    return type(value) is hint if hint in (str, int, bool, type(None)) else True


def _checksum(connection: sqlite3.Connection, table: str) -> str:
    """A checksum of a table's rows, however they lie in the file. Stored traces depend on it."""
    if table == "ops":
        # SQLite sums this table, which holds only integers, several times as fast as Python could read it.
        columns = enumerate(_columns(connection, table), 1)
        row = " + ".join(f'ifnull("{name}" % {_PRIME}, {_FOR_NULL}) * {number}' for number, name in columns)
        sql = f"SELECT sum(({row}) % {_PRIME} * (position % 1021 + 1) % {_PRIME}) FROM ops"
        return f"{connection.execute(sql).fetchone()[0] or 0:x}"
    digest = xxh3_64()
    if table == "blocks":
        for *key, data in connection.execute("SELECT * FROM blocks ORDER BY stream, position"):
            digest.update(json.dumps(key).encode() + data)
        return digest.hexdigest()
    where = f"WHERE key != '{CHECKSUMS}' ORDER BY key" if table == "run" else ""
    cursor = connection.execute(f'SELECT * FROM "{table}" {where}')
    while rows := cursor.fetchmany(_ROWS_AT_A_TIME):
        digest.update(json.dumps(rows, default=bytes.hex).encode())
    return digest.hexdigest()
