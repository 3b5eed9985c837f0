"""The `samebits diff` command."""

from typing import Annotated

import typer

from samebits.base.errors import UsageError
from samebits.check import commands
from samebits.cli.files import check_reports
from samebits.cli.options import Html, Ignore, Json
from samebits.cli.output import deliver


def diff(
    first: Annotated[
        str,
        typer.Argument(
            metavar="A", help="A trace that `samebits record` saved, or a folder with one from each machine."
        ),
    ],
    second: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    ignore: Ignore = None,
    json: Json = None,
    html: Html = None,
) -> None:
    """Compare two saved traces. Exits with 0 (identical), 1 (diverged) or 2 (inconclusive)."""
    check_reports(json, html, inputs=(first, second))
    try:
        result = commands.diff(first, second, ignore or ())
    # What a reading holds depends on its kind, and a trace without checksums does not show that it has changed.
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise UsageError(f"cannot compare {first} with {second}: one of them seems damaged ({error!r})") from None
    deliver(result, json, html)
