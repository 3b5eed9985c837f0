"""The `samebits diff` command."""

from typing import Annotated

import typer

from samebits.check import commands
from samebits.cli.files import check_writable
from samebits.cli.options import Html, Json
from samebits.cli.output import deliver


def diff(
    first: Annotated[
        str,
        typer.Argument(
            metavar="A", help="A trace that `samebits record` saved, or a folder with one from each machine."
        ),
    ],
    second: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    json: Json = None,
    html: Html = None,
) -> None:
    """Compare two saved traces. Exits with 0 (identical), 1 (diverged) or 2 (inconclusive)."""
    check_writable(json, html, inputs=(first, second))
    deliver(commands.diff(first, second), json, html)
