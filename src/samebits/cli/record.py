"""The `samebits record` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from samebits.cli.files import check_writable
from samebits.cli.options import Allow, Fix, OnNondeterministic, PortableFix, Seed, Steps, Threads, options_of_run
from samebits.launch import foreground
from samebits.launch.target import Target
from samebits.trace.format import Detail


def record(
    context: typer.Context,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="Where to save the trace.")],
    detail: Annotated[
        Detail,
        typer.Option(
            metavar="ops|steps",
            help="Keep a hash of every op, or only of the weights after each step, which costs far less.",
        ),
    ] = Detail.OPS,
    fix: Fix = False,
    portable: PortableFix = False,
    seed: Seed = None,
    threads: Threads = None,
    steps: Steps = None,
    on_nondeterministic: OnNondeterministic = None,
    allow: Allow = None,
) -> None:
    """Run the target once and save its trace, for `samebits diff`. Its output and exit code are its own."""
    options = replace(options_of_run(fix, portable, seed, threads, steps, on_nondeterministic, allow), detail=detail)
    target = Target.parse(context.obj)
    check_writable(output, inputs=target.argv)
    raise typer.Exit(foreground.record(target, options, str(output)))
