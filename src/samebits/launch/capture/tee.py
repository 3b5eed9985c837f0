"""Gives a run a standard output that a pump reads."""

import fcntl
import json
import os
import socket
import subprocess
import sys
import tty
from contextlib import suppress

from samebits.base.errors import UsageError
from samebits.launch import signals
from samebits.launch.capture import pump


class Tee:
    """Takes what is written to `descriptor`. With `passes_on`, our own standard output gets all of it."""

    def __init__(self, copy: str, most_bytes: int, passes_on: bool) -> None:
        self.digest, self.size, self.last_bytes = "", 0, b""
        # The path of the copy, or None if it could not hold everything.
        self.copy: str | None = copy
        open(copy, "w").close()
        # A job that would have had a terminal gets one.
        is_terminal = passes_on and os.isatty(1)
        source, self.descriptor = os.openpty() if is_terminal else os.pipe()
        if is_terminal:
            tty.setraw(self.descriptor)
            pump.copy_window_size(source)
        elif hasattr(fcntl, "F_SETPIPE_SZ"):
            with suppress(OSError):
                fcntl.fcntl(self.descriptor, fcntl.F_SETPIPE_SZ, pump.CHUNK)
        self.inode = os.fstat(self.descriptor).st_ino
        self._to_pump, theirs = socket.socketpair()
        # A scheduler signals every process of a job, and the pump is to outlive them.
        with theirs, signals.held_back():
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", pump.__file__, str(theirs.fileno()), copy, str(most_bytes)],
                stdin=source,
                stdout=None if passes_on else subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        os.close(source)

    def hand_over(self) -> None:
        """Close our own `descriptor`, now that the run holds it or has failed to start."""
        os.close(self.descriptor)

    def close(self) -> None:
        """Take what is left. Whatever a process writes later is passed on, but not taken."""
        with self._to_pump, self._to_pump.makefile() as answer, suppress(OSError, ValueError):
            self._to_pump.shutdown(socket.SHUT_WR)
            self.digest, self.size, last, is_whole = json.load(answer)
            self.last_bytes, self.copy = bytes.fromhex(last), self.copy if is_whole else None
        # It lives on for as long as a process that the run left behind may print.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.05)

    def check(self) -> None:
        """Raise UsageError if the pump did not live to tell what came."""
        if not self.digest:
            raise UsageError("cannot read the target's standard output: the process that took it was killed")
