"""Checks and writes the files that the user asked a command for."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from samebits.base.errors import UsageError
from samebits.launch import dump_folder

_LARGEST_REPORT = 1 << 26


def check_reports(*paths: Path | None, inputs: Sequence[str] = ()) -> None:
    """Raise UsageError unless a report can be written to each path, in place of nothing but an earlier report."""
    check_writable(*paths, inputs=inputs)
    for path in filter(None, paths):
        _check_replaceable(path)


def check_dump(folder: Path | None, *reports: Path | None) -> None:
    """Raise UsageError unless a dump can be written to the folder, with none of these reports in its way."""
    if folder is None:
        return
    dump_folder.check(folder)
    taken = [folder, *folder.absolute().parents, *(folder / name for name in dump_folder.NAMES)]
    for report in filter(None, reports):
        if any(_is_same(report, str(path)) for path in taken):
            raise UsageError(f"cannot write both a report and a dump to {report}")


def check_writable(*paths: Path | None, inputs: Sequence[str] = ()) -> None:
    """Raise UsageError for a path that cannot be written, is given twice, or is named in the words `inputs`.

    This comes before the runs, which may be long.
    """
    given = list(filter(None, paths))
    for at, path in enumerate(given):
        if obstacle := _obstacle(path):
            raise UsageError(f"cannot write {path}: {obstacle}")
        if _is_stream(path):
            continue
        if any(_is_same(path, str(other)) for other in given[:at]):
            raise UsageError(f"cannot write two reports to {path}")
        # A bare word that names no file yet is more likely a name or a mode.
        if any(_is_same(path, name) for name in _names_in(inputs) if path.exists() or re.search("[./]", name)):
            raise UsageError(f"will not overwrite {path}, which is one of the command's other arguments")


def _names_in(words: Sequence[str]) -> Iterator[str]:
    """What may be a file's name in these words: each, what follows its `=`, and the parts of a shell's command."""
    for word in words:
        yield from filter(None, (word, word.partition("=")[2], *re.split(r"""[\s=,;&|<>()'"]""", word)))


def _is_same(path: Path, other: str) -> bool:
    try:
        return path.samefile(other)
    except OSError:
        return os.path.realpath(path) == os.path.realpath(other)


def _is_stream(path: Path) -> bool:
    """Whether this is a device, a pipe, or a descriptor of ours, whatever file that leads to."""
    is_descriptor = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+", str(path))
    return bool(is_descriptor) or (path.exists() and not path.is_file())


def _check_replaceable(path: Path) -> None:
    if not _is_stream(path) and path.exists() and not _is_empty_or_report(path):
        raise UsageError(f"will not overwrite {path}, which is not a samebits report")


def _is_empty_or_report(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1024)
        if not start.lstrip().startswith(b"{"):
            return not start or re.match(rb"(?s)<!doctype html>.*<title>samebits( audit)?: ", start) is not None
        try:
            return {"format", "verdict", "warnings"}.issubset(json.loads(start + file.read(_LARGEST_REPORT)))
        except (ValueError, RecursionError):
            return False


def _obstacle(path: Path) -> str | None:
    if path.is_dir():
        return "it is a folder"
    if not path.parent.is_dir():
        return "no such folder"
    return None if os.access(path if path.exists() else path.parent, os.W_OK) else "not allowed"


def write_whole(path: Path, text: str) -> None:
    """Write a report through a draft beside it, so that a failure leaves the old one as it was."""
    # The target may have made a file of this name meanwhile.
    _check_replaceable(path)
    # A device, a pipe or a link is written through, not replaced.
    direct = path.is_symlink() or (path.exists() and not path.is_file())
    draft = path if direct else path.with_name(f".samebits-{os.getpid()}.part")
    try:
        with draft.open("a" if _is_stream(path) else "w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
        if not direct:
            draft.replace(path)
    except OSError as error:
        if not direct:
            draft.unlink(missing_ok=True)
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
