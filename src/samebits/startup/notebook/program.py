"""Makes this process what Jupyter's kernel would be to a notebook, and ends it as a script would end."""

import os
import sys
import traceback
import warnings
from types import TracebackType
from typing import Any

from IPython.core.error import UsageError
from traitlets.config import Config

from samebits.base import cells
from samebits.base.user_line import is_users_file
from samebits.startup.notebook import magics
from samebits.startup.notebook.shell import Shell


def main(path: str) -> None:
    """Run the notebook in its own folder. The error of a cell that fails is raised."""
    path = os.path.abspath(path)
    os.chdir(os.path.dirname(path))
    sys.argv[:] = [path]
    # Jupyter puts the working folder after the standard library, and before the installed packages.
    installed = (at for at, folder in enumerate(sys.path) if folder.endswith(("site-packages", "dist-packages")))
    sys.path.insert(next(installed, 0), "")
    # With any other backend, a figure would leave the run unseen.
    os.environ |= {"MPLBACKEND": "module://matplotlib_inline.backend_inline", cells.VARIABLE: path}
    _name_cells_in_warnings()

    shell = Shell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    magics.install(shell)
    try:
        shell.run_notebook(path)
    except BaseException:
        sys.excepthook = _show_failure
        raise
    finally:
        shell.leave_only_results()


def _name_cells_in_warnings() -> None:
    format_warning = warnings.formatwarning

    def formatted(*args: Any, **kwargs: Any) -> str:
        return cells.with_cells_named(format_warning(*args, **kwargs))

    warnings.formatwarning = formatted


def _show_failure(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
    """Print a traceback that begins in the cell, without IPython's frames."""
    shown = traceback.TracebackException(kind, error, frames, compact=True)
    stack = [frame for frame in shown.stack if not _is_shells(frame.filename)]
    first = next((at for at, frame in enumerate(stack) if is_users_file(frame.filename)), len(stack))
    shown.stack[:] = stack[first:]
    text = "".join(shown.format()).replace(f"{UsageError.__module__}.UsageError", "UsageError")
    sys.stdout.flush()
    print(cells.with_cells_named(text), end="", file=sys.stderr)
    print(f"samebits: {Shell.instance().cell_name} failed, and no later cell was run", file=sys.stderr)


def _is_shells(file: str) -> bool:
    return f"{os.sep}IPython{os.sep}" in file or os.path.dirname(file) == os.path.dirname(__file__)
