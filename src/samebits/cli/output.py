"""Delivers a command's report to the user."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import typer

from samebits.check.result import Result
from samebits.cli.files import write_whole
from samebits.report import as_json, terminal


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def show(text: str) -> None:
    """Print the text, with escapes for what the output's encoding lacks. A closed pipe is no error."""
    with suppress(BrokenPipeError):
        print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding), end="", flush=True)


def deliver(result: Result, json: Path | None, html: Path | None) -> NoReturn:
    """Print the result, write the reports that were asked for, and exit with the verdict's code."""
    columns = shutil.get_terminal_size().columns
    show(terminal.render(result, wants_colour(), columns) if sys.stdout.isatty() else terminal.render(result))
    if json:
        write_whole(json, as_json.render(result))
    if html:
        # Jinja takes time to load.
        from samebits.report import as_html

        write_whole(html, as_html.render(result))
    raise typer.Exit(result.verdict.exit_code)
