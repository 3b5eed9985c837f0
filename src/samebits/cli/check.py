"""The `samebits check` command."""

from typing import Annotated

import typer

from samebits.base.errors import UsageError
from samebits.check import commands
from samebits.check.result import Factor, Result, Verdict
from samebits.cli.files import check_dump, check_reports
from samebits.cli.options import (
    Allow,
    Dump,
    Fix,
    Html,
    Ignore,
    Json,
    OnNondeterministic,
    PortableFix,
    Seed,
    Steps,
    Threads,
    options_of_run,
)
from samebits.cli.output import deliver
from samebits.cli.progress import progress_line
from samebits.launch.runs import Launcher
from samebits.launch.target import Target


def check(
    context: typer.Context,
    fix: Fix = False,
    portable: PortableFix = False,
    seed: Seed = None,
    threads: Threads = None,
    steps: Steps = None,
    on_nondeterministic: OnNondeterministic = None,
    allow: Allow = None,
    runs: Annotated[int, typer.Option(min=2, max=1000, metavar="N", help="How many plain runs to compare.")] = 2,
    vary: Annotated[
        str, typer.Option(metavar="threads,file-order,cpu,workers", help="Also change these, as another machine would.")
    ] = "",
    full: Annotated[
        bool, typer.Option("--full", help="Go on past the first difference, and compare the weights.")
    ] = False,
    ignore: Ignore = None,
    dump: Dump = None,
    json: Json = None,
    html: Html = None,
) -> None:
    """Compare the ops and outputs of two runs. Exits with 0 (identical), 1 (diverged) or 2 (inconclusive)."""
    options = options_of_run(fix, portable, seed, threads, steps, on_nondeterministic, allow)
    factors = _factors_named(vary)
    target = Target.parse(context.obj)
    check_reports(json, html, inputs=target.argv)
    check_dump(dump, json, html)
    try:
        with progress_line() as progress, Launcher(target, progress) as launcher:
            result = commands.check(launcher, options, runs, factors, full, ignore or (), dump)
    except KeyboardInterrupt:
        result = Result(Verdict.INCONCLUSIVE, target.text, varied=factors, reason="the check was interrupted")
    except (UsageError, OSError) as error:
        result = Result(Verdict.INCONCLUSIVE, target.text, varied=factors, reason=str(error))
    deliver(result, json, html)


def _factors_named(vary: str) -> list[Factor]:
    """The factors in the value of `--vary`, each once."""
    known = {factor.value: factor for factor in Factor}
    words = dict.fromkeys(word.strip() for word in vary.split(",") if word.strip())
    if unknown := [word for word in words if word not in known]:
        *others, last = known
        raise UsageError(f"--vary takes {', '.join(others)} and {last}, not {unknown[0]!r}")
    return [known[word] for word in words]
