"""Turns a cell's text into Python whose lines have the notebook's numbers."""

import ast
import re
from collections.abc import Callable
from contextlib import suppress

from samebits.base import cells, notebooks

# The magics that run the Python that they are given, and the options that may come before it.
_WRAPPERS = ("time", "timeit", "capture", "prun")
_OPTIONS = re.compile(r"\s*(?:-[nrpvlsTD]\s*\S+\s+|--?[a-z-]+\s+)*")


def aligned(typed: str, python: str) -> str:
    """What IPython made of a cell's text, with an empty line for each that it dropped or joined to a magic."""
    lines = typed.split("\n")
    at = next((at for at, line in enumerate(lines) if line.strip()), 0)
    result = [""] * at
    for line in python.split("\n"):
        result.append(line)
        while "get_ipython()" in line and "get_ipython()" not in "".join(lines[at : at + 1]) and _goes_on(lines, at):
            result.append("")
            at += 1
        at += 1
    return "\n".join(result)


def _goes_on(lines: list[str], at: int) -> bool:
    return at < len(lines) and lines[at].endswith("\\")


def parsed_at(python: str, file: str, line: int, parse: Callable[[str, str], ast.Module] = ast.parse) -> ast.Module:
    """The syntax tree of code that begins at a line of a notebook. A syntax error names the cell."""
    cell, within = divmod(line, cells.LINES_A_CELL)
    tree = parse("\n" * (within - 1) + python, cells.name_of(file, cell))
    return ast.increment_lineno(tree, line - within)


def tree_of(file: str) -> ast.Module:
    """A notebook as one module, in which the code under `%time` and its like stands in place of the magic."""
    found = notebooks.cells_of(file).values()
    return ast.Module([node for c in found for node in _statements(c.source, file, cells.first_line_of(c.number))], [])


def _statements(typed: str, file: str, line: int) -> list[ast.stmt]:
    """The statements in a cell's text. It has none if it is no Python, as `pip install` without a `%` is not."""
    from IPython.core.inputtransformer2 import TransformerManager

    with suppress(SyntaxError, ValueError, RuntimeError):
        tree = parsed_at(aligned(typed, TransformerManager().transform_cell(typed)), file, line)  # type: ignore[no-untyped-call]
        _Unwrapper(file).visit(tree)
        return tree.body
    return []


class _Unwrapper(ast.NodeTransformer):
    """Replaces each call of a magic that runs Python with that Python."""

    def __init__(self, file: str) -> None:
        self._file = file

    def visit_Expr(self, node: ast.Expr) -> ast.stmt | list[ast.stmt]:
        return self._wrapped_by(node.value) or node

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        match self._wrapped_by(node.value):
            case [ast.Expr(value)]:
                node.value = value
        return node

    def _wrapped_by(self, call: ast.expr) -> list[ast.stmt]:
        match call:
            case ast.Call(ast.Attribute(_, kind), [ast.Constant(name), *_, ast.Constant(str(code))]) if (
                name in _WRAPPERS
            ):
                if kind == "run_cell_magic":
                    return _statements(code, self._file, call.lineno + 1)
                if kind == "run_line_magic":
                    return _statements(_OPTIONS.sub("", code, count=1), self._file, call.lineno)
        return []
