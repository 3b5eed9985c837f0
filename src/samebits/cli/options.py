"""The options that several commands share, and where ours end on the command line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from samebits.base.errors import UsageError

Fix = Annotated[bool, typer.Option("--fix", help="Run as `samebits run` does.")]
Portable = Annotated[bool, typer.Option("--portable", help="Give PyTorch's ops the same bits on any CPU.")]
PortableFix = Annotated[bool, typer.Option("--portable", help="Run as `samebits run --portable` does.")]
Seed = Annotated[int | None, typer.Option(min=0, max=2**64 - 1, metavar="N", help="The seed, 0 unless given.")]
Threads = Annotated[int | None, typer.Option(min=1, max=4096, metavar="N", help="Use this many threads.")]
Steps = Annotated[int | None, typer.Option(min=1, metavar="N", help="End each run after this many optimizer steps.")]
Ignore = Annotated[
    list[str] | None,
    typer.Option(metavar="PATTERN", help="Leave out a path, a variable or `stdout`. It may be repeated."),
]
Json = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Write a JSON report.")]
Html = Annotated[Path | None, typer.Option("--html", metavar="FILE", help="Write an HTML report.")]

# The options that take the next word as their value, in the commands that have a target.
_WITH_VALUES = {"--seed", "--threads", "--steps", "--runs", "--vary", "--ignore", "--json", "--html", "-o", "--output"}


def split_off_target(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split the command line into our words and the target's.

    Everything from the script, `-m` or `--` on is the target's, even if it looks like an option of ours.
    """
    if not words or words[0] not in ("run", "check", "record"):
        return list(words), []
    at = 1
    while at < len(words) and words[at].startswith("-") and words[at] not in ("-m", "--"):
        at += 2 if words[at] in _WITH_VALUES else 1
    return list(words[:at]), list(words[at:])


def seed_to_fix_with(fix: bool, seed: int | None) -> int | None:
    """The seed that `--fix` and `--seed` ask for, or None if the target is to run as it is."""
    if seed is not None and not fix:
        raise UsageError("--seed needs --fix or --portable: without either, the target runs as it is")
    return (seed or 0) if fix else None
