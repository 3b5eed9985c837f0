"""Hashes a run's files as streams, and keeps what is needed to look for bookkeeping in them later."""

import os
import shutil
from contextlib import suppress
from dataclasses import replace

from xxhash import xxh3_128

from samebits.outputs import decoding
from samebits.outputs.masks import Masker
from samebits.outputs.output import Output

# A larger file is compared by its hash alone, unless it is an archive.
MOST_TEXT_BYTES, _MOST_BINARY_BYTES = 1 << 28, 1 << 26
_MOST_BYTES_IN_MEMORY, _MOST_KEPT_BYTES = 1 << 14, 1 << 30
_CHUNK = 1 << 20


def hashed(output: Output, path: str) -> Output:
    """The output of a file with its digest, and with the file itself as its content if that is worth reading."""
    digest = xxh3_128()
    with open(path, "rb", buffering=0) as file:
        heading = file.read(decoding.START).partition(b"\n")[0].decode(errors="replace") if output.start else None
        file.seek(output.start)
        digest.update(start := file.read(_CHUNK))
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
        size = file.tell() - output.start
    start = start[: decoding.START]
    is_readable = decoding.is_zip(start) or size <= (MOST_TEXT_BYTES if decoding.is_text(start) else _MOST_BINARY_BYTES)
    return replace(output, digest=digest.hexdigest(), heading=heading, content=path if is_readable else None)


def kept(outputs: list[Output], folder: str, masker: Masker) -> list[Output]:
    """The same outputs, with contents that the next run cannot overwrite. The smallest come first to the room."""
    sizes = {}
    for number, output in enumerate(outputs):
        if isinstance(output.content, str) and not output.content.startswith(folder):
            with suppress(OSError):
                sizes[number] = os.path.getsize(output.content) - output.start
    result, room = list(outputs), min(_MOST_KEPT_BYTES, shutil.disk_usage(folder).free // 2)
    for number in sorted(sizes, key=sizes.__getitem__):
        output, size, copy = outputs[number], sizes[number], os.path.join(folder, f"file-{number}")
        result[number] = replace(output, content=None)
        with suppress(OSError), output.open() as file:
            is_zip = decoding.is_zip(file.read(4))
            file.seek(output.start)
            if is_zip and size > min(_MOST_BINARY_BYTES, room):
                # Of a large checkpoint, only the hashes of its tensors are kept.
                with open(copy, "w", errors="surrogateescape", encoding="utf-8", newline="") as text:
                    for line in decoding.lines_of(file, masker):
                        if (room := room - text.write(line)) < 0:
                            raise OSError
                result[number] = replace(output, content=copy, start=0, is_decoded=True)
            elif size <= min(_MOST_BYTES_IN_MEMORY, room):
                result[number], room = replace(output, content=file.read()), room - size
            elif size <= room:
                with open(copy, "wb") as other:
                    shutil.copyfileobj(file, other, _CHUNK)
                result[number], room = replace(output, content=copy, start=0), room - size
    return result
