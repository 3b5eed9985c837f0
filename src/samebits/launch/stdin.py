"""Gives every run the same standard input."""

import os
import threading
from contextlib import suppress


class SharedInput:
    """Our own standard input, kept in a spool file so that each run can read it from the beginning.

    It is read only as far as some run has asked, so an input that never ends or never comes holds nothing up.
    """

    def __init__(self, spool: str) -> None:
        self._spool = os.open(spool, os.O_RDWR | os.O_CREAT, 0o600)
        self._size, self._ended = 0, False
        self._lock = threading.Lock()
        # Why the spool could not be written.
        self.error: OSError | None = None
        self._file_start = os.lseek(0, 0, os.SEEK_CUR) if os.path.isfile(0) else None

    def open(self) -> int:
        """Open a descriptor that reads from the beginning. The caller closes it."""
        if os.isatty(0):
            return os.open(os.devnull, os.O_RDONLY)
        if self._file_start is not None:
            os.lseek(0, self._file_start, os.SEEK_SET)
            return os.dup(0)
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
            chunk = os.read(0, 1 << 16)
        self._ended = not chunk
        try:
            while chunk:
                written = os.pwrite(self._spool, chunk, self._size)
                self._size, chunk = self._size + written, chunk[written:]
        except OSError as error:
            self.error, self._ended = error, True
