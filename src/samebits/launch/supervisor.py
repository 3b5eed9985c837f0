"""Starts a target's process, waits for it, and ends it with all that it started."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO

from samebits.base.errors import UsageError
from samebits.launch import reaper
from samebits.launch.target import Target
from samebits.launch.trace_file import has_reached_last_step
from samebits.trace.reader import StreamInfo, Trace

_POLL_SECONDS = 0.1
_SECONDS_TO_UNWIND = 2
_SECONDS_AFTER_LAST_STEP = 10


class Supervisor:
    """Looks after one run at a time. `supervising` makes one."""

    def __init__(self, folder: str, to_reaper: IO[bytes]) -> None:
        # A temporary folder. Its path is also the token by which the reaper knows our runs' processes.
        self.folder = folder
        self._to_reaper = to_reaper

    def start(
        self,
        target: Target,
        environment: Mapping[str, str],
        new_session: bool,
        stdin: int | None = None,
        output: IO[bytes] | None = None,
    ) -> subprocess.Popen[bytes]:
        """Start the target. Its input and output are ours, unless they are given."""
        try:
            return subprocess.Popen(
                target.argv,
                env={**environment, reaper.TOKEN_VARIABLE: self.folder},
                stdin=stdin,
                stdout=output,
                stderr=output,
                start_new_session=new_session,
            )
        except OSError as error:
            raise UsageError(f"cannot run {target.argv[0]}: {error.strerror}") from None

    def guard(self, group: int | None) -> None:
        """Tell the reaper which process group to kill if we die."""
        with suppress(BrokenPipeError):
            self._to_reaper.write(b"%d\n" % (group or 0))

    def end(self, process: subprocess.Popen[bytes], group: int | None) -> None:
        """End the target if it still runs, and whatever it has left behind."""
        try:
            if process.poll() is None:
                # As with Ctrl-C, the script gets to remove its temporary files.
                os.kill(-group if group else process.pid, signal.SIGINT)
                process.wait(_SECONDS_TO_UNWIND)
        except (subprocess.TimeoutExpired, ProcessLookupError):
            pass
        finally:
            process.kill()
            reaper.kill_run(group, self.folder)
            process.wait()
            self.guard(None)


@contextmanager
def supervising() -> Iterator[Supervisor]:
    """Provide a supervisor, whose folder and processes the reaper removes when the block ends or we are killed."""
    try:
        folder = tempfile.mkdtemp(prefix="samebits-")
    except OSError as error:
        raise UsageError(f"cannot make a folder for the traces: {error}") from None
    command = [sys.executable, "-I", "-S", reaper.__file__, folder]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0, start_new_session=True
    )
    assert process.stdin is not None
    # In a `with` block, `Popen` would not wait for the reaper after a KeyboardInterrupt.
    try:
        yield Supervisor(folder, process.stdin)
    finally:
        process.stdin.close()
        process.wait()


def wait(
    process: subprocess.Popen[bytes],
    trace: Trace,
    progress: Callable[[Collection[StreamInfo]], None] | None = None,
    stop: Callable[[Trace], bool] | None = None,
) -> bool:
    """Wait until the run ends, or has to be stopped, and return whether it has to be."""
    deadline = float("inf")
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_SECONDS)
            return False
        streams = trace.streams().values()
        if progress:
            progress(streams)
        # A parent may wait for ever for a child that `--steps` has ended.
        if has_reached_last_step(streams):
            deadline = min(deadline, time.monotonic() + _SECONDS_AFTER_LAST_STEP)
        if time.monotonic() > deadline or (stop and stop(trace)):
            return True
