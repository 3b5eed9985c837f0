"""What a notebook does under `samebits run`."""

import sys

import pytest
from notebook_files import cell, write

slow = pytest.mark.slow


def test_magics_work_in_the_notebooks_own_folder_until_a_cell_fails(project):
    path = write(
        project.folder / "my notes" / "é.ipynb",
        cell("# Title", "markdown"),
        "import asyncio, beside, inspect\n%env WORD=hello\n!echo $WORD\nawait asyncio.sleep(0)\nbeside.VALUE",
        "_ + 1;",
        cell("print('skipped')", tags=["skip-execution"]),
        cell("{}['key']", tags=["raises-exception"]),
        "%%capture caught\n!echo captured\n\ndef divide(x):\n    return 1 / x",
        "print(caught.stdout + inspect.getsource(divide), end='')",
        "%%capture\n%%time\nx = 0\ndivide(x)",
        "print('too far')",
    )
    (path.parent / "beside.py").write_text("VALUE = 41")
    before = path.read_bytes()
    done = project.samebits("run", "my notes/é.ipynb")
    assert done.out == "env: WORD=hello\nhello\n41\nKeyError: 'key'\ncaptured\ndef divide(x):\n    return 1 / x\n"
    assert done.code == 1
    assert f'File "{path} cell 8", line 4, in <module>\n    divide(x)\n' in done.err
    assert f'File "{path} cell 6", line 5, in divide\n' in done.err
    assert done.err.endswith("division by zero\nsamebits: é.ipynb cell 8 failed, and no later cell was run\n")
    assert "IPython" not in done.err
    assert path.read_bytes() == before


@slow
@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        ("import sys; sys.exit(3)", 3, ""),
        ("exit()", 0, ""),
        ("%%time\nraise SystemExit('no data')", 1, "no data"),
        ("x = 1\ny = (", 1, 'cell 2", line 2'),
        ("x = 1\n  y = 2", 1, 'cell 2", line 2'),
        ("x = 1\nreturn x", 1, 'cell 2", line 2'),
        ("%nonsense", 1, "%nonsense` not found"),
        ("%run broken.py", 1, 'broken.py", line 1'),
        ("%run broken.ipynb", 1, 'broken.ipynb cell 2", line 1'),
        ("%%bash\nexit 4", 1, "exit status 4"),
        ("import warnings; warnings.warn('careful'); exit()", 0, "cell 2:1: UserWarning: careful"),
    ],
)
def test_a_notebook_ends_as_a_script_would(project, source, code, words):
    project.write("1 / 0", "broken.py")
    write(project.folder / "broken.ipynb", "1", "1 / 0")
    write(project.folder / "a.ipynb", "print('first')", source, "print('last')")
    done = project.samebits("run", "a.ipynb")
    assert done.code == code
    assert words in done.err
    assert done.out.startswith("first\n") and "last" not in done.out


@slow
def test_a_notebook_draws_what_the_same_script_draws(project):
    sources = "import random, numpy as np", "print(random.random(), np.random.rand(), np.random.default_rng().random())"
    write(project.folder / "a.ipynb", *sources)
    project.write("\n".join(sources))
    drawn = [project.samebits("run", "--seed", 5, name).out for name in ("a.ipynb", "train.py")]
    assert drawn[0] == drawn[1] != project.samebits("run", "a.ipynb").out


@slow
def test_an_alert_in_a_live_ipython_names_the_prompt(project):
    pytest.importorskip("IPython", "8.12", reason="older releases do not tell an input's prompt")
    script = """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell("import samebits, torch; samebits.enable_determinism(0, duplicates='error')", store_history=True)
        shell.run_cell("x = torch.zeros(3)\\nx[torch.tensor([1, 1])] = torch.ones(2)", store_history=True)
    """
    project.write(script)
    project.environment["IPYTHONDIR"] = str(project.folder / "ipython")
    assert "at cell In[2], line 2 writes index 1 twice" in project.call(sys.executable, "train.py").out
