"""Who turns portable mode on and off, and whom it reaches."""

import pickle

import pytest
from command_line import DATA

import samebits
from samebits.base import let_through, settings

IS_PORTABLE = "from samebits.base import settings; print(settings.current and settings.current.portable, flush=True)"


def test_blocks_nest_either_way_and_keep_the_mode_unless_told():
    unsaid = samebits.deterministic(duplicates="error")
    mode = unsaid(lambda: settings.current.portable)
    assert mode() is False
    with samebits.deterministic(portable=True):
        assert mode() is True
        with samebits.deterministic(portable=False):
            assert mode() is False
        with unsaid:
            assert (settings.current.portable, settings.current.duplicates) == (True, "error")
    assert mode() is False


def test_a_second_call_keeps_the_mode_and_disabling_ends_it():
    assert "portable mode for PyTorch, with version 1" in str(samebits.enable_determinism(0, portable=True))
    assert "portable" in str(samebits.enable_determinism(1))
    assert "portable" not in str(samebits.enable_determinism(portable=False))
    samebits.enable_determinism(portable=True)
    samebits.disable_determinism()
    assert "portable" not in str(samebits.enable_determinism())


@pytest.mark.parametrize("function", [samebits.enable_determinism, samebits.deterministic])
@pytest.mark.parametrize("value", ["false", 1])
def test_only_a_bool_will_do(function, value):
    with pytest.raises(TypeError, match=f"portable must be True or False, but it is {value!r}"):
        function(portable=value)
    assert not samebits.is_enabled()


def test_a_pickled_block_keeps_its_mode_and_a_released_one_keeps_that_in_force():
    released = pickle.loads((DATA / "release-1fa1b0d/pickles/block.pickle").read_bytes())
    with pickle.loads(pickle.dumps(samebits.deterministic(portable=True))), released:
        assert (settings.current.portable, settings.current.on_nondeterministic) == (True, "warn")


def test_the_record_says_what_may_be_let_through_and_then_what_was(monkeypatch):
    monkeypatch.setattr(let_through, "ops", [])
    record = samebits.enable_determinism(0, portable=True, allow=["fft"])
    assert "if it does not cover them: fft" in str(record)
    assert "Let through" not in str(record)
    for _ in range(2):
        let_through.note("fft", "train.py:3")
    assert str(record).endswith("Let through, and so not portable:\n  fft at train.py:3")
    assert str(pickle.loads(pickle.dumps(record))) == str(record)


def test_a_script_does_not_undo_the_command_line_by_accident(project):
    project.write(f"""
        import samebits
        {IS_PORTABLE}
        samebits.enable_determinism(3)
        {IS_PORTABLE}
        samebits.disable_determinism()
        with samebits.deterministic():
            {IS_PORTABLE}
        samebits.enable_determinism(portable=False)
        {IS_PORTABLE}
    """)
    assert project.samebits("run", "--portable", "train.py").out.split() == ["True", "True", "True", "False"]


@pytest.mark.parametrize(("seed", "outside"), [(0, "False"), (None, "None")])
def test_children_inherit_the_mode_with_or_without_a_seed(project, seed, outside):
    project.write(f"""
        import multiprocessing, subprocess, sys, samebits
        if __name__ == "__main__":
            samebits.enable_determinism({seed}, portable=True)
            child = multiprocessing.get_context("spawn").Process(target=exec, args=[{IS_PORTABLE!r}, {{}}])
            child.start()
            child.join()
            subprocess.run([sys.executable, "-c", {IS_PORTABLE!r}])
            with samebits.deterministic(portable=False):
                subprocess.run([sys.executable, "-c", {IS_PORTABLE!r}])
    """)
    finished = project.call("python", "train.py")
    assert finished.out.split() == ["True", "True", outside], finished.err
