"""A job gets its signals and its descriptors, never waits for its trace, and loses no file."""

import fcntl
import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress

import pytest
from command_line import SAMEBITS

from samebits.base.errors import UsageError
from samebits.cli.files import check_reports, write_whole
from samebits.trace.reader import Trace

WATCH = "import samebits, sys\nsamebits.watch('x', 1)\n"
# It logs each signal, and records one value for each line of input.
JOB = """
    import os, samebits, signal, sys
    log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for name in sys.argv[1:]:
        signal.signal(getattr(signal, name), lambda number, _: os.write(log, bytes([number])))
    print(os.getpid(), flush=True)
    for line in sys.stdin:
        samebits.watch("line", line)
        samebits.trace.stream.current.stream.recorder.flush()
        print(line, end="", flush=True)
"""


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def recording(project, *target):
    """`record` in a process group of its own, once its job has begun."""
    project.write(JOB)
    with subprocess.Popen(
        [*SAMEBITS, "record", "-o", "a.trace", *target],
        cwd=project.folder,
        env=project.environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    ) as process:
        try:
            process.job = int(process.stdout.readline())
            yield process
        finally:
            process.kill()


def step(process):
    process.stdin.write(b"step\n")
    assert process.stdout.readline() == b"step\n"


def finish(process):
    process.stdin.close()
    return process.wait(120)


def watched(path):
    with suppress(UsageError), closing(Trace(str(path))) as trace:
        trace.verify()
        ops = (trace.op(stream, at) for stream in trace.streams().values() for at in range(stream.length))
        return sum(op.name == "watch(line)" for op in ops)
    return None


def test_each_signal_reaches_the_job_once_and_the_job_goes_on(project):
    alone = [signal.SIGUSR1, signal.SIGQUIT, signal.SIGXCPU]
    to_all = [signal.SIGUSR2, signal.SIGALRM]
    last, log = signal.SIGURG, project.folder / "log"
    with recording(project, "train.py", *(number.name for number in (*alone, *to_all, last))) as process:
        for number in alone:
            process.send_signal(number)
        for number in to_all:
            os.killpg(process.pid, number)
        eventually(lambda: set(log.read_bytes()) == {*alone, *to_all})
        # Signals are passed on in order, so any that was to come twice comes before this one.
        process.send_signal(last)
        eventually(lambda: last in log.read_bytes())
        step(process)
        assert finish(process) == 0
    assert sorted(log.read_bytes()) == sorted([*alone, *to_all, last])
    project.reporting("diff", "a.trace", "a.trace").assert_identical()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_a_job_may_save_its_work_after_a_signal_has_ended_its_shell(project):
    with recording(project, "--", "sh", "-c", "python train.py SIGTERM; true") as process:
        process.terminate()
        eventually((project.folder / "log").read_bytes)
        step(process)
        assert finish(process) == 128 + signal.SIGTERM
    assert watched(project.folder / "a.trace") == 1


@pytest.mark.parametrize(
    "hold", ["BEGIN; SELECT * FROM blocks", pytest.param("BEGIN EXCLUSIVE; DELETE FROM run", marks=pytest.mark.slow)]
)
def test_a_reader_holds_nothing_up(project, hold):
    path = project.folder / "a.trace"
    with recording(project, "train.py") as process:
        step(process)
        eventually(lambda: watched(path) == 1)
        with closing(sqlite3.connect(path, isolation_level=None)) as reader:
            reader.executescript(hold)
            step(process)
            assert finish(process) == 0
            assert watched(path) == 2
    assert sorted(os.listdir(project.folder)) == ["a.trace", "log", "train.py"]
    assert watched(path) == 2


def test_no_lock_is_asked_for(project):
    """Every file of the trace is locked from outside, so any request would fail, as on NFS without its lock service."""
    with recording(project, "train.py") as process:
        (growing,) = project.folder.glob(".samebits-*/trace")
        with growing.open("r+b") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)
            step(process)
            assert finish(process) == 0
            project.reporting("diff", "a.trace", "a.trace").assert_identical()


@pytest.mark.slow
def test_a_job_outlives_the_folder_of_its_trace(project):
    project.write(WATCH + "import shutil, time\nshutil.rmtree('out')\ntime.sleep(0.5)\nprint('done')")
    (project.folder / "out").mkdir()
    finished = project.samebits("record", "-o", "out/a.trace", "train.py")
    assert (finished.code, finished.out) == (2, "done\n")
    assert "cannot be written" in finished.err


def test_a_child_that_can_write_nothing_makes_the_trace_incomplete(project):
    """The child has no descriptor to spare, so that it can make neither a row nor a file that says so."""
    project.write(
        WATCH + "import os, resource\nif not os.fork():\n"
        "    resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))\n    samebits.watch('y', 2)\n    os._exit(0)\n"
        "os.wait()\nprint('done')"
    )
    finished = project.samebits("record", "-o", "a.trace", "train.py")
    assert (finished.code, finished.out) == (2, "done\n")
    assert project.reporting("diff", "a.trace", "a.trace").verdict == "inconclusive"


