"""`samebits_pin` as a user meets it, in a pytest of its own."""

import re
import shutil

import pytest
from command_line import DATA


def pins_in(project):
    return {path.relative_to(project.folder).as_posix(): path.read_bytes() for path in project.folder.rglob("*.pin")}


def test_a_stored_pin_holds_with_other_threads_and_kernels_and_fails_with_another_eps(project):
    for name, eps in [("same", "1e-5"), ("changed", "2e-5")]:
        shutil.copytree(DATA / "pins-1/__pins__/test_train", project.folder / f"__pins__/test_{name}")
        project.write((DATA / "pins-1/test_train.py").read_text().replace("1e-5", eps), f"test_{name}.py")
    project.environment |= {"ATEN_CPU_CAPABILITY": "default", "OMP_NUM_THREADS": "3", "MKL_DYNAMIC": "FALSE"}
    out = project.call("pytest", "-rA").out
    assert "PASSED test_same.py::test_training" in out
    assert "FAILED test_changed.py::test_training" in out
    assert re.search(r"the weights first differ after step 0, in \d\.(weight|bias)", out)


def test_a_pin_is_missing_then_written_then_held_to(project):
    project.write(
        """
        import os, random, sys

        def test_it(samebits_pin, tmp_path):
            os.chdir(tmp_path)
            assert samebits_pin(lambda a, *, fn: (a + fn, random.random()), 1, fn=int(os.environ["N"]))[0] > 1
            samebits_pin(lambda: "second")
            assert not {"torch", "tensorflow", "jax"} & set(sys.modules)

        def test_raises(samebits_pin):
            samebits_pin(lambda: 1 / 0)
        """,
        "test_it.py",
    )
    project.environment["N"] = "1"
    missing = project.call("pytest")
    assert "no pin at __pins__/test_it/test_it.pin. Write it with `pytest --samebits-update`" in missing.out
    assert (missing.code, pins_in(project)) == (1, {})

    updated = project.call("pytest", "--samebits-update").out
    assert "wrote __pins__/test_it/test_it.2.pin\nwrote __pins__/test_it/test_it.pin\n2 written, 0 unchanged" in updated
    assert "1 failed, 1 passed" in updated
    assert len(written := pins_in(project)) == 2

    project.environment["N"] = "2"
    assert "changed at the end: result[0] from 2 to 3" in project.call("pytest").out
    assert pins_in(project) == written


@pytest.mark.slow
def test_an_update_says_what_it_changed_and_leaves_the_rest(project):
    tests = "import os, pytest\n@pytest.mark.parametrize('name', 'abcd')\ndef test(samebits_pin, name):\n"
    project.write(tests + "    samebits_pin(lambda: int(os.environ.get(f'PIN_{name}', 1)))", "test_it.py")
    assert project.call("pytest", "--samebits-update").code == 0
    _, crlf, conflict, newer = sorted(project.folder.rglob("*.pin"))
    crlf.write_bytes(crlf.read_bytes().replace(b"\n", b"\r\n"))
    conflict.write_text("<<<<<<< HEAD\n")
    newer.write_text("format 2\n")
    kept = crlf.read_bytes(), newer.read_bytes()
    out = project.call("pytest").out
    assert "has a merge conflict at line 1. Restore it, or write it again" in out
    assert "2 failed, 2 passed" in out

    project.environment["PIN_a"] = "5"
    out = project.call("pytest", "--samebits-update", "--junitxml=out.xml", "--", "test_it.py").out
    assert re.search(r"rewrote \S+-a-\S+\n  changed at the end: result from 1 to 5\n", out)
    assert re.search(r"rewrote \S+-c-\S+\n  it has a merge conflict at line 1\n2 written, 1 unchanged", out)
    assert "from a newer samebits" in out
    assert (crlf.read_bytes(), newer.read_bytes()) == kept
    assert 'tests="4"' in (project.folder / "out.xml").read_text()


