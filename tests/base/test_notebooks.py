import ast
import json

import pytest
from notebook_files import cell, write

from samebits.base import cells, notebooks
from samebits.base.errors import UsageError
from samebits.base.source_code import parsed
from samebits.base.user_line import source_of
from samebits.launch.target import Target


def assignments(path):
    """Each variable that the notebook's syntax tree assigns to, with its cell and line."""
    names = (node for node in ast.walk(parsed(str(path))) if isinstance(node, ast.Name))
    return {n.id: cells.cell_and_line(str(path), n.lineno) for n in names if isinstance(n.ctx, ast.Store)}


def test_the_syntax_tree_has_each_line_where_the_user_typed_it(tmp_path):
    path = write(
        tmp_path / "a.ipynb",
        cell("# Title", "markdown"),
        {**cell(""), "source": "\n\n!pip install a \\\n  b\na = 1\n%time b = 2\nc = %timeit -o -n 3 f(d := 1)"},
        cell("raw = 1", "raw"),
        "%%capture\n%%time\n\ne = 1 + \\\n  2\nf = await g()",
        "%%writefile other.py\nwritten = 1",
        "this is no Python",
        "for g in h:\n    !echo {g}\n    i = g",
    )
    assert assignments(path) == {
        "a": (2, 5),
        "b": (2, 6),
        "c": (2, 7),
        "d": (2, 7),
        "e": (4, 4),
        "f": (4, 6),
        "g": (7, 1),
        "i": (7, 3),
    }
    assert source_of(str(path), 20006) == "%time b = 2\n"
    assert source_of(str(path), 30001) == source_of(str(path), 20008) == source_of(str(path), 20000) == ""


def test_a_notebook_reads_the_same_however_it_was_saved(tmp_path):
    sources = ["s = 'é'\nx = 1", "y = 2"]
    clean = write(tmp_path / "clean.ipynb", *sources)
    windows = tmp_path / "Übung 1.IPYNB"
    windows.write_bytes(b"\xef\xbb\xbf" + clean.read_bytes().replace(b"\\n", b"\\r\\n").replace(b"\n", b"\r\n"))
    old = [{"cell_type": "code", "input": source, "language": "python", "outputs": []} for source in sources]
    third = tmp_path / "third.ipynb"
    third.write_text(json.dumps({"nbformat": 3, "nbformat_minor": 0, "metadata": {}, "worksheets": [{"cells": old}]}))
    for path in (clean, windows, third):
        assert [found.source for found in notebooks.read(str(path)).values()] == sources
        assert assignments(path) == {"s": (1, 1), "x": (1, 2), "y": (2, 1)}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "not valid JSON"),
        (b'{"cells": [\n<<<<<<< HEAD', "not valid JSON .*line 2"),
        (b"\xff\xfe{}", "not valid JSON"),
        (b"[1]", "not a Jupyter notebook"),
        (b'{"name": "x"}', "not a Jupyter notebook"),
        (b'{"nbformat": 9}', "not a Jupyter notebook .*version 9"),
        (b'{"nbformat": 4, "metadata": {}, "cells": [{"cell_type": "code"}]}', "not a Jupyter notebook"),
    ],
)
def test_a_file_that_is_no_notebook_is_refused(tmp_path, content, words):
    (path := tmp_path / "a.ipynb").write_bytes(content)
    with pytest.raises(UsageError, match=f"cannot run .*a.ipynb: it is {words}"):
        Target.parse([str(path)])


def test_a_notebook_that_cannot_be_run_is_refused(tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="kernel is for R"):
        Target.parse([str(write(tmp_path / "r.ipynb", "x <- 1", language="R"))])
    with pytest.raises(UsageError, match="cell 2 has more than 9,999 lines"):
        Target.parse([str(write(tmp_path / "long.ipynb", "1\n" * 9_999, "1\n" * 10_000))])
    path = str(write(tmp_path / "a.ipynb", "1"))
    with pytest.raises(UsageError, match="takes no arguments, but --fix follows"):
        Target.parse([path, "--fix"])
    monkeypatch.setattr(notebooks, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match="pip install ipython nbformat"):
        Target.parse([path])
