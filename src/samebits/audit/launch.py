"""Running ops in a worker, and in a new one whenever an op ends it."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from samebits.audit.callers.caller import NoSuchDevice
from samebits.audit.examine import blank_findings
from samebits.audit.op import Op
from samebits.audit.result import Finding

PATIENCE_SECONDS = 300
# The user's folder is left off the path, where a file such as torch.py would stand in for the framework.
_START = "import sys; sys.path[:] = filter(None, sys.path); from samebits.audit.worker import main; main()"


class WorkerEnded(Exception):
    """It says how."""


@dataclass(frozen=True)
class Job:
    framework: str
    device: tuple[str, int]
    fix: bool


class _Worker(ExitStack):
    def start(self, job: Mapping[str, object], variables: Mapping[str, str]) -> None:
        self._log, self._unread = self.enter_context(tempfile.TemporaryFile()), b""  # noqa: SIM115
        self._channel, theirs = os.pipe()
        self.callback(os.close, self._channel)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, json.dumps({**job, "channel": theirs})],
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
        while b"\n" not in self._unread:
            if not select.select([self._channel], [], [], PATIENCE_SECONDS)[0]:
                raise WorkerEnded(f"gave no answer in {PATIENCE_SECONDS} seconds")
            if not (data := os.read(self._channel, 1 << 16)):
                raise WorkerEnded(self._ending())
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        return json.loads(line)

    def _ending(self) -> str:
        code = self._process.wait()
        if code < 0:
            return f"was ended by signal {-code} ({signal.strsignal(-code)})"
        self._log.seek(max(os.fstat(self._log.fileno()).st_size - 2000, 0))
        last = self._log.read().decode(errors="replace").strip().rpartition("\n")[2][:300]
        return f"exited with code {code}" + f": {last}" * bool(last)


def examined(
    job: Job, ops: Sequence[Op], facts: dict[str, Any], variables: Mapping[str, str], once: bool = False
) -> Generator[list[Finding], None, None]:
    """Each op's findings. `facts` is filled with what the worker says of its framework.

    Raises `NoSuchDevice`, or `WorkerEnded` if the framework cannot even be loaded.
    """
    done = 0
    while done < len(ops):
        with _Worker() as worker:
            worker.start({**vars(job), "once": once, "ops": [op.name for op in ops[done:]]}, variables)
            if (ready := worker.receive()) is None:
                raise NoSuchDevice
            facts.update(ready)
            for op in ops[done:]:
                done += 1
                try:
                    yield [Finding(**found) for found in worker.receive()]
                except WorkerEnded as ending:
                    findings = blank_findings(op, job.framework)
                    for finding in findings:
                        finding.status, finding.note = "crashed", f"its process {ending}"
                    yield findings
                    break
