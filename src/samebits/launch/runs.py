"""Makes the runs of a check: each in a fresh process, with a temporary trace and with its outputs captured."""

import os
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial

from samebits.launch import trace_file
from samebits.launch.capture import contents
from samebits.launch.capture.capture import Capture
from samebits.launch.inputs import Inputs, refuse_named_pipes
from samebits.launch.supervisor import supervising, wait
from samebits.launch.target import Target
from samebits.launch.variables import environment_for, variables_for_pins
from samebits.outputs.masks import Masker
from samebits.outputs.output import Outputs
from samebits.processes.plan import Plan
from samebits.trace.loading import Workers
from samebits.trace.reader import StreamInfo, Trace

_LAST_BYTES, _LAST_LINES = 8000, 15


@dataclass(frozen=True)
class Run:
    """A run that has ended, with all that is needed to start it again."""

    # Its place among all the runs of the check, from 1.
    number: int
    trace: Trace
    plan: Plan
    threads: int | None
    hash_seed: int
    seconds: float
    # The file that holds its standard error.
    log: str
    capture: Capture
    # None if it was stopped for having gone far enough. Its contents last only if others are compared with it.
    outputs: Outputs | None

    def last_output(self) -> str:
        """The last few lines that the target printed, with its errors at the end."""
        with open(self.log, "rb") as file:
            file.seek(max(os.path.getsize(self.log) - _LAST_BYTES, 0))
            parts = (part.decode(errors="replace").splitlines() for part in (self.capture.last_printed, file.read()))
            return "\n".join([line for part in parts for line in part][-_LAST_LINES:])


class Launcher:
    """Runs one target as often as it is asked. The runs' traces and logs last until its `with` block ends."""

    def __init__(self, target: Target, progress: Callable[[str], None]) -> None:
        self.target, self._progress = target, progress
        self._count = 0
        self._first: Trace | None = None
        self._open = ExitStack()

    def __enter__(self) -> "Launcher":
        refuse_named_pipes(self.target.argv)
        self._supervisor = self._open.enter_context(supervising())
        self._inputs = Inputs(self._supervisor.folder)
        return self

    def __exit__(self, *error: object) -> None:
        self._open.close()

    def run(
        self, title: str, plan: Plan, threads: int | None, hash_seed: int, stop: Callable[[Trace], bool] | None = None
    ) -> Run:
        """Run the target to its end, or until `stop` says so."""
        self._count += 1
        path = os.path.join(self._supervisor.folder, f"{self._count}.trace")
        capture = Capture(self._supervisor.folder, str(self._count), recorded=False)
        plan, log, started = replace(plan, trace=path, notes=capture.notes_folder), f"{path}.log", time.monotonic()
        trace_file.begin(self.target, plan, threads)
        environment = environment_for(plan, threads, hash_seed) | variables_for_pins(plan.pins)
        trace = self._open.enter_context(closing(Trace(path)))
        if self._first:
            trace.follow(self._first)
        self._first = self._first or trace
        with open(log, "wb") as output, self._inputs.from_the_beginning():
            process = capture.start(partial(self._supervisor.start, self.target, environment, True, stderr=output))
        self._supervisor.guard(process.pid)
        try:
            stopped = wait(process, trace, partial(self._show_progress, title), stop)
        finally:
            self._supervisor.end(process, process.pid)
            capture.close()
        self._inputs.check()
        trace_file.conclude(trace, process.returncode, stopped)
        seconds, outputs = time.monotonic() - started, None
        if not stopped or trace.about.get("limited") or plan.follows_lines:
            self._progress(f"{title}: reading its outputs")
            outputs = capture.outputs(trace)
            if self._count == 1 or plan.workers == Workers.OWN.value:
                outputs.items = contents.kept(outputs.items, capture.folder, Masker(outputs.circumstances))
        return Run(self._count, trace, plan, threads, hash_seed, seconds, log, capture, outputs)

    def _show_progress(self, title: str, streams: Collection[StreamInfo]) -> None:
        ops, steps = sum(stream.length for stream in streams), max((stream.steps for stream in streams), default=0)
        self._progress(f"{title}: {ops:,} ops, {steps:,} steps")
