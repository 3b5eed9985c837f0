"""Starts a target's process, waits for it, and ends it with all that it started."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from samebits.base.errors import UsageError
from samebits.launch import reaper, signals, trace_file
from samebits.launch.target import Target
from samebits.trace.reader import StreamInfo, Trace

_POLL_SECONDS = 0.1
_NAP_SECONDS = 0.005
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
        stdout: int,
        stderr: IO[bytes] | None = None,
    ) -> subprocess.Popen[bytes]:
        """Start the target. It inherits the descriptors that we did, but for those that are given."""
        try:
            return subprocess.Popen(
                target.argv,
                env={**environment, reaper.TOKEN_VARIABLE: self.folder},
                stdout=stdout,
                stderr=stderr,
                start_new_session=new_session,
                close_fds=False,
            )
        except OSError as error:
            raise cannot_start(target, error) from None

    def left_in_our_group(self) -> list[int]:
        """The run's processes that still exist, and share our process group."""
        found = []
        for pid in reaper.processes_of(self.folder):
            with suppress(ProcessLookupError):
                if os.getpgid(pid) == os.getpgrp():
                    found.append(pid)
        return found

    def guard(self, group: int | None) -> None:
        """Tell the reaper which process group to kill if we die."""
        with suppress(BrokenPipeError):
            self._to_reaper.write(b"%d\n" % (group or 0))

    def release(self) -> None:
        """Let whatever the target has left running go on, as an upload in the background would without us."""
        with suppress(BrokenPipeError):
            self._to_reaper.write(reaper.RELEASE)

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


def cannot_start(target: Target, error: OSError) -> UsageError:
    """The error to raise when the system will not run a file that exists."""
    whys = {errno.ENOENT: "the interpreter that it names does not exist", errno.ENOEXEC: "it has no #! line"}
    return UsageError(f"cannot run {target.argv[0]}: {whys.get(error.errno or 0, error.strerror)}")


@contextmanager
def supervising(if_killed: Sequence[str] = ()) -> Iterator[Supervisor]:
    """Provide a supervisor, whose folder and processes the reaper removes when the block ends or we are killed.

    If we are killed, the reaper then runs the command `if_killed`.
    """
    try:
        folder = tempfile.mkdtemp(prefix="samebits-")
    except OSError as error:
        raise UsageError(f"cannot make a folder for the traces: {error}") from None
    command = [sys.executable, "-I", "-S", reaper.__file__, folder, *if_killed]
    # A scheduler signals every process of a job, and the reaper is to outlive them.
    with signals.held_back():
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0, start_new_session=True
        )
    assert process.stdin is not None
    # In a `with` block, `Popen` would not wait for the reaper after a KeyboardInterrupt.
    try:
        yield Supervisor(folder, process.stdin)
    finally:
        with suppress(BrokenPipeError):
            process.stdin.write(reaper.FAREWELL)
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
        # `Popen.wait` sleeps ever longer, and would notice the end up to 50 ms late.
        for _ in range(round(_POLL_SECONDS / _NAP_SECONDS)):
            if process.poll() is not None:
                return False
            time.sleep(_NAP_SECONDS)
        trace_file.update(trace)
        streams = trace.streams().values()
        if progress:
            progress(streams)
        # A parent may wait for ever for a child that `--steps` has ended.
        if trace_file.has_reached_last_step(streams):
            deadline = min(deadline, time.monotonic() + _SECONDS_AFTER_LAST_STEP)
        if time.monotonic() > deadline or (stop and stop(trace)):
            return True
