"""How a report shows a line of source: its place, and the lines around it."""

import os
import textwrap
import tokenize
from itertools import islice

from samebits.base import cells, notebooks
from samebits.trace.reader import Site

_LINES_AROUND = 3
_WIDTH = 200


def path_from(folder: str, file: str) -> str:
    """A file's path from the folder that the target ran in, or its whole path if it is outside."""
    return file.removeprefix(folder.rstrip(os.sep) + os.sep).removeprefix(f".{os.sep}") if folder else file


def place_of(site: Site, folder: str) -> str:
    """A line's file and number, such as "train.py:15". A library's file is named from its package on."""
    return cells.place(path_from(folder, site.file).rpartition(f"-packages{os.sep}")[2], site.line)


def place_in_json(site: Site | None, folder: str) -> dict[str, object]:
    """A line's keys in a JSON report. In a notebook, `file` names the cell, since `line` counts from its top."""
    if site is None:
        return {"file": None, "line": None}
    path, (cell, line) = path_from(folder, site.file), cells.cell_and_line(site.file, site.line)
    if cell is None:
        return {"file": path, "line": line}
    return {"file": cells.name_of(path, cell), "line": line, "notebook": path, "cell": cell, "source": site.text}


def lines_around(site: Site, folder: str) -> list[tuple[int, str]]:
    """A line and its neighbours in its file or cell, each with its number there.

    It comes alone if its file is gone, or has other text there.
    """
    _, line = cells.cell_and_line(site.file, site.line)
    at = min(line - 1, _LINES_AROUND)
    lines = _read(os.path.join(folder, site.file), site.line - at, site.line + _LINES_AROUND) if at >= 0 else []
    if not (site.text and 0 <= at < len(lines) and lines[at].strip() == site.text):
        return [(line, site.text)]
    shown = textwrap.dedent("\n".join(lines)).split("\n")
    return [(number, text[:_WIDTH]) for number, text in enumerate(shown, line - at)]


def _read(path: str, first: int, last: int) -> list[str]:
    # A trace may come from anyone, and name any file. Only Python's source goes into a page.
    if cells.is_notebook(path):
        return [line.rstrip() for line in notebooks.lines_from(path, first)[: last - first + 1]]
    if not (path.endswith(".py") and os.path.isfile(path)):
        return []
    try:
        with tokenize.open(path) as file:
            return [line.rstrip() for line in islice(file, first - 1, last)]
    except (OSError, SyntaxError, ValueError):
        return []
