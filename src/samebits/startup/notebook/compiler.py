"""Compiles a notebook's code under the notebook's own path and line numbers, also the code that a magic is given."""

import ast
import linecache
from types import CodeType
from typing import Any

from IPython.core.compilerop import CachingCompiler

from samebits.base import cell_code, cells, notebooks
from samebits.base.user_line import Line, user_line


def offer_source(path: str) -> None:
    """Let tracebacks and `inspect` read a notebook's lines, as TorchScript and AutoGraph must."""
    lines: list[str] = []
    for number in notebooks.read(path):
        first = cells.first_line_of(number)
        lines += ["\n"] * (first - 1 - len(lines))
        lines += notebooks.lines_from(path, first)
    # An entry with no time is never checked against its file.
    linecache.cache[path] = len(lines), None, lines, path


def place_of_argument(typed: str) -> Line | None:
    """Where the code stands that a running magic was given, or None if it is not in the notebook."""
    line = user_line()
    if line is None or not cells.is_notebook(line[0]):
        return None
    # Magics split and join their arguments, so spaces do not count.
    code, lines = "".join(typed.split()), ["".join(text.split()) for text in notebooks.lines_from(*line)]
    if lines and lines[0].startswith("%%") and code == "".join(lines[1:]):
        # `%%prun` puts an empty line before its cell.
        empty_lines = typed.count("\n", 0, len(typed) - len(typed.lstrip()))
        return line[0], line[1] + next((at for at, text in enumerate(lines) if at and text), 1) - empty_lines
    return line if code.replace("\\", "") in "".join(lines).replace("\\", "") else None


class Compiler(CachingCompiler):
    """IPython's compiler. Magics parse and compile through it too."""

    # The code that is about to be parsed, and where it begins.
    expected: tuple[str, Line] | None = None

    def ast_parse(self, source: str, filename: str = "<unknown>", symbol: str = "exec") -> Any:
        parse: Any = super().ast_parse
        if self.expected is None or self.expected[0] != source:
            return parse(source, filename, symbol)
        (_, (file, line)), self.expected = self.expected, None
        tree = cell_code.parsed_at(source, file, line, parse)
        # IPython compiles the statements one by one, and a magic may wrap them in code of its own.
        for node in ast.walk(tree):
            if hasattr(node, "lineno"):
                node.notebook = file  # type: ignore[attr-defined]
        return tree

    def __call__(self, source: Any, filename: Any, symbol: str, *args: Any, **kwargs: Any) -> CodeType:
        nodes: list[Any] = list(ast.walk(source)) if isinstance(source, ast.AST) else []
        if placed := next((node for node in nodes if hasattr(node, "notebook")), None):
            filename, magic = placed.notebook, user_line()
            for node in nodes:
                if 0 < getattr(node, "lineno", 0) < cells.LINES_A_CELL:
                    node.lineno = node.end_lineno = magic[1] if magic else placed.lineno
                    node.col_offset = node.end_col_offset = 0
        return super().__call__(source, filename, symbol, *args, **kwargs)
