"""A typer that misreads flags must never let a command pass without having run."""

import sys

import pytest

from samebits import cli
from samebits.base.errors import UsageError


def test_an_absent_flag_that_arrives_as_text_is_an_error():
    with pytest.raises(UsageError, match="Upgrade typer"):
        cli._show_version("False")


@pytest.mark.slow
def test_check_does_not_pass_under_a_real_pair_that_misreads_them(project):
    pair = "typer==0.12.5", "click==8.3.0"
    assert project.call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "old", *pair).code == 0
    project.environment["PYTHONPATH"] = "old"
    project.write("import random; print(random.random())")
    finished = project.samebits("check", "train.py")
    assert (finished.code, finished.out) == (2, "") and "typer 0.12.5 misreads flags" in finished.err
