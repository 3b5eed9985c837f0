"""`samebits check`."""

from typing import Annotated

import typer

from samebits.base.errors import UsageError
from samebits.check import commands
from samebits.check.result import Result
from samebits.cli.options import Fix, Html, Json, Seed, Steps, Threads, seed_to_fix_with
from samebits.cli.output import check_writable, deliver, progress_line
from samebits.launch.runs import Launcher, Options
from samebits.launch.target import Target


def check(
    context: typer.Context,
    fix: Fix = False,
    seed: Seed = None,
    threads: Threads = None,
    steps: Steps = None,
    runs: Annotated[int, typer.Option(min=2, max=1000, metavar="N", help="How many plain runs to compare.")] = 2,
    vary: Annotated[
        str, typer.Option(metavar="threads,file-order", help="Also change these, as another machine would.")
    ] = "",
    full: Annotated[
        bool, typer.Option("--full", help="Go on past the first difference, and compare the weights.")
    ] = False,
    json: Json = None,
    html: Html = None,
) -> None:
    """Run the target twice and compare every op. Exits with 0 (identical), 1 (diverged) or 2 (inconclusive)."""
    options = Options(seed_to_fix_with(fix, seed), threads, steps)
    factors = list(dict.fromkeys(factor.strip() for factor in vary.split(",") if factor.strip()))
    if unknown := [factor for factor in factors if factor not in commands.FACTORS]:
        raise UsageError(f"--vary takes {' and '.join(commands.FACTORS)}, not {unknown[0]!r}")
    target = Target.parse(context.obj)
    check_writable(json, html, inputs=target.argv[:2])
    try:
        with progress_line() as progress, Launcher(target, progress) as launcher:
            result = commands.check(launcher, options, runs, factors, full)
    except KeyboardInterrupt:
        result = Result("inconclusive", target.text, varied=factors, reason="the check was interrupted")
    except (UsageError, OSError) as error:
        result = Result("inconclusive", target.text, varied=factors, reason=str(error))
    deliver(result, json, html)
