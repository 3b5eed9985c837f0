"""`samebits run`."""

import os
import signal

import typer

from samebits.cli.options import Seed, Threads
from samebits.launch.target import Target, environment_for
from samebits.processes.plan import Plan


def run(context: typer.Context, seed: Seed = None, threads: Threads = None) -> None:
    """Run the target deterministically. Its output and exit code are its own."""
    target = Target.parse(context.obj)
    # Python ignores these, and a program that replaced it would inherit that.
    for name in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(name, signal.SIG_DFL)
    os.execvpe(target.argv[0], target.argv, environment_for(Plan(seed=seed or 0), threads))
