"""The `samebits` command. Each subcommand is one thin module, and its function's docstring is its help."""

import os
import signal
import sys
from typing import Annotated

import typer

from samebits import __version__
from samebits.base import shadows
from samebits.base.errors import UsageError
from samebits.cli import audit, check, compare, diff, record, run
from samebits.cli.options import split_off_target
from samebits.kernels import instruction_sets
from samebits.report.text import printable

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
_TARGET = "[OPTIONS] script.py [ARGS] | -m module [ARGS] | -- command"
for _command in (run.run, check.check, record.record):
    app.command(options_metavar=_TARGET)(_command)
app.command()(diff.diff)
# A quoted target may begin with `-m` or `--`.
app.command(context_settings={"ignore_unknown_options": True})(compare.compare)
app.command()(audit.audit)


def _show_version(wanted: object) -> None:
    # With click 8.3, an old typer gives "False" for every absent flag. Each command would pass without having run.
    if not isinstance(wanted, bool):
        raise UsageError(f"typer {typer.__version__} misreads flags with the installed click. Upgrade typer")
    if wanted:
        print(f"samebits {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Make deep-learning runs give the same bits every time, and prove that they do."""
    try:
        instruction_sets.cap()
    except ValueError as error:
        raise UsageError(str(error)) from None


def _interrupt(number: int, frame: object) -> None:
    """Treat a signal as Ctrl-C."""
    raise KeyboardInterrupt


def _reserve_closed_streams() -> None:
    """Keep our own files off the number of a standard stream that was closed. The target finds it closed too."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def main() -> None:
    """Run the command line. Bad usage gives a message, and the exit code 2."""
    _reserve_closed_streams()
    for name in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(name) == signal.SIG_DFL:
            signal.signal(name, _interrupt)
    ours, target = split_off_target(sys.argv[1:])
    try:
        with shadows.ASIDE:
            app(ours, prog_name="samebits", obj=target)
    except (UsageError, OSError) as error:
        print(f"samebits: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
