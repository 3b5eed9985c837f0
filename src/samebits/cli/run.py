"""The `samebits run` command."""

import typer

from samebits.cli.options import Allow, OnNondeterministic, Portable, Seed, Threads, options_of_run
from samebits.launch import foreground
from samebits.launch.target import Target


def run(
    context: typer.Context,
    portable: Portable = False,
    seed: Seed = None,
    threads: Threads = None,
    on_nondeterministic: OnNondeterministic = None,
    allow: Allow = None,
) -> None:
    """Run the target deterministically. Its output and exit code are its own."""
    options = options_of_run(True, portable, seed, threads, None, on_nondeterministic, allow)
    foreground.become(Target.parse(context.obj), options)
