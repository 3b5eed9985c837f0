"""The IPython shell that runs a notebook's cells in order, and stops at the first that fails."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from types import CodeType
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magics.execution import TimeitResult
from IPython.utils.capture import CapturedIO
from IPython.utils.syspathcontext import prepended_to_syspath
from traitlets import Type

from samebits.base import cell_code, cells, notebooks
from samebits.base.user_line import Line
from samebits.recording import step_limit
from samebits.startup.notebook import compiler, displays, magics


class Shell(InteractiveShell):
    """IPython without a prompt. `Shell.instance()` is what `get_ipython()` gives."""

    compile: compiler.Compiler
    compiler_class = Type(compiler.Compiler)
    displayhook_class = Type(displays.LastExpression)
    display_pub_class = Type(displays.Publisher)

    # The target's cell that is running, its name for a message, and its last line of code.
    cell_number, cell_name = 0, "the notebook"
    last_line: Line = "", 0
    is_in_code = False
    _next_cell: Line | None = None
    _failure: BaseException | None = None

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)  # type: ignore[no-untyped-call]
        # `%%capture` puts another in the place of `display_pub`.
        self.publisher: Any = self.display_pub
        # IPython's stand-ins for these serve a prompt.
        self.push({"exit": sys.exit, "quit": sys.exit, "open": open}, interactive=False)  # type: ignore[no-untyped-call]
        # The display hook leaves this unmarked until it first shows a value.
        self.user_ns_hidden["_"] = self.user_ns["_"]

    def run_notebook(self, path: str) -> None:
        """Run each cell of code, and raise the error of one that fails."""
        is_target = not cells.running
        cells.running.append(path)
        compiler.offer_source(path)
        for cell in notebooks.read(path).values():
            if "skip-execution" in cell.tags:
                continue
            first = cells.first_line_of(cell.number)
            if is_target:
                self.cell_number, self.cell_name = cell.number, cells.name_of(os.path.basename(path), cell.number)
                self.last_line = path, first + cell.source.rstrip().count("\n")
            self._next_cell = path, first
            try:
                self.run_cell(cell.source, store_history=is_target, silent=not is_target)
            except Exception as error:
                if "raises-exception" not in cell.tags:
                    raise
                print(f"{type(error).__name__}: {error}")
            self.publisher.print_updates()

    def leave_only_results(self) -> None:
        """Take IPython's own variables out of `__main__`, whose values are compared at exit."""
        for name, value in list(self.user_ns.items()):
            is_ipythons = name in self.user_ns_hidden and self.user_ns_hidden[name] is value
            if (is_ipythons and not name.startswith("__")) or type(value) is TimeitResult:
                del self.user_ns[name]
            elif type(value) is CapturedIO:
                self.user_ns[name] = {"stdout": value.stdout, "outputs": [output.data for output in value.outputs]}

    def run_cell(self, *args: Any, **kwargs: Any) -> Any:
        """Run code, and raise any error that IPython would only have shown, as it does under `%%capture` or `%run`."""
        result = super().run_cell(*args, **kwargs)  # type: ignore[no-untyped-call]
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure
        result.raise_error()
        return result

    async def run_code(self, code_obj: CodeType, result: object = None, *, async_: bool = False) -> bool:
        """Run a statement, and return whether the cell must stop."""
        was_in_code, self.is_in_code = self.is_in_code, True
        try:
            outcome = eval(code_obj, self.user_global_ns, self.user_ns)
            if async_:
                await outcome
            if step_limit.is_reached:
                raise SystemExit(0)
        except BaseException as error:
            self._failure = error
        finally:
            self.is_in_code = was_in_code
        return self._failure is not None

    def showtraceback(self, exc_tuple: Any = None, *args: object, **kwargs: object) -> None:
        if self._failure is None:
            self._failure = (exc_tuple or sys.exc_info())[1]

    def showsyntaxerror(self, *args: object, **kwargs: object) -> None:
        self.showtraceback()

    def showindentationerror(self) -> None:
        self.showtraceback()

    def transform_cell(self, raw_cell: str) -> str:
        """Turn a cell, or what a magic was given, into Python, and tell the compiler where that stands."""
        line, self._next_cell = self._next_cell or compiler.place_of_argument(raw_cell), None
        python: str = super().transform_cell(raw_cell)  # type: ignore[no-untyped-call]
        if line:
            python = cell_code.aligned(raw_cell, python)
            self.compile.expected = python, line
        return python

    def safe_execfile_ipy(self, fname: Any, *args: Any, **kwargs: Any) -> None:
        """Carry out `%run`, so that another notebook's lines are known by its own cells."""
        path = os.path.abspath(os.path.expanduser(fname))
        if not cells.is_notebook(path):
            super().safe_execfile_ipy(fname, *args, **kwargs)  # type: ignore[no-untyped-call]
            return
        with prepended_to_syspath(os.path.dirname(path)):
            self.run_notebook(path)

    def system(self, cmd: str) -> None:
        self.user_ns["_exit_code"] = magics.run_command(self.var_expand(cmd, depth=1))  # type: ignore[no-untyped-call]

    def enable_matplotlib(self, gui: str | None = None) -> Any:
        """Show figures inline, whichever window or widget was asked for."""
        return super().enable_matplotlib("inline")  # type: ignore[no-untyped-call]

    def enable_gui(self, gui: str | None = None) -> None:
        pass

    def init_display_formatter(self) -> None:
        self.display_formatter = displays.Formatter(parent=self)

    def init_virtualenv(self) -> None:
        """Leave the path as this Python made it."""

    def atexit_operations(self) -> None:
        """Leave the variables in place. IPython would clear them before they are compared."""

    def _tee(self, channel: str) -> AbstractContextManager[None]:  # type: ignore[override]
        """Keep no copy of what is printed. IPython 9 would hold all of it in memory."""
        return nullcontext()
