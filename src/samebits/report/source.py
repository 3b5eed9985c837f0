"""How a report shows a line of source: its place, and the lines around it."""

import os
import textwrap
import tokenize
from itertools import islice

from samebits.trace.reader import Site

_LINES_AROUND = 3
_WIDTH = 200


def path_from(folder: str, file: str) -> str:
    """A file's path from the folder that the target ran in, or its whole path if it is outside."""
    return file.removeprefix(folder.rstrip(os.sep) + os.sep).removeprefix(f".{os.sep}") if folder else file


def place_of(site: Site, folder: str) -> str:
    """A line's file and number, such as "train.py:15". A library's file is named from its package on."""
    return f"{path_from(folder, site.file).rpartition(f'-packages{os.sep}')[2]}:{site.line}"


def lines_around(site: Site, folder: str) -> list[tuple[int, str]]:
    """A line and its neighbours, each with its number. It comes alone if its file is gone, or has other text there."""
    first = max(site.line - _LINES_AROUND, 1)
    lines = _read(os.path.join(folder, site.file), first, site.line + _LINES_AROUND)
    at = site.line - first
    if not (site.text and 0 <= at < len(lines) and lines[at].strip() == site.text):
        return [(site.line, site.text)]
    shown = textwrap.dedent("\n".join(lines)).split("\n")
    return [(number, text[:_WIDTH]) for number, text in enumerate(shown, first)]


def _read(path: str, first: int, last: int) -> list[str]:
    # A trace may come from anyone, and name any file. Only Python's source goes into a page.
    if not (path.endswith(".py") and os.path.isfile(path)):
        return []
    try:
        with tokenize.open(path) as file:
            return [line.rstrip() for line in islice(file, first - 1, last)]
    except (OSError, SyntaxError, ValueError):
        return []
