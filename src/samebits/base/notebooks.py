"""Reads a notebook's cells, through Jupyter's nbformat."""

import json
import os
import warnings
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

from samebits.base.cells import LINES_A_CELL
from samebits.base.errors import UsageError


class Cell(NamedTuple):
    """A cell of code."""

    # Its position among all the notebook's cells, from 1.
    number: int
    source: str
    tags: tuple[str, ...]


@cache
def read(path: str) -> dict[int, Cell]:
    """A notebook's cells of code, by number. Raises UsageError with the reason if they cannot be run."""
    if not (find_spec("IPython") and find_spec("nbformat")):
        raise UsageError("notebooks need IPython and nbformat. Install them with: pip install ipython nbformat")
    if not os.path.isfile(path):
        raise UsageError("it is not a file")
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
        language, cells = _contents(text)
    except OSError as error:
        raise UsageError(error.strerror) from None
    # What nbformat raises depends on which part of a notebook is missing or of another type.
    except Exception as error:
        cause = error.__context__ or error
        what = "valid JSON" if isinstance(cause, (json.JSONDecodeError, UnicodeError)) else "a Jupyter notebook"
        raise UsageError(f"it is not {what} ({str(cause).strip().splitlines()[0][:200]})") from None
    if "python" not in language.lower():
        raise UsageError(f"its kernel is for {language}, and only Python notebooks can be run")
    for cell in cells:
        if cell.source.count("\n") + 1 >= LINES_A_CELL:
            raise UsageError(f"cell {cell.number} has more than {LINES_A_CELL - 1:,} lines; split it in two")
    return {cell.number: cell for cell in cells}


def _contents(text: str) -> tuple[str, list[Cell]]:
    """The language and the cells of code in a notebook of any version."""
    import nbformat

    reader: Any = nbformat
    # Jupyter opens a notebook that breaks the schema in small ways, so it is not validated.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        notebook = reader.convert(reader.reader.reads(text), 4)
    about = notebook.metadata
    language = about.get("kernelspec", {}).get("language") or about.get("language_info", {}).get("name") or "python"
    return str(language), [
        Cell(number, cell.source.replace("\r\n", "\n").replace("\r", "\n"), tuple(cell.metadata.get("tags", ())))
        for number, cell in enumerate(notebook.cells, 1)
        if cell.cell_type == "code"
    ]


def cells_of(path: str) -> dict[int, Cell]:
    """Like `read`, but a notebook that cannot be read has no cells."""
    try:
        return read(path)
    except UsageError:
        return {}


def lines_from(path: str, line: int) -> list[str]:
    """A line as the user typed it, and the rest of its cell."""
    number, within = divmod(line, LINES_A_CELL)
    return _lines_of(path, number)[within - 1 :] if within else []


def line_of(path: str, line: int) -> str:
    """A line as the user typed it, or nothing if there is no such line."""
    return next(iter(lines_from(path, line)), "")


@cache
def _lines_of(path: str, number: int) -> list[str]:
    cell = cells_of(path).get(number)
    return [f"{line}\n" for line in cell.source.removesuffix("\n").split("\n")] if cell else []
