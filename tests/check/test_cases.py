"""The PyTorch and NumPy scripts of tests/data/cases."""

import pytest
from command_line import DATA, cases

FRAMEWORKS = "numpy", "torch"
# The origin found is where the cause acts, which for this one is not the line that a person would edit.
ORIGINS = {"torch_thread_count.py": 20}


def arguments(case):
    races = {"racy-kernel", "duplicate-indices"} & {*case["causes"]}
    # More threads than cores keep a race alive on a busy machine.
    options = ["--vary", case["vary"]] if case["vary"] else ["--threads", 4, "--runs", 5] if races else []
    return *options, DATA / "cases" / case["script"]


@pytest.mark.parametrize("case", cases(FRAMEWORKS, "clean|numpy|index|after_model"))
def test_verdict_cause_and_line(project, case):
    finished = project.check(*arguments(case))
    if not case["causes"]:
        return finished.assert_identical()
    assert finished.blame == (case["causes"][0], ORIGINS.get(case["script"], case["cause_line"])), finished.out
    assert finished.divergence["line"] in case["lines"]
    assert finished.report["varied"] == ([case["vary"]] if case["vary"] else [])
    assert ("not a rerun difference" in finished.out) == bool(case["vary"])
    return None


@pytest.mark.parametrize("case", cases(FRAMEWORKS, "numpy|index_backward|forked", fixable=True))
def test_cured(project, case):
    vary = ["--vary", case["vary"]] if case["vary"] else []
    project.check("--fix", *vary, DATA / "cases" / case["script"]).assert_identical()


@pytest.mark.slow
def test_unwritten_weights_are_not_cured_by_being_nan(project):
    finished = project.check("--fix", DATA / "cases/torch_uninitialized_bias.py")
    assert "torch_uninitialized_bias.py:11 was never written" in finished.report["reason"]
