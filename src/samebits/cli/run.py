"""The `samebits run` command."""

import typer

from samebits.cli.options import Portable, Seed, Threads
from samebits.launch import foreground
from samebits.launch.plans import Options
from samebits.launch.target import Target


def run(context: typer.Context, portable: Portable = False, seed: Seed = None, threads: Threads = None) -> None:
    """Run the target deterministically. Its output and exit code are its own."""
    foreground.become(Target.parse(context.obj), Options(seed or 0, threads, portable=portable))
