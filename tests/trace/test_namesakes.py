"""A shell's processes share a name, and may begin in any order."""

import pytest

SCRIPT = "import os, samebits, sys\nsamebits.watch('x', [sys.argv[1], os.environ.get('FOLD'), os.environ.get('BUG')])"
FIRST, SECOND, THIRD = "python train.py a", "FOLD=1 python train.py b", "FOLD=2 python train.py b"


def test_check_matches_them_by_their_arguments_and_environment(project):
    project.write(SCRIPT)
    script = f"if rmdir ran; then {THIRD}; sleep 0.3; {SECOND}; {FIRST}; else mkdir ran; {FIRST}; {SECOND}; {THIRD}; fi"
    project.check("--", "sh", "-c", script).assert_identical()


@pytest.mark.slow
def test_diff_matches_them_by_their_arguments_where_the_environments_differ(project):
    project.write(SCRIPT)
    for name, script in [("a", f"{FIRST}; {SECOND}"), ("b", f"{SECOND}; {FIRST}"), ("c", f"BUG=1 {SECOND}; {FIRST}")]:
        project.environment["SESSION"] = name
        project.samebits("record", "-o", name, "--", "sh", "-c", script)
    project.reporting("diff", "a", "b").assert_identical()
    finished = project.reporting("diff", "a", "c")
    assert (finished.verdict, finished.report["ops_compared"]) == ("diverged", 1)
