"""Passes the signals that `samebits record` gets on to its target, so that each reaches the target once.

A signal for the whole job, as from a terminal, `timeout` or a scheduler, reaches the target by itself. One for our
process alone does not. A witness process stands beside the target, in the same process group and with the same
arguments, and a signal that it got too is not passed on.
"""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from samebits.launch import witness

_NAMES = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "VTALRM", "PROF", "XCPU", "URG", "PWR", "CONT", "WINCH")
_PASSED_ON = [int(number) for name in _NAMES if (number := getattr(signal, f"SIG{name}", None))]
_PASSED_ON += range(getattr(signal, "SIGRTMIN", 1), getattr(signal, "SIGRTMAX", 0) + 1)
# How long a sender may take to go through a job's processes one by one.
_SECONDS_APART = 0.25


@contextmanager
def held_back() -> Iterator[None]:
    """A block in which those signals wait. A process that is started in it begins with them blocked."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Relay(ExitStack):
    """While it is open, none of those signals ends this process. They wait until `begin` names the target."""

    def __init__(self, arguments: Sequence[str]) -> None:
        super().__init__()
        self._arguments = arguments
        # The signals that came, and those of them that came to this process alone.
        self.received: set[int] = set()
        self.passed_on: set[int] = set()
        self.ignored = {number for number in _PASSED_ON if signal.getsignal(number) == signal.SIG_IGN}
        self._witnessed_at: dict[int, float] = {}

    def __enter__(self) -> "Relay":
        # `pkill -f train.py` is to find the witness too.
        command = [sys.executable, "-I", "-S", witness.__file__, ",".join(map(str, _PASSED_ON)), *self._arguments]
        with held_back():
            self._witness = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.enter_context(self._witness)
        assert self._witness.stdin and self._witness.stdout
        self._questions, self._answers = self._witness.stdin.fileno(), self._witness.stdout.fileno()
        self._signals, self._wakeup = os.pipe()
        self.callback(os.close, self._signals)
        self.callback(os.close, self._wakeup)
        os.set_blocking(self._wakeup, False)
        self.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(self._wakeup))
        # The target is to inherit what was ignored, as under `nohup`.
        self._catch(set(_PASSED_ON) - self.ignored)
        return self

    def begin(self, process: subprocess.Popen[bytes]) -> None:
        """Pass signals on to this process, from a thread, so that a slow disk delays none."""
        self._catch(self.ignored)
        # What came before the target existed cannot have reached it.
        self._ask_witness()
        self._witnessed_at.clear()
        thread = threading.Thread(target=self._relay, args=(process,), daemon=True)
        thread.start()
        self.callback(thread.join)
        self.callback(os.write, self._wakeup, b"\0")

    def _catch(self, numbers: set[int]) -> None:
        for number in numbers:
            self.callback(signal.signal, number, signal.signal(number, lambda got, _: self.received.add(got)))

    def _relay(self, process: subprocess.Popen[bytes]) -> None:
        sources = [self._signals, self._answers]
        while True:
            if self._signals not in select.select(sources, [], [])[0]:
                if not self._hear_witness():
                    sources = [self._signals]
                continue
            came_at, numbers = time.monotonic(), os.read(self._signals, 4096)
            if 0 in numbers:
                return
            time.sleep(_SECONDS_APART)
            self._ask_witness()
            for number in dict.fromkeys(numbers):
                # A second one, as `timeout` sends, finds the same entry.
                if self._witnessed_at.get(number, -1.0) < came_at - _SECONDS_APART or _has_left_our_group(process):
                    self.passed_on.add(number)
                    process.send_signal(number)

    def _ask_witness(self) -> None:
        """Take in every signal that the witness has got so far."""
        with suppress(BrokenPipeError):
            os.write(self._questions, b"?")
            while (heard := self._hear_witness()) and 0 not in heard:
                pass

    def _hear_witness(self) -> bytes:
        heard = os.read(self._answers, 4096)
        self._witnessed_at |= dict.fromkeys(heard, time.monotonic())
        return heard


def _has_left_our_group(process: subprocess.Popen[bytes]) -> bool:
    try:
        return os.getpgid(process.pid) != os.getpgrp()
    except ProcessLookupError:
        return False
