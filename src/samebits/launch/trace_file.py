"""Writes the launcher's part of a trace: how the run is set up, what its processes send, and how it ended."""

import os
import sqlite3
import sys
from collections.abc import Collection
from contextlib import suppress

from samebits.base.errors import UsageError
from samebits.launch.environment import describe_machine
from samebits.launch.plans import flags_of
from samebits.launch.target import Target
from samebits.launch.variables import environment_for
from samebits.processes import unreached
from samebits.processes.plan import Plan
from samebits.trace import batches, format
from samebits.trace.format import Ending
from samebits.trace.reader import StreamInfo, Trace

# The traces that could not be written.
_given_up: set[str] = set()


def begin(target: Target, plan: Plan, threads: int | None) -> None:
    """Make the empty trace that the plan names, for the run to fill."""
    assert plan.trace is not None
    machine = describe_machine(environment_for(plan, threads)) | {"--fix seed": plan.seed}
    try:
        batches.begin(plan.trace)
        format.create(
            plan.trace, command=target.text, folder=os.getcwd(), environment=machine, key=plan.key, poison=plan.poison
        )
        unseen = unreached.in_command(target.argv)
        format.describe(plan.trace, detail=plan.detail, options=flags_of(plan, threads), unseen=unseen)
    except (sqlite3.Error, OSError) as error:
        raise UsageError(f"cannot write the trace {plan.trace}: {error}") from None


def update(trace: Trace) -> None:
    """Add what the run's processes have sent. If that fails, the trace is marked as incomplete, and the run goes on."""
    if trace.path in _given_up:
        batches.discard(trace.path)
        return
    try:
        batches.collect(trace.path)
    except (sqlite3.Error, OSError, ValueError, OverflowError) as error:
        give_up(trace, error)


def give_up(trace: Trace, error: Exception) -> None:
    """Add no more rows to the trace, and say so."""
    _given_up.add(trace.path)
    with suppress(OSError):
        print(f"samebits: the trace is cut short, since it cannot be written: {error}", file=sys.stderr)


def has_lost_rows(trace: Trace) -> bool:
    return trace.path in _given_up or batches.has_loss(trace.path)


def conclude(trace: Trace, status: int, stopped: bool) -> None:
    """Write how the run ended. Until this is written, a trace counts as cut short."""
    update(trace)
    streams = trace.streams().values()
    limited = has_reached_last_step(streams)
    with suppress(sqlite3.Error):
        ops = sum(stream.length for stream in streams)
        incomplete = has_lost_rows(trace)
        if not (status or incomplete or trace.processes() or trace.about["unseen"]):
            format.describe(trace.path, unseen=["any Python process of the target"])
        format.describe(trace.path, status=status, stopped=stopped, limited=limited, incomplete=incomplete, ops=ops)


def has_reached_last_step(streams: Collection[StreamInfo]) -> bool:
    """Whether `--steps` has ended a process, and every process that takes steps has ended."""
    is_limited = any(stream.process.ending == Ending.LIMIT for stream in streams)
    return is_limited and all(stream.process.ending for stream in streams if stream.steps)
