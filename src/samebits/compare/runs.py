"""Makes the runs of a comparison, and reads each rank's steps from their logs."""

import os
import signal
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, pairwise

from samebits.launch.inputs import Inputs, refuse_named_pipes
from samebits.launch.plans import Options, untraced_plan
from samebits.launch.supervisor import supervising
from samebits.launch.target import Target
from samebits.launch.variables import environment_for
from samebits.trace.flow import Log, Node, Step, Wish, paths_in

_POLL_SECONDS, _SECONDS_AFTER_LAST_STEP = 0.02, 10
_LAST_BYTES, _LAST_LINES = 8000, 15


class Training:
    """One rank's steps. Processes that follow each other, as a job and its resume do, count as one."""

    def __init__(self, logs: list[Log]) -> None:
        self._logs, self._starts = logs, [0, *accumulate(map(len, logs))]
        self.step = lru_cache(8)(self._step)
        self.nodes = lru_cache(8)(self._nodes)

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Step]:
        return map(self.step, range(len(self)))

    def own_number(self, step: int) -> int:
        """How many steps this step's process had taken before it."""
        return step - self._starts[bisect_right(self._starts, step) - 1]

    def _log_of(self, step: int) -> Log:
        return self._logs[bisect_right(self._starts, step) - 1]

    def _step(self, step: int) -> Step:
        return self._log_of(step).step(self.own_number(step))

    def _nodes(self, step: int) -> dict[int, Node]:
        """The nodes since the step before."""
        return {node.number: node for node in self._log_of(step).nodes(self.own_number(step))}

    def step_of(self, node: int, reader: int) -> int:
        """The step in which a node was made, which is read in the step `reader`."""
        first = reader - self.own_number(reader)
        if reader == first or node >= self.step(reader - 1).end:
            return reader
        if reader - 1 == first or node >= self.step(reader - 2).end:
            return reader - 1
        if node < self.step(first).end:
            return first
        return first + bisect_right(range(first, reader), node, key=lambda step: self.step(step).end)


@dataclass(frozen=True)
class Run:
    """A run that has ended."""

    target: Target
    folder: str
    logs: list[Log]
    status: int

    def ranks(self) -> dict[int, Training]:
        by_rank: dict[int, list[Log]] = {}
        for log in filter(len, self.logs):
            by_rank.setdefault(log.step(0).rank, []).append(log)
        return {rank: Training(_in_order(logs)) for rank, logs in sorted(by_rank.items())}

    def failure(self) -> str | None:
        """How the target failed, if it did. One that was ended for having taken enough steps has not."""
        if not self.status or _is_limited(self.logs):
            return None
        return (
            f"exit code {self.status}"
            if self.status > 0
            else f"signal {-self.status} ({signal.strsignal(-self.status)})"
        )

    def last_output(self) -> str:
        with open(f"{self.folder}.log", "rb") as file:
            file.seek(max(os.path.getsize(file.name) - _LAST_BYTES, 0))
            return "\n".join(file.read().decode(errors="replace").splitlines()[-_LAST_LINES:])


def _in_order(logs: list[Log]) -> list[Log]:
    """By time; but processes that train side by side have no order in time that would repeat, and go by name."""
    by_time = sorted(logs, key=lambda log: log.step(0).time)
    follow = all(a.step(len(a) - 1).time <= b.step(0).time for a, b in pairwise(by_time))
    return by_time if follow else logs


def _is_limited(logs: list[Log]) -> bool:
    """Whether `--steps` has ended a process, and every process that takes steps has ended."""
    return any(log.facts and log.facts.is_limited for log in logs) and all(log.facts for log in logs if len(log))


class Runner:
    """Runs targets one after another. Their logs last until its `with` block ends."""

    def __init__(self, options: Options, progress: Callable[[str], None]) -> None:
        self.options, self._progress, self._count, self._open = options, progress, 0, ExitStack()

    def __enter__(self) -> "Runner":
        self._supervisor = self._open.enter_context(supervising())
        self._inputs = Inputs(self._supervisor.folder)
        return self

    def __exit__(self, *error: object) -> None:
        self._open.close()

    def run(
        self, title: str, target: Target, steps: int | None = None, wish: Wish | None = None, follows_ops: bool = True
    ) -> Run:
        """Run a target to its end, or for so many steps."""
        refuse_named_pipes(target.argv)
        self._count += 1
        os.mkdir(folder := os.path.join(self._supervisor.folder, f"run-{self._count}"))
        limit = min(filter(None, (steps, self.options.steps)), default=None)
        plan = replace(untraced_plan(self.options), flow=folder, steps=limit, wish=wish, follows_ops=follows_ops)
        environment = environment_for(plan, self.options.threads)
        with open(f"{folder}.log", "wb") as output, self._inputs.from_the_beginning():
            process = self._supervisor.start(target, environment, True, output.fileno(), output)
        self._supervisor.guard(process.pid)
        logs: dict[str, Log] = {}
        try:
            deadline = float("inf")
            while process.poll() is None and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
                _refresh(logs, folder)
                self._progress(f"{title}: {max(map(len, logs.values()), default=0):,} steps")
                # A parent may wait for ever for a child that `--steps` has ended.
                if _is_limited(list(logs.values())):
                    deadline = min(deadline, time.monotonic() + _SECONDS_AFTER_LAST_STEP)
        finally:
            self._supervisor.end(process, process.pid)
        self._inputs.check()
        _refresh(logs, folder)
        return Run(target, folder, [logs[path] for path in sorted(logs)], process.returncode)


def _refresh(logs: dict[str, Log], folder: str) -> None:
    for path in paths_in(folder):
        logs.setdefault(path, Log(path)).refresh()