@pytest.mark.slow
def test_what_a_job_leaves_in_the_background_goes_on(project):
    project.write(WATCH)
    os.mkfifo(project.folder / "go")
    script = "python train.py; (read word <go; touch uploaded) >/dev/null 2>&1 &"
    assert project.call("sh", "-c", f"samebits record -o a.trace -- sh -c '{script}' <&-").code == 0
    with open(project.folder / "go", "r+b", buffering=0) as pipe:
        pipe.write(b"\n")
        eventually((project.folder / "uploaded").exists)


@pytest.mark.slow
def test_a_job_that_copies_its_folder_does_not_meet_the_growing_trace(project):
    project.write("import os\nprint(next(os.walk('.'))[1], [name for name in os.listdir(b'.') if name < b'a'])")
    assert project.samebits("record", "-o", "a.trace", "train.py").out == "[] []\n"


@pytest.mark.slow
def test_a_killed_record_leaves_what_it_had(project):
    with recording(project, "train.py") as process:
        process.send_signal(signal.SIGSTOP)
        for _ in range(3):
            step(process)
        os.killpg(process.pid, signal.SIGKILL)
    eventually(lambda: not list(project.folder.glob(".samebits-*")))
    assert watched(project.folder / "a.trace") == 3


def test_inherited_descriptors_reach_every_run(project):
    project.write(
        WATCH + "import os\nassert open(sys.argv[1]).read() == 'hello\\n' and os.read(7, 2) == b'a\\n'\n"
        "os.write(8, b'ran ')"
    )
    project.write("a\nb\n", "lines")
    script = "for how in 'record -o a' check; do samebits $how train.py <(echo hello) 7<lines 8>&2 || exit; done"
    finished = project.call("bash", "-c", script)
    assert finished.code == 0, finished.out
    assert finished.err.startswith("ran " * 3)
    os.mkfifo(project.folder / "pipe")
    assert "pipe is a named pipe" in project.check("train.py", "--data=pipe").report["reason"]


def test_a_target_that_cannot_start_leaves_the_earlier_trace(project):
    project.write(WATCH)
    project.samebits("record", "-o", "a.trace", "train.py")
    earlier = (project.folder / "a.trace").read_bytes()
    for text, mode, message in [
        ("#!/bin/sh\n", 0o644, "not executable"),
        ("#!/no/such/python\n", 0o755, "the interpreter that it names does not exist"),
        ("#!/usr/bin/env no-such-python\n", 0o755, "a.trace is as it was"),
        ("#!/bin/sh\npython missing.py\n", 0o755, "a.trace is as it was"),
    ]:
        project.write(text, "job")
        (project.folder / "job").chmod(mode)
        finished = project.samebits("record", "-o", "a.trace", "--", "./job")
        assert finished.code in (2, 127)
        assert message in finished.err
        assert (project.folder / "a.trace").read_bytes() == earlier
    assert sorted(os.listdir(project.folder)) == ["a.trace", "job", "train.py"]
    project.write("raise SystemExit(3)")
    assert project.samebits("record", "-o", "a.trace", "train.py").code == 3
    assert project.reporting("diff", "a.trace", "a.trace").verdict == "inconclusive"


def test_a_forgotten_file_name_does_not_cost_the_script(project):
    project.write(WATCH)
    project.write("rate: 1", "config.yaml")
    finished = project.samebits("check", "--json", "train.py", "config.yaml")
    assert (finished.code, finished.err) == (
        2,
        "samebits: will not overwrite train.py, which is not a samebits report\n",
    )
    assert (project.folder / "train.py").read_text() == WATCH


def test_a_report_replaces_only_a_report_or_an_empty_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path, link = tmp_path / "r.json", tmp_path / "link"
    link.symlink_to(path)
    for words in (["r.json"], ["--out=./r.json"], ["python a.py >r.json"], [str(link)]):
        with pytest.raises(UsageError, match="other arguments"):
            check_reports(path, inputs=words)
    with pytest.raises(UsageError, match="two reports"):
        check_reports(path, link)
    for text in ('{"format": 1}', "<!doctype html><title>results</title>", "{", "\n"):
        path.write_text(text)
        for action in (lambda: check_reports(link), lambda: write_whole(path, "new")):
            with pytest.raises(UsageError, match="not a samebits report"):
                action()
        assert path.read_text() == text
    report = json.dumps({"format": 1, "verdict": "identical", "warnings": []})
    for text in ("", report, "<!doctype html>\n<title>samebits: diverged</title>"):
        path.write_text(text)
        check_reports(path, type(path)(os.devnull), inputs=["train.py", os.devnull])
        write_whole(path, "new")
        assert path.read_text() == "new"
