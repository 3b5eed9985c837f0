"""Reads the user's code, whether it is in a script or in a notebook."""

import ast
import tokenize
from functools import cache

from samebits.base import cells


@cache
def parsed(file: str) -> ast.Module:
    """A file's syntax tree, which is empty if the file cannot be read or parsed."""
    if cells.is_notebook(file):
        from samebits.base.cell_code import tree_of

        return tree_of(file)
    try:
        with tokenize.open(file) as source:
            return ast.parse(source.read())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])
