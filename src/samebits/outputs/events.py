"""Reads TensorBoard's event files as text, without TensorBoard: framed protocol buffers, read without their schema."""

import struct
from collections.abc import Iterator
from typing import IO

from samebits.outputs.values import digest_word

_VARINT, _DOUBLE, _BYTES, _FLOAT = 0, 1, 2, 5
_MOST_DEPTH = 8


def is_events(start: bytes) -> bool:
    return b"brain.Event:" in start[:64]


def lines_of(file: IO[bytes]) -> Iterator[str]:
    """A line for each value in each event. A number follows its tag, which may say that it is a time."""
    # A record is its length, a checksum, its data and another checksum.
    while header := file.read(12):
        (length,) = struct.unpack("<Q4x", header)
        tag = ""
        for place, value in _values(file.read(length), 0):
            if isinstance(value, str):
                # The name of a plugin comes between a tag and its number.
                tag = value if value.isprintable() and value != "scalars" else tag
                yield from (f"{line}\n" for line in value.split("\n"))
            else:
                yield f"{place} {tag} = {value!r}\n"
        file.read(4)


def _values(message: bytes, depth: int) -> list[tuple[int, str | float]]:
    """The numbers and strings in a message, each with the number of its field. Raises an error if it is no message."""
    found: list[tuple[int, str | float]] = []
    entries = []
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        field, wire = key >> 3, key & 7
        if wire == _VARINT:
            number, at = _varint(message, at)
            found.append((field, number))
        elif wire in (_DOUBLE, _FLOAT):
            form = struct.Struct("<d" if wire == _DOUBLE else "<f")
            found.append((field, form.unpack_from(message, at)[0]))
            at += form.size
        elif wire == _BYTES:
            length, at = _varint(message, at)
            if at + length > len(message):
                raise ValueError("a field is longer than its message")
            inner = _nested(field, message[at : at + length], depth)
            # The entries of a map, such as a run's hyperparameters, begin with their keys and come in any order.
            if len(inner) > 1 and isinstance(inner[0][1], str):
                entries.append(inner)
            else:
                found += inner
            at += length
        else:
            raise ValueError(f"no field has the wire type {wire}")
    return found + [value for entry in sorted(entries, key=lambda entry: entry[0][1]) for value in entry]


def _nested(field: int, data: bytes, depth: int) -> list[tuple[int, str | float]]:
    """The values in bytes that may be text, a message, or neither."""
    text = data.decode(errors="replace")
    if text[:1] != "\n" and "\ufffd" not in text and text.replace("\n", "").isprintable():
        return [(field, text)]
    try:
        if depth < _MOST_DEPTH:
            return _values(data, depth + 1)
    except (ValueError, IndexError, struct.error):
        pass
    # TensorFlow writes a scalar as the bytes of a tensor.
    return [(field, struct.unpack("<f", data)[0] if len(data) == 4 else digest_word(data))]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number at a position, and the position after it."""
    for length in range(1, 11):
        if data[at + length - 1] < 0x80:
            return sum((byte & 0x7F) << 7 * i for i, byte in enumerate(data[at : at + length])), at + length
    raise ValueError("a number has more than 64 bits")
