"""What the commands run, what the target sees, and what happens when it fails."""

import os
import signal
import subprocess
import sys
import time

import pytest
from command_line import SAMEBITS

WATCH = "import samebits, sys\nsamebits.watch('x', 1)\n"
MIRROR = """
    import os, pickle, random, sys, time
    class Timed:
        clock = time.time
    Timed().clock()
    assert pickle.loads(pickle.dumps(os.listdir)) is os.listdir and os.scandir in os.supports_fd
    print(sys.argv, __name__, __file__, __spec__ and __spec__.name, sys.path, sys.flags[:11], os.getcwd(), input())
    print(getattr(sys.modules.get("sitecustomize"), "MARK", None))
    sys.exit(7)
"""


@pytest.mark.parametrize("target", [["train.py"], ["-m", "train"], ["--", "python", "train.py"]])
def test_the_target_sees_what_it_would_under_python(project, target):
    project.write(MIRROR)
    (project.folder / "site").mkdir()
    project.write("MARK = 'theirs'", "site/sitecustomize.py")
    project.environment["PYTHONPATH"] = str(project.folder / "site")
    words = ["--seed", "a b", "--", "-m"]
    plain = project.call("python", *(target[2:] or target), *words, stdin="typed\n")
    assert plain.code == 7
    assert "theirs" in plain.out
    for command in (["run"], ["record", "-o", "a.trace"], ["record", "--fix", "--seed", 3, "-o", "a.trace"]):
        assert project.samebits(*command, *target, *words, stdin="typed\n") == plain


def test_piped_input_reaches_every_run(project):
    project.write(WATCH + "text = sys.stdin.read()\nassert len(text) == 300_000\nsamebits.watch('text', text)")
    project.check("--runs", 3, "train.py", stdin="abc" * 100_000).assert_identical()


def test_an_input_that_never_comes_holds_nothing_up(project):
    project.write(WATCH)
    with subprocess.Popen([*SAMEBITS, "check", "train.py"], cwd=project.folder, stdin=subprocess.PIPE) as process:
        assert process.wait(120) == 0


@pytest.mark.parametrize(("start", "encoding"), [("\ufeff", "utf-8"), ("# coding: latin-1\n", "latin-1")])
def test_scripts_as_people_save_them(project, start, encoding):
    path = project.folder / "mes données" / "entraîne é.py"
    path.parent.mkdir()
    path.write_bytes(
        f"{start}import numpy as np\nw = np.random.rand(2)  # été\n".replace("\n", "\r\n").encode(encoding)
    )
    finished = project.check(path)
    assert finished.divergence["file"] == "mes données/entraîne é.py"
    assert finished.blame == ("unseeded-rng", 2 + start.count("\n"))
    assert "# été" in finished.out


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("import sys\nprint('nothing', file=sys.stderr)", "nothing was observed"),
        ("def broken(:", "failed in run 1, with exit code 1"),
        (WATCH + "raise ValueError('its own error')", "failed in run 1, with exit code 1"),
        (WATCH + "import os\nos.kill(os.getpid(), 9)", "signal 9"),
        ("import ctypes\nprint('ok', flush=True)\nctypes.CDLL(None)._exit(0)", "cut short"),
        (WATCH + "import ctypes\nctypes.CDLL(None)._exit(0)", "cut short"),
        (WATCH + "import os\nos.wait() if os.fork() else (samebits.watch('y', 2), os.abort())", "cut short"),
        ("import numpy as np\nw = np.full(3, np.nan)", "no finite number"),
        ("import numpy as np, samebits\nsamebits.watch('log', {'loss': np.float32('nan')})", "no finite number"),
        ("import numpy as np\nnp.save('w', np.full(3, np.inf))", "no finite number"),
        # As on a full disk, the trace cannot grow.
        (WATCH + "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (150,) * 2)\n"
         "samebits.watch('y', 2)", "could not be written"),
    ],
)  # fmt: skip
def test_doubt_is_never_identical(project, script, reason):
    project.write(script)
    finished = project.check()
    assert finished.verdict == "inconclusive"
    assert reason in finished.report["reason"]
    assert ("ValueError: its own error" in finished.out) == ("ValueError" in script)
    assert "samebits/" not in finished.out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("check missing.py", "cannot run missing.py: no such file"),
        ("run missing.py", "cannot run missing.py: no such file"),
        ("run -m missing", "no such module"),
        ("record -o a.trace -- missing-command", "no such command"),
        ("check", "nothing to run"),
        ("check --seed 1 train.py", "--seed needs --fix"),
        ("check --runs 1 train.py", "--runs"),
        ("check --vary weather train.py", "not 'weather'"),
        ("check --json nowhere/r.json train.py", "no such folder"),
        ("check --html train.py train.py", "will not overwrite train.py"),
        ("record -o train.py train.py", "will not overwrite train.py"),
        ("check --nonsense train.py", "--nonsense"),
    ],
)
def test_bad_usage(project, words, message):
    project.write(WATCH)
    finished = project.samebits(*words.split())
    assert (finished.code, finished.out) == (2, "")
    assert message in finished.err
    assert "Traceback" not in finished.err
    assert (project.folder / "train.py").read_text() == WATCH


