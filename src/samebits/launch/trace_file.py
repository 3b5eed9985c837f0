"""Writes the launcher's part of a trace: how the run is set up before it starts, and how it ended afterwards."""

import os
import sqlite3
from collections.abc import Collection
from contextlib import suppress

from samebits.base.errors import UsageError
from samebits.launch.environment import describe_machine
from samebits.launch.target import Target
from samebits.launch.variables import environment_for
from samebits.processes.plan import Plan
from samebits.trace import format
from samebits.trace.format import Ending
from samebits.trace.reader import StreamInfo, Trace, is_trace


def make_room(path: str) -> None:
    """Remove an earlier trace with the files beside it, and raise UsageError if anything else is at this path."""
    if os.path.exists(path) and (not os.path.isfile(path) or (os.path.getsize(path) and not is_trace(path))):
        raise UsageError(f"will not overwrite {path}, which is not a samebits trace")
    for old in (path, f"{path}-journal", format.failure_marker(path)):
        with suppress(FileNotFoundError):
            os.remove(old)


def begin(target: Target, plan: Plan, threads: int | None) -> None:
    """Make the empty trace that the plan names, for the run to fill."""
    assert plan.trace is not None
    machine = describe_machine(environment_for(plan, threads)) | {"--fix seed": plan.seed}
    try:
        format.create(
            plan.trace, command=target.text, folder=os.getcwd(), environment=machine, key=plan.key, poison=plan.poison
        )
    except sqlite3.Error as error:
        raise UsageError(f"cannot write the trace {plan.trace}: {error}") from None


def conclude(trace: Trace, status: int, stopped: bool) -> None:
    """Write how the run ended. Until this is written, a trace counts as cut short."""
    streams = trace.streams().values()
    limited = has_reached_last_step(streams)
    with suppress(sqlite3.Error):
        ops = sum(stream.length for stream in streams)
        format.describe(
            trace.path, status=status, stopped=stopped, limited=limited, incomplete=trace.is_incomplete(), ops=ops
        )
        with suppress(FileNotFoundError):
            os.remove(format.failure_marker(trace.path))


def has_reached_last_step(streams: Collection[StreamInfo]) -> bool:
    """Whether `--steps` has ended a process, and every process that takes steps has ended."""
    is_limited = any(stream.process.ending == Ending.LIMIT for stream in streams)
    return is_limited and all(stream.process.ending for stream in streams if stream.steps)
