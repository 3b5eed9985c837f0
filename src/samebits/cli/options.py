"""The options that several commands share, and where ours end on the command line."""

from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from samebits.base.errors import UsageError
from samebits.launch.plans import Options


class Reaction(Enum):
    ERROR = "error"
    WARN = "warn"


Fix = Annotated[bool, typer.Option("--fix", help="Run as `samebits run` does.")]
Portable = Annotated[bool, typer.Option("--portable", help="Give PyTorch's ops the same bits on any CPU.")]
PortableFix = Annotated[bool, typer.Option("--portable", help="Run as `samebits run --portable` does.")]
OnNondeterministic = Annotated[
    Reaction | None,
    typer.Option(
        metavar="error|warn", help="Whether an op that would be refused ends the run, or is let through with a warning."
    ),
]
Allow = Annotated[list[str] | None, typer.Option(metavar="OP", help="Let this op through. It may be repeated.")]
Seed = Annotated[int | None, typer.Option(min=0, max=2**64 - 1, metavar="N", help="The seed, 0 unless given.")]
Threads = Annotated[int | None, typer.Option(min=1, max=4096, metavar="N", help="Use this many threads.")]
Steps = Annotated[int | None, typer.Option(min=1, metavar="N", help="End each run after this many optimizer steps.")]
Ignore = Annotated[
    list[str] | None,
    typer.Option(metavar="PATTERN", help="Leave out a path, a variable or `stdout`. It may be repeated."),
]
Json = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Write a JSON report.")]
Html = Annotated[Path | None, typer.Option("--html", metavar="FILE", help="Write an HTML report.")]
Dump = Annotated[
    Path | None, typer.Option("--dump", metavar="DIR", help="Save the inputs and outputs of the op at fault.")
]

# The options that take the next word as their value, in the commands that have a target.
_WITH_VALUES = {"--seed", "--threads", "--steps", "--runs", "--vary", "--ignore", "--json", "--html", "-o", "--output"}
_WITH_VALUES |= {"--on-nondeterministic", "--allow", "--dump", "--detail"}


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


def options_of_run(
    fix: bool,
    portable: bool,
    seed: int | None,
    threads: int | None,
    steps: int | None,
    reaction: Reaction | None,
    allow: list[str] | None,
) -> Options:
    """What the flags ask of every run. Without `--fix` or `--portable`, the target is to run as it is."""
    if fix or portable:
        return Options(seed or 0, threads, steps, portable, reaction.value if reaction else None, tuple(allow or ()))
    for flag, value in {"--seed": seed, "--on-nondeterministic": reaction, "--allow": allow or None}.items():
        if value is not None:
            raise UsageError(f"{flag} needs --fix or --portable: without either, the target runs as it is")
    return Options(None, threads, steps)
