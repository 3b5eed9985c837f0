"""`watch` and `ignore` in a run that is not traced."""


def test_an_untraced_run_never_loads_the_recorder(project):
    project.write("""
        import sys, samebits
        with samebits.ignore():
            samebits.watch("inside", 1)
        samebits.watch("outside", 2)
        print([name for name in ("samebits.trace.stream", "sqlite3", "numpy") if name in sys.modules])
    """)
    assert project.call("python", "train.py").out == "[]\n"