LINGERING = """
    import os, samebits, subprocess, time
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    samebits.watch("x", 1)
    with open("pids.part", "w") as file:
        file.write(f"{os.getpid()} {child.pid}")
    os.rename("pids.part", "pids")
    time.sleep(600)
"""


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("command", [["check"], ["record", "-o", "a.trace"]])
def test_an_interrupted_command_leaves_nothing_behind(project, command, how):
    project.write(LINGERING)
    (project.folder / "tmp").mkdir()
    environment = project.environment | {"TMPDIR": str(project.folder / "tmp")}
    with subprocess.Popen(
        [*SAMEBITS, *command, "train.py"],
        cwd=project.folder,
        env=environment,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        eventually((project.folder / "pids").exists)
        process.send_signal(how)
        assert b"identical" not in process.communicate(timeout=120)[0]
    assert process.returncode not in (0, 1)
    eventually(lambda: not any(map(is_running, (project.folder / "pids").read_text().split())))
    eventually(lambda: not os.listdir(project.folder / "tmp"))
    if command[0] == "record":
        finished = project.reporting("diff", "a.trace", "a.trace")
        assert (finished.verdict, finished.report["ops_compared"]) == ("inconclusive", 1)


def test_the_second_run_is_stopped_at_the_first_difference(project):
    project.write("""
        import os, samebits, time
        second = os.path.exists("ran")
        os.makedirs("ran", exist_ok=True)
        while samebits.watch("second", second) or second:
            time.sleep(0.01)
    """)
    assert project.check().divergence["op"] == "watch(second)"


def test_record_lets_an_interrupted_script_save_its_work(project):
    project.write("""
        import pathlib, time
        try:
            pathlib.Path("began").touch()
            time.sleep(600)
        except KeyboardInterrupt:
            time.sleep(5)
            pathlib.Path("saved").touch()
    """)
    with subprocess.Popen(
        [*SAMEBITS, "record", "-o", "a.trace", "train.py"],
        cwd=project.folder,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        eventually((project.folder / "began").exists)
        os.killpg(process.pid, signal.SIGINT)
    assert (project.folder / "saved").exists()


def test_a_file_on_standard_input_is_read_only_as_far_as_the_script_reads(project):
    project.write(WATCH + "import os\nassert os.read(0, 2) == b'a\\n'")
    project.write("a\nb\n", "lines")
    assert project.call("sh", "-c", "{ samebits check train.py >/dev/null && cat; } < lines").out == "b\n"


def test_children_that_failed_or_could_not_be_reached_are_named(project):
    project.write(
        WATCH
        + "import subprocess\nfor options in ([], ['-S']): subprocess.run([sys.executable, *options, '-c', '1/0'])"
    )
    finished = project.check()
    assert "main/python#0 failed" in finished.report["warnings"][0]
    assert "started with -S" in finished.out


def test_odd_calls_work_as_under_python(project):
    project.write("""
        import os, random, numpy as np
        random.seed(10**5000)
        np.save("a", np.zeros(2, [("x", np.longdouble)]))
        os._exit(status=3)
    """)
    finished = project.samebits("record", "-o", "a.trace", "train.py")
    assert (finished.code, finished.err) == (3, "")