@pytest.mark.slow
def test_every_test_has_a_pin_of_its_own_also_under_xdist(project):
    tests = """
        import pytest, samebits

        IDS = ["a", "A", "a/b", "a:b", "../..", "é", "a b", "*?<>|", "x" * 300 + "1", "x" * 300 + "2", "", "a.2"]

        @pytest.mark.xdist_group("one")
        @pytest.mark.parametrize("name", IDS, ids=IDS)
        def test_ids(samebits_pin, name):
            samebits_pin(lambda: [__name__, name])

        class TestA:
            def test_it(self, samebits_pin):
                samebits_pin(lambda: [__name__, type(self).__name__])

        class TestB(TestA):
            class TestA(TestA):
                pass

        @pytest.mark.deterministic
        def test_it(samebits_pin):
            samebits.watch("result", samebits_pin(lambda: __name__))
    """
    (project.folder / "dé jà").mkdir()
    for name in ("test_one.py", "test_two.py", "dé jà/test_three.py"):
        project.write(tests, name)
    out = project.call("pytest", "--samebits-update", "-n2", "--dist=loadgroup").out
    assert "48 written, 0 unchanged" in out
    assert "48 passed" in out
    assert "warning:" not in out
    paths = list(pins_in(project))
    assert len(set(map(str.lower, paths))) == 48
    assert all(re.fullmatch(r"(dé jà/)?__pins__/test_\w+/[\w-]{1,72}\.pin", path, re.ASCII) for path in paths)
    assert "48 passed" in project.call("pytest").out
    assert "48 passed" in project.call("pytest", "-n2").out
    assert "16 passed" in project.call("bash", "-c", "cd dé* && pytest").out


@pytest.mark.slow
def test_an_update_warns_of_a_pin_that_would_not_hold_elsewhere(project):
    from samebits.launch import other_cpu

    project.write(
        """
        import os, numpy as np, torch

        seen = []

        def test_portable(samebits_pin):
            seen.append(1)
            samebits_pin(lambda: torch.nn.Linear(64, 64)(torch.from_numpy(np.random.rand(64, 64)).float()))

        def test_earlier_test(samebits_pin):
            samebits_pin(lambda: len(seen))

        def test_entropy(samebits_pin):
            samebits_pin(os.urandom, 16)

        def test_hash_order(samebits_pin):
            samebits_pin(lambda: "".join(set("abcdefghijklmnopqrstuvwxyz")))

        def test_model_from_outside(samebits_pin):
            torch.manual_seed(0)
            samebits_pin(torch.nn.Linear(60, 60), torch.ones(60))

        def test_numpy_product(samebits_pin):
            samebits_pin(lambda: torch.from_numpy(np.random.rand(64, 64) @ np.random.rand(64, 64)))
        """,
        "test_it.py",
    )
    out = project.call("pytest", "--samebits-update").out
    expected = ["earlier_test", "entropy", "hash_order"]
    expected += ["model_from_outside", "numpy_product"] if other_cpu.can_be_imitated() else []
    assert re.findall(r"test_(\w+).pin\n  warning: it did not hold", out) == expected
    warned = [path for path, text in pins_in(project).items() if b"\nwarning it did not hold" in text]
    assert len(warned) == len(expected)
    assert "warning: it did not hold" in project.call("pytest", "-k", "entropy").out


@pytest.mark.slow
def test_the_plugin_loads_next_to_nothing_when_it_is_not_used(project):
    project.write(
        """
        import sys

        def test_it():
            assert not {"numpy", "torch", "tensorflow", "jax", "samebits.testing._pins"} & set(sys.modules)
        """,
        "test_it.py",
    )
    assert project.call("pytest").code == 0


@pytest.mark.slow
def test_the_manuals_example_gives_the_pin_and_the_failure_that_it_shows(project):
    page = (DATA.parents[1] / "docs/pins.md").read_text()
    code, _, failure, pin = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    project.write(code, "test_train.py")
    assert project.call("pytest", "--samebits-update").code == 0
    (written,) = pins_in(project).values()
    assert re.sub("made-with.*", "", written.decode()) == re.sub("made-with.*", "", pin)
    project.write(code.replace("1e-5", "0.00002"), "test_train.py")
    assert failure.partition("...\n")[2] in project.call("pytest").out
