"""Turns a file's bytes into lines of text, so that the bookkeeping inside an archive or a pickle can be told apart.

Nothing is lost but the packing: bytes that are not understood become a line with their hash.
"""

import bz2
import gzip
import io
import lzma
import re
import shutil
import sqlite3
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import IO, Any

from xxhash import xxh3_64

from samebits.outputs import events
from samebits.outputs.masks import Masker
from samebits.outputs.values import ValueWriter

_CHUNK = 1 << 20
# So many bytes tell a file's format.
START = 4096
_MOST_DEPTH = 4
# A larger pickle is only hashed, since reading it takes as much memory.
_MOST_PICKLE_BYTES = 1 << 28
_MOST_ARRAY_BYTES = 1 << 16
_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_CONTROL_BYTE = re.compile(rb"[\x00-\x06\x0e-\x1a\x1c-\x1f]")
_PRINTABLE = bytes(range(32, 127)) + b"\t\n\r"
_SIGNATURES = (*_COMPRESSIONS, b"%PDF", b"\x80", b"PK\x03\x04", b"\x93NUMPY", b"MATLAB", b"SQLite format 3\0")


def is_text(start: bytes) -> bool:
    """Whether a file that begins with these bytes is text."""
    if not _CONTROL_BYTE.search(start):
        return not start.startswith((b"%PDF", b"\x80"))
    # A log with a few stray bytes is still text.
    has_format = start.startswith(_SIGNATURES) or start[257:262] == b"ustar" or events.is_events(start)
    return not has_format and 10 * len(start.translate(None, _PRINTABLE)) <= len(start)


def is_zip(start: bytes) -> bool:
    return start.startswith(b"PK\x03\x04")


def lines_of(file: IO[bytes], masker: Masker, depth: int = 0) -> Iterator[str]:
    """The lines of a file, from where it stands. It must be able to seek."""
    position = file.tell()
    start = file.read(START)
    file.seek(position)
    if is_text(start):
        # A line of any length is read in pieces. Bytes that are not UTF-8 stay distinct.
        while line := file.readline(_CHUNK):
            yield line.decode(errors="surrogateescape")
        return
    try:
        if depth < _MOST_DEPTH and (decoded := _decoded(file, start, masker, depth + 1)):
            yield from decoded
            return
    # A file that only begins as its format does can make a reader raise anything.
    except Exception:
        file.seek(position)
    yield _hash_line(file, masker, has_dates=start.startswith((b"%PDF", b"MATLAB")))


def _decoded(file: IO[bytes], start: bytes, masker: Masker, depth: int) -> Iterator[str] | None:
    if is_zip(start):
        return _zip_lines(file, masker, depth)
    if unpack := next((unpack for magic, unpack in _COMPRESSIONS.items() if start.startswith(magic)), None):
        return lines_of(unpack(file), masker, depth)
    if start[257:262] == b"ustar":
        return _tar_lines(file, masker, depth)
    if events.is_events(start):
        return events.lines_of(file)
    if start.startswith(b"SQLite format 3\0"):
        return _database_lines(file)
    if start.startswith(b"\x93NUMPY"):
        return _array_lines(file)
    return _pickle_lines(file) if re.match(rb"\x80[\x02-\x05]", start) else None


def _hash_line(file: IO[bytes], masker: Masker, has_dates: bool) -> str:
    digest = xxh3_64()
    while chunk := file.read(_CHUNK):
        digest.update(masker.dates.sub("", chunk.decode("latin-1")).encode("latin-1") if has_dates else chunk)
    return f"bytes with the hash #{digest.intdigest():020}\n"


def _zip_lines(file: IO[bytes], masker: Masker, depth: int) -> Iterator[str]:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        is_torch = any(member.filename.endswith("/data.pkl") for member in members)
        for member in members:
            # PyTorch names the folder inside after the file, and adds an id that follows from all the rest.
            name = member.filename.partition("/")[2] if is_torch else member.filename
            if not (is_torch and name == ".data/serialization_id"):
                yield f"{name.removesuffix('.npy')}:\n"
                with archive.open(member) as inner:
                    is_storage = is_torch and name.startswith("data/")
                    yield from [_hash_line(inner, masker, False)] if is_storage else lines_of(inner, masker, depth)


def _tar_lines(file: IO[bytes], masker: Masker, depth: int) -> Iterator[str]:
    with tarfile.open(fileobj=file) as archive:
        for member in archive:
            yield f"{member.linkname} {member.name}:\n"
            if member.isfile() and (inner := archive.extractfile(member)):
                yield from lines_of(inner, masker, depth)


def _database_lines(file: IO[bytes]) -> Iterator[str]:
    """Each cell of a SQLite database under its column's name. A copy is read, so that the user's is left alone."""
    with tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        with closing(sqlite3.connect(f"file:{copy.name}?immutable=1", uri=True)) as database:
            for kind, name, sql in database.execute("SELECT type, name, sql FROM sqlite_master").fetchall():
                yield f"{sql}\n"
                rows = database.execute('SELECT * FROM "{}"'.format(name.replace('"', '""'))) if kind == "table" else ()
                for row in rows:
                    for (column, *_), cell in zip(rows.description, row, strict=True):  # type: ignore[union-attr]
                        yield f"{column} = {cell!r}\n"


def _array_lines(file: IO[bytes]) -> Iterator[str]:
    import numpy as np

    data = io.BytesIO(file.read(_MOST_ARRAY_BYTES))
    array = np.load(data, allow_pickle=False)
    if data.read(1) or file.read(1) or array.dtype.char not in "fd":
        raise ValueError("the file is not one small array of floats")
    # Bare numbers take their label from the name of the file.
    yield f"{array.itemsize} {array.shape}\n"
    yield f"{array.ravel().tolist()}\n"


def _pickle_lines(file: IO[bytes]) -> Iterator[str]:
    from samebits.outputs import pickles

    data = file.read(_MOST_PICKLE_BYTES)
    if file.read(1):
        raise ValueError("the pickle is too large to read")
    source, writer = io.BytesIO(data), ValueWriter()
    while source.tell() < len(data):
        yield from writer.text_of(pickles.read(source), "").splitlines(keepends=True)
        if writer.gave_up or writer.unreadable:
            raise ValueError("some of the pickle was left out")
