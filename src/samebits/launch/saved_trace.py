"""Puts the trace of `samebits record` where the user asked for it.

The trace grows in a hidden folder beside that path, and a whole file is renamed to the path now and then. Nothing is
written there in place, so the path always holds a sound trace, and a reader that keeps it open is in nobody's way.
"""

import os
import shutil
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from samebits.base.errors import UsageError
from samebits.launch import trace_file
from samebits.trace import format
from samebits.trace.reader import Trace, is_trace

# Copies of the growing trace take no more than this share of the time, and write no more than this in a second.
_SHARE_OF_TIME, _BYTES_A_SECOND = 0.02, 5_000_000
_FEWEST_SECONDS = 1


class SavedTrace:
    """The user's `path`, and the `growing` trace that is to take its place."""

    def __init__(self, path: str, folder: str) -> None:
        self.path, self.folder = path, folder
        self.growing = os.path.join(folder, "trace")
        self._next_copy = 0.0
        self._copied: tuple[int, int] | None = None

    @classmethod
    def beside(cls, path: str) -> "SavedTrace":
        """Make the hidden folder, and raise UsageError if anything but a trace or an empty file is at the path."""
        _check_replaceable(path)
        try:
            folder = tempfile.mkdtemp(prefix=".samebits-", dir=os.path.dirname(os.path.abspath(path)))
            # A job may refuse to start from a repository that has changes.
            Path(folder, ".gitignore").write_text("*")
            return cls(path, folder)
        except OSError as error:
            raise UsageError(f"cannot write the trace {path}: {error.strerror}") from None

    def keeps_earlier(self, trace: Trace) -> bool:
        """Whether an earlier trace is at the path, while the new one shows no sign that the user's code has begun.

        Once it has begun, the earlier trace must go, or `diff` would take it for this run's.
        """
        if not os.path.isfile(self.path) or not os.path.getsize(self.path) or trace.has_ops():
            return False
        return not any(process.facts.get("files") for process in trace.processes().values())

    def copy_if_due(self, trace: Trace) -> None:
        """Put a copy of the growing trace at the path, for a reader, and in case every process is killed."""
        began, draft = time.monotonic(), os.path.join(self.folder, "copy")
        if began < self._next_copy:
            return
        size = 0
        try:
            status = os.stat(self.growing)
            if (status.st_mtime_ns, status.st_size) == self._copied or self.keeps_earlier(trace):
                return
            size = status.st_size
            shutil.copyfile(self.growing, draft)
            self._put(draft)
            self._copied = status.st_mtime_ns, status.st_size
        except (OSError, UsageError):
            with suppress(OSError):
                os.remove(draft)
        now = time.monotonic()
        self._next_copy = now + max(_FEWEST_SECONDS, (now - began) / _SHARE_OF_TIME, size / _BYTES_A_SECOND)

    def save(self) -> None:
        """Move the trace itself to the path."""
        try:
            self._put(self.growing)
        except OSError as error:
            raise UsageError(f"cannot write the trace {self.path}: {error.strerror}") from None

    def remove_folder(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def rescue_command(self) -> list[str]:
        """The command that saves what was recorded, for when this process has been killed."""
        code = f"import sys; sys.path[:] = sys.argv[3:]; from {__name__} import rescue; rescue(*sys.argv[1:3])"
        return [sys.executable, "-I", "-c", code, os.path.abspath(self.path), self.folder, *sys.path]

    def _put(self, file: str) -> None:
        _check_replaceable(self.path)
        # These belong to the file that is replaced. SQLite would apply its journal to the new one.
        for old in (f"{self.path}-journal", f"{self.path}-wal", format.failure_marker(self.path)):
            with suppress(FileNotFoundError):
                os.remove(old)
        os.replace(file, self.path)


def rescue(path: str, folder: str) -> None:
    """Save what a killed `record` had been sent. The trace has no status, and so counts as cut short."""
    saved = SavedTrace(path, folder)
    with suppress(UsageError), closing(Trace(saved.growing)) as trace:
        trace_file.update(trace)
        if not saved.keeps_earlier(trace):
            saved.save()
    saved.remove_folder()


def _check_replaceable(path: str) -> None:
    if os.path.exists(path) and (not os.path.isfile(path) or (os.path.getsize(path) and not is_trace(path))):
        raise UsageError(f"will not overwrite {path}, which is not a samebits trace")
