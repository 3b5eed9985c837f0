"""`diff` on traces that were damaged at random."""

import json
import random
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest
from command_line import DATA

from samebits import cli
from samebits.trace import soundness

VALUES = [None, -1, 2**62, 1.5, "text", "", b"\xff\x00", "[]", "{}", "null", '"text"', "[[1]]", '{"a": 1}', "true"]
JSON_VALUES = [None, -1, 10**30, 1.5, "text", [], [1], [None], {}, {"a": [1]}, True]


def rows_of(path):
    with closing(sqlite3.connect(path)) as connection:
        is_first_format = connection.execute("PRAGMA user_version").fetchone() == (1,)
        tables = ["run", "processes", "streams", "labels", "sites", "steps", "readings"]
        tables += ["ops"] if is_first_format else ["kinds", "blocks"]
        return {table: sorted(map(repr, connection.execute(f"SELECT * FROM {table}"))) for table in tables}


def truncate(path, chance):
    path.write_bytes(path.read_bytes()[: chance.randrange(path.stat().st_size)])


def flip(path, chance):
    data = bytearray(path.read_bytes())
    for at in chance.sample([at for at, byte in enumerate(data) if byte], chance.choice([1, 1, 1, 3, 20])):
        data[at] ^= chance.choice([1 << chance.randrange(8), 0xFF])
    path.write_bytes(data)


def edit(path, chance):
    """Drop a table or a column, remove a row, or give a value or a part of some JSON another type."""
    with closing(sqlite3.connect(path)) as connection, connection:
        table = chance.choice(sorted(rows_of(path)))
        cursor = connection.execute(f"SELECT * FROM {table}")
        row = dict(zip((column[0] for column in cursor.description), chance.choice(cursor.fetchall()), strict=True))
        column, where = chance.choice(list(row)), " AND ".join(f"{name} IS ?" for name in row)
        value = chance.choice(VALUES)
        if isinstance(row[column], str) and row[column].startswith("{") and chance.random() < 0.8:
            inner = json.loads(row[column])
            value = json.dumps(inner | {chance.choice(sorted(inner)): chance.choice(JSON_VALUES)})
        update = f"UPDATE {table} SET {column} = ? WHERE {where}", [value, *row.values()]
        delete = f"DELETE FROM {table} WHERE {where}", list(row.values())
        rename = f"ALTER TABLE {table} RENAME COLUMN {column} TO lost", []
        try:
            connection.execute(*chance.choice([update] * 9 + [delete, rename, (f"DROP TABLE {table}", [])]))
        except sqlite3.IntegrityError:
            connection.execute(*delete)


@pytest.fixture
def diff(tmp_path, monkeypatch, capsys):
    """Runs `diff` in this process, and gives its exit code, its output and its message."""
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)

    def run(*paths):
        reports = ["--json", str(tmp_path / "r.json"), "--html", str(tmp_path / "r.html")]
        monkeypatch.setattr(sys, "argv", ["samebits", "diff", *reports, *map(str, paths)])
        with pytest.raises(SystemExit) as exit:
            cli.main()
        return exit.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize("folder", ["format-1", "format-2"])
@pytest.mark.parametrize("count", [15, pytest.param(400, marks=pytest.mark.slow)])
@pytest.mark.parametrize("is_sealed", [True, False])
@pytest.mark.parametrize("damage", [truncate, flip, edit])
def test_damage_gives_a_message(tmp_path, diff, damage, is_sealed, count, folder):
    sound, bad = tmp_path / "sound", tmp_path / "bad"
    shutil.copy(DATA / folder / "fixed.trace", sound)
    with closing(sqlite3.connect(sound)) as connection, connection:
        connection.execute("DELETE FROM run WHERE key = ?", [soundness.CHECKSUMS])
    if is_sealed:
        soundness.seal(str(sound))
    others = [sound, DATA / "format-1/seed-1.trace"]
    assert [diff(sound, other)[0] for other in others] == [0, 1]
    refused = 0
    for seed in range(count):
        chance = random.Random(seed)
        shutil.copy(sound, bad)
        damage(bad, chance)
        other = chance.randrange(2)
        code, out, err = diff(*chance.sample([bad, others[other]], 2))
        if not out:
            refused += 1
            assert (code, err[:10]) == (2, "samebits: "), seed
            assert str(bad) in err
        elif is_sealed:
            # Only what does not matter was hit: unused space, or the checksums alone.
            assert code == other, seed
            found, expected = (rows_of(path) for path in (bad, sound))
            for rows in (found, expected):
                rows["run"] = [row for row in rows["run"] if "processes" not in row and "checksums" not in row]
            assert found == expected, seed
    assert refused > count / 3


@pytest.mark.slow
def test_damage_to_a_new_trace_with_outputs_never_changes_the_verdict(project, diff):
    project.write("import samebits\nsamebits.watch('x', loss := 0.5)\nprint(loss)\nprint(loss, file=open('log', 'w'))")
    project.samebits("record", "-o", "a", "train.py")
    sound, bad, codes = project.folder / "a", project.folder / "bad", []
    for seed in range(60):
        shutil.copy(sound, bad)
        flip(bad, random.Random(seed))
        code, out, err = diff(sound, bad)
        assert (code, out[:9], err[:10]) in [(0, "identical", ""), (2, "", "samebits: ")], seed
        codes.append(code)
    assert codes.count(2) > 20


def test_a_recorded_trace_shows_a_changed_value_but_may_be_compacted(project, diff):
    project.write("import samebits\nsamebits.watch('x', 1)")
    project.samebits("record", "-o", "a", "train.py")
    first, second = project.folder / "a", shutil.copy(project.folder / "a", project.folder / "b")
    with closing(sqlite3.connect(second, isolation_level=None)) as connection:
        connection.executescript("CREATE TABLE notes (text); VACUUM")
        assert diff(first, second)[0] == 0
        connection.execute("UPDATE kinds SET threads = threads + 1")
    assert diff(first, second) == (
        2,
        "",
        f"samebits: the trace {second} is damaged: its table kinds has changed since it was recorded\n",
    )
