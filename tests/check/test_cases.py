"""The PyTorch and NumPy scripts of tests/data/cases."""

import pytest
from command_line import DATA, cases

FRAMEWORKS = "numpy", "torch"
# The origin found is where the cause acts, which for this one is not the line that a person would edit.
ORIGINS = {"torch_thread_count.py": 20}


def arguments(case):
    options = ["--vary", case["vary"]] if case["vary"] else []
    return *options, DATA / "cases" / case["script"]


@pytest.mark.parametrize("case", cases(FRAMEWORKS, "clean_(numpy|torch|pickled)|^numpy|index_|after_model"))
def test_verdict_cause_and_line(project, case):
    finished = project.check(*arguments(case))
    if not case["causes"]:
        return finished.assert_identical()
    assert finished.blame[0] in case["causes"], finished.out
    assert finished.blame[1] == ORIGINS.get(case["script"], case["cause_line"]), finished.out
    assert finished.divergence["line"] in case["lines"]
    assert finished.report["varied"] == ([case["vary"]] if case["vary"] else [])
    assert ("not a rerun difference" in finished.out) == bool(case["vary"])
    return None


@pytest.mark.parametrize("case", cases(FRAMEWORKS, "^numpy|index_backward", fixable=True))
def test_cured(project, case):
    project.check("--fix", *arguments(case)).assert_identical()


@pytest.mark.slow
def test_unwritten_weights_are_not_cured_by_being_nan(project):
    finished = project.check("--fix", DATA / "cases/torch_uninitialized_bias.py")
    assert "torch_uninitialized_bias.py:11 was never written" in finished.report["reason"]
