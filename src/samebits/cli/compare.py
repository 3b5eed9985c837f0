"""The `samebits compare` command."""

import shutil
import sys
from typing import Annotated

import typer

from samebits.base.errors import UsageError
from samebits.cli.files import check_dump, check_reports, write_whole
from samebits.cli.options import (
    Allow,
    Dump,
    Fix,
    Html,
    Json,
    OnNondeterministic,
    PortableFix,
    Seed,
    Steps,
    Threads,
    options_of_run,
)
from samebits.cli.output import show, wants_colour
from samebits.cli.progress import progress_line
from samebits.compare import commands
from samebits.compare.result import Comparison, Verdict
from samebits.report import comparisons

_SUBJECT = 'One quoted target, such as "train.py --resume" or "-- torchrun train.py", or a saved trace.'


def compare(
    first: Annotated[str, typer.Argument(metavar="A", help=_SUBJECT)],
    second: Annotated[
        str, typer.Argument(metavar="B", help="Another. It starts when A has ended, in the same folder.")
    ],
    fix: Fix = False,
    portable: PortableFix = False,
    seed: Seed = None,
    threads: Threads = None,
    steps: Steps = None,
    on_nondeterministic: OnNondeterministic = None,
    allow: Allow = None,
    allow_rounding: Annotated[
        bool, typer.Option("--allow-rounding", help="Exit with 0 if only the rounding differs.")
    ] = False,
    dump: Dump = None,
    json: Json = None,
    html: Html = None,
) -> None:
    """Tell if a change altered the training. Exits with 0 (same), 1 (rounding or different) or 2 (inconclusive)."""
    options = options_of_run(fix, portable, seed, threads, steps, on_nondeterministic, allow)
    subjects = commands.subject_named(first), commands.subject_named(second)
    check_reports(json, html, inputs=(first, second))
    if dump:
        check_dump(dump, json, html)
    try:
        with progress_line() as progress:
            result = commands.compare(*subjects, options, dump, progress)
    except KeyboardInterrupt:
        result = Comparison(Verdict.INCONCLUSIVE, (first, second), reason="the comparison was interrupted")
    except (UsageError, OSError) as error:
        result = Comparison(Verdict.INCONCLUSIVE, (first, second), reason=str(error))
    columns = shutil.get_terminal_size().columns
    show(comparisons.as_text(result, wants_colour(), columns) if sys.stdout.isatty() else comparisons.as_text(result))
    if json:
        write_whole(json, comparisons.as_json(result))
    if html:
        # Jinja takes time to load.
        from samebits.report import comparison_page

        write_whole(html, comparison_page.render(result))
    raise typer.Exit(result.verdict.exit_code(allow_rounding))
