"""Where a test's pins are kept, and reading and writing them."""

import hashlib
import os
import re
from pathlib import Path

import pytest

from samebits.testing._pins import format
from samebits.testing._pins.format import Pin

_FOLDER = "__pins__"
_LONGEST_NAME = 60


def path_of(item: pytest.Item, number: int) -> Path:
    """Return the path of a test's pin. `number` counts the test's calls of the fixture from 1."""
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    name = _file_name("::".join([*classes, item.name]))
    return item.path.parent / _FOLDER / item.path.stem / (f"{name}.pin" if number == 1 else f"{name}.{number}.pin")


def _file_name(test: str) -> str:
    """Return a name that any file system takes, and that is no other test's, even where case does not count."""
    if re.fullmatch(r"[a-z0-9_]+", test) and len(test) <= _LONGEST_NAME:
        return test
    readable = "-".join(re.findall(r"[A-Za-z0-9_]+", test))[:_LONGEST_NAME]
    return f"{readable}-{hashlib.sha256(test.encode(errors='surrogatepass')).hexdigest()[:10]}"


def read(path: Path) -> Pin | None:
    """Return the pin at a path, or None if there is none."""
    try:
        return format.from_text(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        raise format.UnreadablePinError("is damaged: it is not UTF-8 text") from None


def write(path: Path, pin: Pin) -> None:
    """Write a pin whole, or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        draft.write_text(format.to_text(pin), encoding="utf-8", newline="\n")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
