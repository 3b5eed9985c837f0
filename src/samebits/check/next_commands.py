"""The commands that go from a difference between two traces without ops down to the op where it began."""

import os
import shlex

from samebits.check import setups
from samebits.trace.format import Detail
from samebits.trace.reader import Trace


def lacks_ops(first: Trace, second: Trace) -> bool:
    return Detail.STEPS in (first.detail, second.detail)


def after_diff(first: Trace, second: Trace, step: int | None) -> list[str]:
    """Commands that trace every op until the end of `step`, or of the whole run if only its outputs differ."""
    steps = [] if step is None else ["--steps", str(step + 1)]
    is_one_run = _flags(first) == _flags(second) and first.about["folder"] == second.about["folder"]
    if is_one_run and not (setups.is_other_program(first, second) or setups.differences(first, second)):
        return [_command("check", [*steps, *_flags(first)], first)]
    commands, paths = list[str](), list[str]()
    for trace, label in ((first, "a"), (second, "b")):
        if trace.detail is Detail.OPS:
            paths.append(os.path.join(".", trace.path) if trace.path.startswith("-") else trace.path)
        else:
            paths.append(f"ops-{label}.trace")
            commands.append(_command("record", [*steps, *_flags(trace), "-o", paths[-1]], trace))
    return [*commands, shlex.join(["samebits", "diff", *paths])]


def after_compare(first: Trace, second: Trace, step: int) -> list[str]:
    """The same after `compare`. Two targets that take the same flags are compared again, as they run."""
    targets = [first.about["command"], second.about["command"]]
    if targets[0] == targets[1] or _flags(first) != _flags(second):
        return after_diff(first, second, step)
    end_of_options = ["--"] if any(target.startswith("-") for target in targets) else []
    return [shlex.join(["samebits", "compare", "--steps", str(step + 1), *_flags(first), *end_of_options, *targets])]


def _flags(trace: Trace) -> list[str]:
    """The flags that the run was recorded with. Format 1 tells only the seed."""
    seed = trace.about["environment"].get("--fix seed")
    flags: list[str] = trace.about.get("options", [] if seed is None else ["--fix", "--seed", str(seed)])
    return flags


def _command(name: str, flags: list[str], trace: Trace) -> str:
    # The target is split and quoted anew, since a trace may come from anywhere.
    return shlex.join(["samebits", name, *flags, *shlex.split(trace.about["command"])])
