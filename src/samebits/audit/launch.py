"""Running ops in a worker process, and in a new one whenever an op ends it."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from samebits.audit.callers.devices import Device, NoSuchDevice
from samebits.audit.examine import blank_findings
from samebits.audit.messages import Ready, Request
from samebits.audit.op import Op
from samebits.audit.result import Finding, Status
from samebits.base.errors import TooOldError

PATIENCE_SECONDS = 300
# The user's folder is left off the path, where a file such as torch.py would stand in for the framework.
_START = "import sys; sys.path[:] = filter(None, sys.path); from samebits.audit.worker import main; main()"


class WorkerEnded(Exception):
    """A worker ended or hung before it answered. The message says how, and follows the words "its process"."""


@dataclass(frozen=True)
class Job:
    """Which framework and device to audit, and whether with determinism on, or portable mode too."""

    framework: str
    device: Device
    fix: bool
    portable: bool = False


class _Worker(ExitStack):
    """A worker process, which is killed when the block ends."""

    def start(self, request: Request, variables: Mapping[str, str]) -> None:
        self._log, self._unread = self.enter_context(tempfile.TemporaryFile()), b""  # noqa: SIM115
        self._channel, theirs = os.pipe()
        self.callback(os.close, self._channel)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, json.dumps(request), str(theirs)],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env={**os.environ, **variables},
                pass_fds=[theirs],
                # Ctrl-C must reach only us, or it would look like a crash.
                start_new_session=True,
            )
        finally:
            os.close(theirs)
        self.callback(self._process.wait)
        self.callback(self._process.kill)

    def receive(self) -> Any:
        """Wait for the worker's next message, and return it."""
        while b"\n" not in self._unread:
            if not select.select([self._channel], [], [], PATIENCE_SECONDS)[0]:
                raise WorkerEnded(f"gave no answer in {PATIENCE_SECONDS} seconds")
            if not (data := os.read(self._channel, 1 << 16)):
                raise WorkerEnded(self._ending())
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        return json.loads(line)

    def _ending(self) -> str:
        """Wait for the worker to end, and say how it did, with the last line that it printed."""
        code = self._process.wait()
        if code < 0:
            return f"was ended by signal {-code} ({signal.strsignal(-code)})"
        self._log.seek(max(os.fstat(self._log.fileno()).st_size - 2000, 0))
        last = self._log.read().decode(errors="replace").strip().rpartition("\n")[2][:300]
        return f"exited with code {code}: {last}" if last else f"exited with code {code}"


def examine_in_workers(
    job: Job, ops: Sequence[Op], variables: Mapping[str, str], digests_only: bool, on_ready: Callable[[Ready], None]
) -> Generator[list[Finding], None, None]:
    """Yield each op's findings, from workers with these environment variables. Each tells `on_ready` of its framework.

    It raises `NoSuchDevice`, `TooOldError`, or `WorkerEnded` if the framework cannot even be loaded.
    """
    done = 0
    while done < len(ops):
        with _Worker() as worker:
            names = [op.name for op in ops[done:]]
            request = Request(
                framework=job.framework,
                device=job.device,
                fix=job.fix,
                portable=job.portable,
                digests_only=digests_only,
                ops=names,
            )
            worker.start(request, variables)
            if (ready := worker.receive()) is None:
                raise NoSuchDevice
            if isinstance(ready, str):
                raise TooOldError(ready)
            on_ready(ready)
            for op in ops[done:]:
                done += 1
                try:
                    yield [Finding(**found) for found in worker.receive()]
                except WorkerEnded as ending:
                    findings = blank_findings(op, job.framework)
                    for finding in findings:
                        finding.status, finding.note = Status.CRASHED, f"its process {ending}"
                    yield findings
                    break
