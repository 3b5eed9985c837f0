"""Frameworks that are too old. Each stand-in has little but a version, so any attempt to hook its ops would crash."""

import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from command_line import quick_but

from samebits.frameworks import minimums
from samebits.frameworks.loader import FRAMEWORKS

OLD = {"torch": "2.8.0+cpu", "tensorflow": "2.7.4", "jax": "0.4.38"}
MESSAGES = {
    "torch": "samebits needs PyTorch 2.9 or later, but this is 2.8.0+cpu",
    "tensorflow": "samebits needs TensorFlow 2.8 or later, but this is 2.7.4",
    "jax": "samebits needs JAX 0.5 or later, but this is 0.4.38",
}
ENABLE = "import samebits; samebits.enable_determinism(0)\n"


@pytest.fixture
def project(project):
    """A project that has the old frameworks installed, and a library that imports them all."""
    packages = project.folder / "site-packages"
    packages.mkdir()
    for name, version in OLD.items():
        (packages / f"{name}.py").write_text(
            f"__version__ = {version!r}\nclass Tensor: pass\nsave = load = lambda: None\n"
        )
    (packages / "library.py").write_text(f"import {', '.join(OLD)}\n")
    project.environment["PYTHONPATH"] = os.fspath(packages)
    return project


def test_the_minimums_are_those_of_the_extras():
    extras = re.findall(r'^(\w+) = \["\1>=(.*)"\]$', (Path(__file__).parents[2] / "pyproject.toml").read_text(), re.M)
    assert dict(extras) == {each.name: each.minimum.version for each in FRAMEWORKS if each.minimum}


@pytest.mark.parametrize(
    ("version", "is_old"),
    [("2.8.1+cu128", True), ("1.13.1", True), ("2.9.0a0+git1", False), ("2.10.0", False), ("3.0", False), ("", False)],
)
def test_versions_are_compared_as_numbers(monkeypatch, version, is_old):
    monkeypatch.setattr(minimums, "found_too_old", {})
    monkeypatch.setitem(sys.modules, "engine", SimpleNamespace(__version__=version))
    assert bool(minimums.Minimum("engine", "Engine", "2.9").shortfall()) == is_old


@pytest.mark.parametrize("name", quick_but(OLD, "tensorflow", "jax"))
@pytest.mark.parametrize(
    "script",
    [
        "import {0}\n" + ENABLE,
        "from {0} import Tensor\n" + ENABLE,
        ENABLE + "import {0}",
        ENABLE + "import library\nfrom {0} import Tensor",
    ],
)
def test_a_script_that_imports_one_is_refused(project, name, script):
    finished = project.call("python", "-c", script.format(name))
    assert finished.code == 1 and finished.err.splitlines()[-1].startswith(f"RuntimeError: {MESSAGES[name]}")


@pytest.mark.parametrize("name", quick_but(OLD, "tensorflow", "jax"))
def test_an_op_refuses_its_arrays(project, name):
    script = f"import {name} as f, samebits; f.Tensor.__name__ = {'Array' if name == 'jax' else 'Tensor'!r}\n"
    finished = project.call("python", "-c", script + "samebits.ops.unsorted_segment_sum(f.Tensor(), [0], 1)")
    assert finished.err.splitlines()[-1].endswith(MESSAGES[name])


@pytest.mark.parametrize(
    "command",
    quick_but(
        ["run train.py", "check train.py", "check --fix train.py", "record -o a train.py", "compare train.py train.py"],
        "check --fix train.py",
        "record -o a train.py",
        "compare train.py train.py",
    ),
)
def test_each_command_fails_with_the_message(project, command):
    project.write("import torch\nprint(1)")
    finished = project.samebits(*command.split())
    assert finished.code != 0 and MESSAGES["torch"] in finished.out + finished.err
    assert "File " not in finished.out + finished.err


@pytest.mark.parametrize("script", ["import library", "try: import torch\nexcept BaseException: pass"])
def test_a_run_that_may_have_used_one_unseen_is_not_identical(project, script):
    project.write(f"{script}\nprint(1)")
    finished = project.check()
    assert finished.verdict == "inconclusive" and MESSAGES["torch"] in finished.report["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--fix"]])
def test_the_audit_passes_it_over_unless_it_is_named(project, flags):
    named = project.samebits("audit", *flags, "--framework", "torch", "--op", "index_add")
    assert named.code == 2 and MESSAGES["torch"] in " ".join(named.out.split())
    others = project.samebits("audit", *flags, "--op", "index_add")
    assert others.code == 0 and all(message in " ".join(others.out.split()) for message in MESSAGES.values())


def test_a_program_that_does_not_use_one_is_not_harmed(project):
    project.write("""
        import random, sys, samebits
        if sys.argv[1:]:
            import library
        record = samebits.enable_determinism(0)
        samebits.set_rng_state(samebits.get_rng_state())
        print(random.random(), record.unavailable, sep="\\n")
    """)
    alone, beside = project.samebits("run", "train.py"), project.samebits("run", "train.py", "library")
    assert (alone.code, alone.err, beside.code) == (0, "", 0), beside.err
    assert alone.out.splitlines()[0] == beside.out.splitlines()[0]
    assert all(message in beside.err and message in beside.out for message in MESSAGES.values())


@pytest.mark.slow
def test_a_library_that_calls_a_module_of_an_old_pytorch_is_refused(project):
    project.write("import torch\ntorch.__version__ = '2.8.0'\nmodel = torch.nn.ReLU()\n", "site-packages/models.py")
    (project.folder / "site-packages/torch.py").unlink()
    finished = project.call("python", "-c", f"import models\n{ENABLE}print('on')\nmodels.model(None)")
    assert finished.out == "on\n" and "RuntimeError: samebits needs PyTorch 2.9" in finished.err
