"""What a trace keeps of the weights after a step, whatever their framework: hashes, and sketches of the values.

Two runs' sketches differ by about as much as their weights do. Stored traces depend on how they are made.
"""

import functools
import struct
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from samebits.kernels import _native
from samebits.kernels.codes import NAMES, Buffer
from samebits.trace.format import PARAMETER_BINS
from samebits.trace.hashes import FLOAT_CODES, describe, hash_array
from samebits.trace.ids import digest_of
from samebits.trace.stream import Sketch, Weights

# As in native/hash/sketch.hpp.
_BINS = 61
_COLUMNS = _BINS * 67
_NORM = struct.Struct("<d")


class Floats(NamedTuple):
    """Adjacent elements of float32 or float64, and what keeps them in memory."""

    address: int
    length: int
    itemsize: int
    owner: object


class NamedArray(NamedTuple):
    name: str
    array: Buffer


def weights_of(arrays: Sequence[NamedArray]) -> Weights:
    """The names, shapes and hashes of weights that are NumPy arrays."""
    shapes = tuple(describe(array.dtype, array.shape).label for _, array in arrays)
    return Weights(distinct(name for name, _ in arrays), shapes, [hash_array(array) for _, array in arrays])


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """The names, with a count after each that has come before."""
    if len(set(given := tuple(names))) == len(given):
        return given
    seen, found = Counter[str](), []
    for name in given:
        seen[name] += 1
        found.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(found)


def sketch(weights: Iterable[Buffer | None]) -> Sketch:
    """The sketch of all the weights together, and of each. One that is no floating-point array counts as zeros."""
    return sketch_of_memory(map(_floats_of, weights))


def _floats_of(weight: Buffer | None) -> Floats | None:
    if weight is None or NAMES[weight.dtype] not in FLOAT_CODES:
        return None
    packed = np.asarray(weight, weight.dtype if weight.itemsize > 2 else np.float32, order="C")
    return Floats(_native.address_of(packed), packed.size, packed.itemsize, packed)


def sketch_of_memory(weights: Iterable[Floats | None]) -> Sketch:
    """The same for weights that are given by their addresses."""
    squares, totals, each = 0.0, np.zeros(_BINS), []
    columns = *_bins_and_signs(), _native.address_of(totals)
    for weight in weights:
        square, sums = _native.sketch(*(weight[:3] if weight else (0, 0, 0)), *columns)
        squares += square
        each.append(_NORM.pack(square**0.5) + sums)
    return Sketch(squares**0.5, totals.tobytes(), b"".join(each))


@functools.cache
def _bins_and_signs() -> tuple[bytes, bytes]:
    """For each column, the bin of a parameter's sketch that it is added to, and with which sign.

    With signs, a shift of every element in one direction does not add up to more than it is.
    """
    digests = np.array([digest_of(str(column)) for column in range(_COLUMNS)])
    return ((digests >> 1) % PARAMETER_BINS).astype(np.uint8).tobytes(), (1.0 - 2.0 * (digests & 1)).tobytes()
