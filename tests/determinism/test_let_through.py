"""A run that only warns ends with one list of what was not portable, and the command line can ask for that."""

import re

import pytest

from samebits.base import let_through

TITLE = "samebits: these ops were not portable"
# An extension's op is one that no release will cover.
LOADER = """
    import sys, torch

    @torch.library.custom_op("mine::in_worker", mutates_args=())
    def in_worker(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    @torch.library.custom_op("mine::in_main", mutates_args=())
    def in_main(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    def collate(items):
        return in_worker(torch.randn(len(items)))  # here

    if __name__ == "__main__":
        options = {"collate_fn": collate, "num_workers": 2, "multiprocessing_context": sys.argv[1]}
        for x in torch.utils.data.DataLoader(range(4), **options):
            print(in_main(x).item())
"""


def test_the_list_has_each_op_once_with_its_lines_in_order():
    texts = ["b at x.py:10", "a at an unknown line", "b at x.py:9", "b at x.py:10", "b at look at this.py:2"]
    assert let_through.summary(texts).splitlines()[1:] == [
        "  a: an unknown line",
        "  b: look at this.py:2, x.py:9, x.py:10",
        "To let just these through, pass allow=['a', 'b'] or --allow a --allow b",
    ]


def test_children_of_every_kind_report_to_one_list_and_leave_no_file(project):
    project.write("""
        import os, subprocess, sys, samebits
        from samebits.base import let_through
        samebits.enable_determinism(portable=True, on_nondeterministic="warn")
        let_through.note(sys.argv[1], "train.py:1")
        if sys.argv[1] == "parent":
            subprocess.run([sys.executable, __file__, "child"])
            if not os.fork():
                sys.exit(let_through.note("forked", "train.py:2"))
            os.wait()
            raise ValueError
    """)
    (temporary := project.folder / "temporary").mkdir()
    project.environment["TMPDIR"] = str(temporary)
    finished = project.call("python", "train.py", "parent")
    assert finished.err.count(TITLE) == 1
    assert finished.err.splitlines()[-4:-1] == ["  child: train.py:1", "  forked: train.py:2", "  parent: train.py:1"]
    assert not list(temporary.iterdir())


def test_the_flags_outlast_the_scripts_own_settings(project):
    project.write("""
        import samebits
        from samebits.base import settings
        print(settings.current.on_nondeterministic, *sorted(settings.current.allow))
        samebits.enable_determinism(1, allow=["own"])
        print(settings.current.on_nondeterministic, *sorted(settings.current.allow))
    """)
    flags = "--on-nondeterministic", "warn", "--allow", "F.a_b", "--allow=c"
    finished = project.samebits("run", "--portable", *flags, "train.py")
    assert (finished.out, finished.err) == ("warn ab c\nwarn ab c own\n", "")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("check --allow fft", "--allow needs --fix or --portable"),
        ("record -o t --on-nondeterministic warn", "--on-nondeterministic needs --fix or --portable"),
        ("run --on-nondeterministic ignore", "'ignore' is not one of 'error', 'warn'"),
    ],
)
def test_a_misplaced_flag_is_bad_usage(project, words, complaint):
    project.write("print('ran')")
    finished = project.samebits(*words.split(), "train.py")
    assert (finished.code, finished.out) == (2, "") and complaint in finished.err


@pytest.mark.slow
@pytest.mark.parametrize(("command", "start"), [("run", "spawn"), ("record -o t", "fork")])
def test_one_run_tells_what_to_allow(project, command, start):
    line = project.write(LOADER)

    def run(*flags):
        return project.samebits(*command.split(), "--portable", *flags, "train.py", start)

    refused = run()
    assert refused.code == 1 and "in_worker" in refused.err and "--on-nondeterministic warn" in refused.err
    warned = run("--on-nondeterministic", "warn")
    assert warned.code == 0 and warned.err.count(TITLE) == 1
    assert re.search(rf"\n  in_main: \S*train.py:{line + 5}\n  in_worker: \S*train.py:{line}\n", warned.err)
    allowed = run(*warned.err.rpartition("] or ")[2].split())
    assert (allowed.code, allowed.out, allowed.err) == (0, warned.out, "")


@pytest.mark.slow
def test_a_check_that_warns_names_the_ops_and_takes_the_list_for_no_result(project):
    project.write(LOADER)
    finished = project.check("--portable", "--on-nondeterministic", "warn", "train.py", "fork")
    finished.assert_identical()
    assert "in_main at" in finished.out and "in_worker at" in finished.out and "samebits-" not in finished.out
