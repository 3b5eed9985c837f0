"""Each Python process of a run is reached once, however it is started and whatever its modules are called."""

import os
import shutil
import sys
import sysconfig
import venv
from contextlib import closing
from pathlib import Path

import pytest

import samebits
from samebits.kernels import _native
from samebits.recording.sources import _fresh_memory
from samebits.trace.reader import Trace

SOURCE = Path(samebits.__file__).parent
PATH_FILE = SOURCE / "startup/samebits.pth"
DRAW = "import random, samebits, sys\nsamebits.watch('x', x := random.random())\nprint(x, sys.path, sys.argv)"
FIRST_DRAW = "0.8444218515250481"


def make_environment(project, has_path_file=True):
    """An environment that finds samebits at once, and what samebits needs only through a later .pth file."""
    folder = project.folder / "environment"
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    # An editable install keeps the compiled modules apart from the source.
    shutil.copytree(SOURCE, packages / "samebits", ignore=shutil.ignore_patterns("*.so"))
    for module in _native, _fresh_memory:
        shutil.copy(module.__file__, packages.joinpath(*module.__name__.split(".")).parent)
    (packages / "z.pth").write_text("\n".join(path for path in sys.path if path.endswith("-packages")))
    (packages / "sitecustomize.py").write_text("print('theirs')")
    if has_path_file:
        shutil.copy(PATH_FILE, packages)
    project.environment["PATH"] = f"{folder / 'bin'}{os.pathsep}{project.environment['PATH']}"


def test_the_path_file_is_installed():
    assert Path(sysconfig.get_path("purelib"), PATH_FILE.name).read_text() == PATH_FILE.read_text()


def test_a_process_is_reached_without_our_pythonpath_and_sees_what_it_would_without_us(project):
    make_environment(project)
    project.write(DRAW)
    script = "python train.py; PYTHONPATH=. python train.py; python -I train.py; env -u PYTHONPATH python -E -m train"
    plain = project.call("sh", "-c", script)
    seeded = project.samebits("record", "--fix", "-o", "a.trace", "--", "sh", "-c", script)
    assert seeded.out.split("\n")[::2] == ["theirs"] * 4 + [""]
    for ours, theirs in zip(seeded.out.splitlines()[1::2], plain.out.splitlines()[1::2], strict=True):
        assert ours.split(" ", 1) == [FIRST_DRAW, theirs.split(" ", 1)[1]]
    assert seeded.err.count("ignores PYTHONHASHSEED") == 2
    with closing(Trace(str(project.folder / "a.trace"))) as trace:
        assert len(trace.processes()) == 4


def test_without_a_plan_the_path_file_does_nothing(project):
    make_environment(project)
    code = "import sys; print([name for name in (*sys.modules, *sys.path) if 'samebits.' in name or 'startup' in name])"
    assert project.call("python", "-c", code).out == "theirs\n[]\n"


@pytest.mark.slow
def test_an_environment_without_the_path_file_is_reached_through_pythonpath(project):
    make_environment(project, has_path_file=False)
    project.write(DRAW)
    assert project.samebits("run", "--", "python", "train.py").out.startswith(f"theirs\n{FIRST_DRAW}")
    assert "started with -I" in project.call("python", "-m", "samebits", "run", "--", "python", "-I", "train.py").err


@pytest.mark.slow
def test_two_installations_boot_once(project):
    make_environment(project)
    project.write(DRAW)
    shutil.copytree(SOURCE / "startup/site", project.folder / "other")
    project.environment["PYTHONPATH"] = str(project.folder / "other")
    assert project.samebits("record", "-o", "a.trace", "--", "python", "train.py").code == 0
    with closing(Trace(str(project.folder / "a.trace"))) as trace:
        assert len(trace.processes()) == 1


@pytest.mark.slow
def test_a_process_that_cannot_be_reached_is_named(project):
    project.write("import os, sys\nos.system(f'{sys.executable} -S -c pass')")
    project.write("#!/bin/sh\nenv -i `command -v python` -c pass", "launch.sh")
    for words, message in [
        (["run", "train.py"], "a Python process that is started with -S"),
        (["run", "--", "sh", "launch.sh"], "a Python process that is started by env -i"),
        (["record", "-o", "a.trace", "--", "sh", "-c", "env -i `echo true`"], "any Python process of the target"),
    ]:
        assert project.samebits(*words).err == f"samebits: cannot reach {message}, which therefore runs as it is\n"


OWN_MODULES = """
import os, sys
for name in sys.argv[1:]:
    print(name, hasattr(__import__(name), "MINE"))
if not os.fork():
    os._exit(0)
os.system("true")
import samebits
samebits.watch("x", 1)
print(os.wait()[1], os.listdir("listed"), sys.modules["json"].MINE)
"""


@pytest.mark.parametrize("where", [pytest.param("beside the script", marks=pytest.mark.slow), "on PYTHONPATH"])
def test_the_users_modules_may_have_any_names(project, where):
    """Each standard module is shadowed, but for those that Python itself needs to start this script."""
    needed = project.call("python", "-c", "import runpy, sys; print(*sys.modules)").out.split()
    names = sorted({*sys.stdlib_module_names, "xxhash", "typer", "rich", "joblib"} - {*needed, "distutils"})
    if sys.version_info >= (3, 15):
        # An extension that is built into Python imports a part of the standard asyncio.
        names = [name for name in names if name != "_asyncio"]
    folder = project.folder / "own"
    folder.mkdir()
    for name in names:
        (folder / f"{name}.py").write_text("MINE = True\n_shutdown = _after_fork = int")
    (project.folder / "listed").mkdir()
    script = "own/train.py" if where == "beside the script" else "train.py"
    project.write(OWN_MODULES, script)
    if where == "on PYTHONPATH":
        project.environment["PYTHONPATH"] = str(folder)
    plain = project.call("python", script, *names)
    assert (plain.code, plain.err) == (0, "")
    assert {"json True", "random True", "signal True", "sqlite3 True"} < set(plain.out.splitlines())
    for command in (["run"], ["record", "-o", "a.trace"]):
        assert project.samebits(*command, script, *names) == plain
    project.check("--fix", script, *names).assert_identical()


@pytest.mark.slow
def test_a_spawned_child_gets_the_users_module_too(project):
    (project.folder / "own").mkdir()
    project.write("MINE = 'mine'", "own/json.py")
    project.write(
        """
        import json, multiprocessing, random
        print(json.MINE, random.random(), flush=True)
        if __name__ == "__main__":
            multiprocessing.get_context("spawn").Process().start()
        """,
        "own/train.py",
    )
    first, second = (project.samebits("run", "own/train.py") for _ in range(2))
    assert first == second
    assert first.out.split()[:3] == ["mine", FIRST_DRAW, "mine"]
