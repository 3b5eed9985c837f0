"""Gives every run the same input: on standard input, and on each other descriptor that we inherited."""

import fcntl
import os
import stat
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from samebits.base.errors import UsageError


class Inputs:
    """The inputs that a run would use up, such as the pipe behind `train.py <(echo hello)`."""

    def __init__(self, folder: str) -> None:
        self._shared = {
            number: _SharedInput(number, os.path.join(folder, f"input-{number}")) for number in _inherited()
        }

    @contextmanager
    def from_the_beginning(self) -> Iterator[None]:
        """A block in which our own descriptors read from the beginning, for a run to inherit."""
        for number, shared in self._shared.items():
            _move(shared.open(), number)
        try:
            yield
        finally:
            # A pipe's feeder ends when the run has closed the last end that reads.
            for number, shared in self._shared.items():
                os.dup2(shared.source, number)

    def check(self) -> None:
        """Raise UsageError if some input could not be kept."""
        for number, shared in self._shared.items():
            if shared.error:
                what = f"the input on descriptor {number}" if number else "the standard input"
                raise UsageError(f"cannot keep {what} for the other runs: {shared.error}")


def _move(descriptor: int, number: int) -> None:
    os.dup2(descriptor, number)
    os.close(descriptor)


def _inherited() -> list[int]:
    """Standard input, and the inherited descriptors that only read a file or a pipe."""
    reading, written = {}, set()
    for number in map(int, os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ()):
        with suppress(OSError):
            status = os.fstat(number)
            if number > 2 and os.get_inheritable(number):
                if fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
                    written.add((status.st_dev, status.st_ino))
                elif stat.S_ISFIFO(status.st_mode) or stat.S_ISREG(status.st_mode):
                    reading[number] = status.st_dev, status.st_ino
    # A pipe of which we hold both ends, such as make's job server, is no input.
    return [0, *(number for number, file in reading.items() if file not in written)]


def refuse_named_pipes(arguments: Sequence[str]) -> None:
    """Raise UsageError for an argument on which the second run would wait for ever."""
    for path in (part for word in arguments for part in (word, word.partition("=")[2])):
        with suppress(OSError):
            if stat.S_ISFIFO(os.stat(path).st_mode) and not path.startswith(("/dev/", "/proc/")):
                raise UsageError(f"{path} is a named pipe, which only one run could read: write <(cat {path}) instead")


class _SharedInput:
    """One input, kept in a spool file so that each run can read it from the beginning.

    It is read only as far as some run has asked, so an input that never ends or never comes holds nothing up.
    """

    def __init__(self, number: int, spool: str) -> None:
        self.source = os.dup(number)
        self._spool = os.open(spool, os.O_RDWR | os.O_CREAT, 0o600)
        self._size, self._ended = 0, False
        self._lock = threading.Lock()
        # Why the spool could not be written.
        self.error: OSError | None = None
        self._file_start = os.lseek(self.source, 0, os.SEEK_CUR) if os.path.isfile(self.source) else None

    def open(self) -> int:
        """Open a descriptor that reads from the beginning. The caller closes it."""
        if os.isatty(self.source):
            return os.open(os.devnull, os.O_RDONLY)
        if self._file_start is not None:
            os.lseek(self.source, self._file_start, os.SEEK_SET)
            return os.dup(self.source)
        reader, writer = os.pipe()
        threading.Thread(target=self._feed, args=(writer,), daemon=True).start()
        return reader

    def _feed(self, writer: int) -> None:
        """Copy the input to one run's pipe, until either ends."""
        at = 0
        with suppress(BrokenPipeError):
            while chunk := self._chunk(at):
                at += os.write(writer, chunk)
        os.close(writer)

    def _chunk(self, at: int) -> bytes:
        """The input's next bytes from the offset `at`, or none at its end."""
        if at == self._size:
            with self._lock:
                if at == self._size and not self._ended:
                    self._fetch()
        return os.pread(self._spool, min(self._size - at, 1 << 16), at)

    def _fetch(self) -> None:
        """Add the next piece of our own input to the spool."""
        chunk = b""
        with suppress(OSError):
            chunk = os.read(self.source, 1 << 16)
        self._ended = not chunk
        try:
            while chunk:
                written = os.pwrite(self._spool, chunk, self._size)
                self._size, chunk = self._size + written, chunk[written:]
        except OSError as error:
            self.error, self._ended = error, True
