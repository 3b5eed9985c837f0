"""Saves the values of one op, in a rerun that `--dump` makes.

A process leaves two files, named after the op's stream: the one for the user, and then the op's results as plain NumPy
arrays, which the launcher can compare without any framework.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from samebits.base.patches import unpatched
from samebits.kernels.codes import Buffer

if TYPE_CHECKING:
    from samebits.trace.stream import Stream

SUFFIXES = (".pt", ".npz")
RESULTS = ".results"


def path_of(trace: str, stream: int, suffix: str) -> Path:
    """Where the run that writes a trace leaves a file for the stream with this id."""
    return Path(f"{trace}-dump-{stream}{suffix}")


def save(stream: "Stream", suffix: str, write: Callable[[BinaryIO], object], results: Iterable[Buffer]) -> None:
    """Save the op that has just been added to a stream. `write` writes the user's file."""
    path, last = (path_of(stream.recorder.path, stream.id, end) for end in (suffix, RESULTS))
    with open(path, "wb") as file:
        write(file)
    stream.recorder.flush()
    with open(draft := f"{last}.part", "wb") as file:
        unpatched(np.savez)(file, *map(_storable, results))
    os.replace(draft, last)


def save_arrays(stream: "Stream", op: str, inputs: Mapping[int, Buffer], outputs: list[Buffer]) -> None:
    """Save an op of a framework whose values NumPy can hold. Each input is named by its position."""
    arrays = {f"inputs.{i}": array for i, array in inputs.items()} | {f"outputs.{i}": x for i, x in enumerate(outputs)}
    stored = {name: _storable(array) for name, array in arrays.items()}
    save(stream, ".npz", lambda file: unpatched(np.savez)(file, op=op, **stored), outputs)


def _storable(array: Buffer) -> Buffer:
    """The array in a type that NumPy loads by itself. float32 holds each value of bfloat16 and its like."""
    array = np.asarray(array)
    return array if array.dtype.isbuiltin == 1 or array.dtype.kind in "biuc" else array.astype(np.float32)
