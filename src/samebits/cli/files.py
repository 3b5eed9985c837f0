"""Checks and writes the files that the user asked a command for."""

import os
from pathlib import Path

from samebits.base.errors import UsageError


def check_writable(*paths: Path | None, inputs: tuple[str, ...] = ()) -> None:
    """Raise UsageError for a path that cannot be written, or that is one of the command's inputs.

    This comes before the runs, which may be long.
    """
    for path in filter(None, paths):
        if obstacle := _obstacle(path):
            raise UsageError(f"cannot write {path}: {obstacle}")
        if path.is_file() and any(os.path.isfile(other) and path.samefile(other) for other in inputs):
            raise UsageError(f"will not overwrite {path}, which is an input")


def _obstacle(path: Path) -> str | None:
    if path.is_dir():
        return "it is a folder"
    if not path.parent.is_dir():
        return "no such folder"
    return None if os.access(path if path.exists() else path.parent, os.W_OK) else "not allowed"


def write_whole(path: Path, text: str) -> None:
    """Write a file through a draft beside it, so that a failure leaves the old one as it was."""
    # A device, a pipe or a link is written through, not replaced.
    direct = path.is_symlink() or (path.exists() and not path.is_file())
    draft = path if direct else path.with_name(f".samebits-{os.getpid()}.part")
    try:
        draft.write_text(text, "utf-8", "backslashreplace")
        if not direct:
            draft.replace(path)
    except OSError as error:
        if not direct:
            draft.unlink(missing_ok=True)
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
