"""Numbers a notebook's lines as those of one Python file, and names a place in one.

Line 3 of cell 2 is line 20003 of the notebook. So whatever reads or follows a script's lines serves a notebook too,
across its cells, and a saved trace tells the cell when the notebook has changed or is gone.
"""

import re
import sys

LINES_A_CELL = 10_000
# The variable in which a notebook's process gives its path to its workers.
VARIABLE = "SAMEBITS_NOTEBOOK"

# The notebooks that this process has run. The first is its target.
running: list[str] = []


def is_notebook(file: str) -> bool:
    return file.lower().endswith(".ipynb")


def first_line_of(cell: int) -> int:
    return cell * LINES_A_CELL + 1


def cell_and_line(file: str, line: int) -> tuple[int | None, int]:
    """The cell that a line is in, or None in a script, and the line's number there."""
    return divmod(line, LINES_A_CELL) if is_notebook(file) and line else (None, line)


def name_of(file: str, cell: int) -> str:
    return f"{file} cell {cell}"


def place(file: str, line: int) -> str:
    """A line as the user knows it: "train.py:15", or "train.ipynb cell 2, line 3"."""
    cell, number = cell_and_line(file, line)
    if cell is None and (prompt := _prompt_of(file)):
        return f"cell {prompt}, line {number}"
    return f"{file}:{number}" if cell is None else f"{name_of(file, cell)}, line {number}"


def _prompt_of(file: str) -> str | None:
    """The prompt, such as "In[4]", of the input to which a live IPython gave this made-up file name."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    # Early releases of IPython 8 lack this method.
    named = shell and getattr(shell.compile, "format_code_name", lambda file: None)(file)
    return named[1] if named else None


def with_cells_named(text: str) -> str:
    """A traceback or a warning, with each of a notebook's lines given by its cell."""

    def renamed(found: re.Match[str]) -> str:
        cell, line = divmod(int(found[3]), LINES_A_CELL)
        return f"{name_of(found[1], cell)}{found[2]}{line}"

    return re.sub(r'(?i)(\.ipynb)(", line |:)(\d{5,})', renamed, text)
