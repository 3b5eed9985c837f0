"""Puts the files of `--dump` in the user's folder, in place of nothing but an earlier dump.

Both kinds of file are zip archives, and ours end with a comment. A file that the user saves over one has none.
"""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

from samebits.base.errors import UsageError

NAMES = ("a.pt", "b.pt", "a.npz", "b.npz")
_COMMENT = b"written by samebits --dump"


def check(folder: Path) -> None:
    """Raise UsageError unless a dump can be written to the folder, which need not exist yet."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.is_symlink() or path.exists())
        if not nearest.is_dir():
            raise UsageError(f"cannot write a dump to {folder}: {nearest} is not a folder")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise UsageError(f"cannot write a dump to {folder}: not allowed")
        for name in NAMES:
            _check_replaceable(folder / name)
    except OSError as error:
        raise UsageError(f"cannot write a dump to {folder}: {error.strerror}") from None


def deliver(files: Mapping[str, Path], folder: Path) -> list[Path]:
    """Move finished files into the folder, under names such as `a.pt`, and return their new paths.

    The whole of an earlier dump goes, so that the folder never holds files of two dumps. If the files cannot be
    brought to the folder's disk, the earlier dump stays, and UsageError is raised.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".samebits-", dir=folder) as drafts:
            for name, file in files.items():
                with zipfile.ZipFile(shutil.move(file, Path(drafts, name)), "a") as archive:
                    archive.comment = _COMMENT
                # The target may have made a file of this name meanwhile.
                _check_replaceable(folder / name)
            for name in NAMES:
                if _is_dump(folder / name):
                    (folder / name).unlink()
            return [Path(drafts, name).replace(folder / name) for name in files]
    except OSError as error:
        raise UsageError(f"cannot write a dump to {folder}: {error.strerror}") from None


def _check_replaceable(path: Path) -> None:
    if os.path.lexists(path) and not _is_dump(path):
        raise UsageError(f"will not overwrite {path}, which is not a samebits dump")


def _is_dump(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_COMMENT), 0))
        return file.read() == _COMMENT
