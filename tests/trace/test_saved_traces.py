import shutil
import sqlite3
from contextlib import closing

import pytest
from command_line import DATA

from samebits.base.errors import UsageError
from samebits.check import commands
from samebits.check.result import Verdict
from samebits.trace.format import Ending, OpFlag, ReadingKind
from samebits.trace.reader import Trace

SCRIPT = """
    import numpy as np, samebits, sys
    for step in range(3000):
        samebits.watch("step", step)
    np.save("w.npy", np.random.default_rng().random(3))
"""


def test_two_recordings_are_compared_with_what_differs_around_them(project):
    project.write(SCRIPT)
    project.environment["API_TOKEN"] = "hunter2-secret"
    for name, options in [("a", ["--fix"]), ("b", ["--fix", "--threads", 1]), ("c", []), ("d", [])]:
        assert project.samebits("record", *options, "-o", name, "train.py").code == 0
    same = project.reporting("diff", "a", "b")
    assert (same.verdict, same.report["ops_compared"]) == ("identical", 3001)
    assert same.report["environment"]["OMP_NUM_THREADS"] == [None, "1"]
    assert "OMP_NUM_THREADS: unset and 1" in same.out
    # The trace holds the line, so the script is no longer needed.
    (project.folder / "train.py").unlink()
    different = project.reporting("diff", "c", "d")
    assert different.blame == ("unseeded-rng", 4)
    assert "default_rng().random(3)" in different.out
    assert b"hunter2" not in (project.folder / "a").read_bytes()
    assert sorted(path.name for path in project.folder.iterdir()) == ["a", "b", "c", "d", "report.json", "w.npy"]


def test_each_format_still_opens_and_a_run_today_agrees_with_it(project):
    stored = DATA / "format-1/fixed.trace"
    assert project.samebits("record", "--fix", "-o", "new", DATA / "format-1/train.py").code == 0
    mixed = project.reporting("diff", stored, "new")
    mixed.assert_identical()
    assert "only what both traces hold" in mixed.report["warnings"][0]
    for newer in ("fixed", "steps"):
        assert (
            commands.diff(str(DATA / f"format-2/{newer}.trace"), str(project.folder / "new")).verdict
            is Verdict.IDENTICAL
        )
    finished = project.reporting("diff", stored, DATA / "format-1/seed-1.trace")
    assert finished.divergence.items() >= {"file": "train.py", "line": 7, "step": 0}.items()
    assert finished.report["weights"]["differ"]


def test_both_formats_hold_the_same_ops_and_sketches_for_one_script():
    with (
        closing(Trace(str(DATA / "format-1/fixed.trace"))) as old,
        closing(Trace(str(DATA / "format-2/fixed.trace"))) as new,
    ):
        found = []
        for trace in (old, new):
            trace.verify()
            stream = trace.streams()["main"]
            ops = [trace.op(stream, at) for at in range(stream.length)]
            rows = [(op.name, op.outputs, op.inputs, op.step, op.shape, op.flags, op.site.line) for op in ops]
            found.append((rows, [trace.step(stream, step).sketch for step in range(3)], trace.op_names()))
        assert found[0] == found[1]
        assert new.place_of(ops[7]) == ("main", 7)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("DELETE FROM blocks WHERE position = 0", "some of its ops are missing"),
        ("UPDATE blocks SET count = count + 1", "a block of its ops cannot be read"),
        ("UPDATE blocks SET data = substr(data, 2)", "a block of its ops cannot be read"),
        ("DELETE FROM kinds WHERE id = (SELECT min(id) FROM kinds)", "some of its kinds are missing"),
    ],
)
def test_damage_to_the_blocks_is_named(tmp_path, sql, message):
    execute(sql)(path := shutil.copy(DATA / "format-2/fixed.trace", tmp_path / "bad"))
    with closing(Trace(str(path))) as trace, pytest.raises(UsageError, match=message):
        trace.verify()


def test_stored_outputs_agree_with_a_run_today(project):
    """If this fails, the text of a value or its bookkeeping has changed, and `stored.RULES` must go up."""
    for name, options in [("same", []), ("other", ["--seed", 1])]:
        project.samebits("record", "--fix", *options, "-o", name, DATA / "format-1/outputs.py")
    finished = project.reporting("diff", DATA / "format-1/outputs.trace", "same")
    assert (finished.verdict, finished.report["outputs_compared"], finished.report["warnings"]) == ("identical", 5, [])
    assert project.reporting("diff", DATA / "format-1/outputs.trace", "other").verdict == "diverged"


def execute(sql):
    def damage(path):
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(sql)

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "cannot read the trace bad: No such file"),
        (lambda path: path.write_text(""), "bad is not a samebits trace"),
        (lambda path: path.write_text("weights\n" * 100), "bad is not a samebits trace"),
        (execute("PRAGMA application_id = 0"), "bad is not a samebits trace"),
        (execute("PRAGMA user_version = 3"), "from a newer samebits"),
        (execute("PRAGMA user_version = 2"), "is missing, or lacks a column"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "the trace bad is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:8192].ljust(path.stat().st_size, b"\xff")), "is damaged"),
        (execute("DELETE FROM ops WHERE position = 1"), "some of its ops are missing"),
        (execute("DROP TABLE streams"), "the trace bad is damaged"),
    ],
)
def test_a_file_that_cannot_be_trusted_says_why(project, damage, message):
    damage(project.folder / shutil.copy(DATA / "format-1/fixed.trace", project.folder / "bad"))
    finished = project.samebits("diff", "bad", "bad")
    assert (finished.code, finished.out) == (2, "")
    assert message in finished.err


def test_a_flag_a_kind_and_an_ending_from_a_later_release_do_no_harm(project):
    path = shutil.copy(DATA / "format-1/fixed.trace", project.folder / "later")
    execute("UPDATE ops SET flags = flags | 1 << 20")(path)
    execute("UPDATE processes SET ending = 'signal'")(path)
    execute("INSERT INTO readings SELECT id, 'weather', 'rain', NULL, 'null', 0 FROM streams")(path)
    execute("INSERT INTO readings SELECT id, 'clock', 'time.time', NULL, '1', 0 FROM streams")(path)
    with closing(Trace(str(path))) as trace:
        stream = trace.streams()["main"]
        flags = trace.op(stream, 0).flags
        assert isinstance(flags, OpFlag)
        assert flags & 1 << 20
        assert stream.process.ending is Ending.EXIT
        assert trace.readings(*ReadingKind)[0].kind is ReadingKind.CLOCK
    project.reporting("diff", DATA / "format-1/fixed.trace", path).assert_identical()
