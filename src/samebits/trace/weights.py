"""What a trace keeps of the weights after a step, whatever their framework: hashes, and sketches of the values.

Two runs' sketches differ by about as much as their weights do. Stored traces depend on how they are made.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from samebits.kernels.codes import NAMES, Buffer
from samebits.trace.format import PARAMETER_BINS, PARAMETER_SKETCH
from samebits.trace.hashes import FLOAT_CODES, describe, hash_array
from samebits.trace.recorder import Sketch, Weights, digest_of

# Both are odd primes, so that a column of a weight matrix does not fall into one bin.
_BINS = 61
_COLUMNS = _BINS * 67
_EMPTY = PARAMETER_SKETCH.pack(*[0.0] * (1 + PARAMETER_BINS))


class NamedArray(NamedTuple):
    name: str
    array: Buffer


def weights_of(arrays: Sequence[NamedArray]) -> Weights:
    """The names, shapes and hashes of weights that are NumPy arrays."""
    shapes = tuple(describe(array.dtype, array.shape).label for _, array in arrays)
    return Weights(distinct(name for name, _ in arrays), shapes, [hash_array(array) for _, array in arrays])


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """The names, with a count after each that has come before."""
    seen, found = Counter[str](), []
    for name in names:
        seen[name] += 1
        found.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(found)


def sketch(weights: Iterable[Buffer | None]) -> Sketch:
    """The sketch of all the weights together, and of each. One that is no floating-point array counts as zeros."""
    squares, total, each = 0.0, np.zeros(_COLUMNS), []
    bins, signs = _bins_and_signs()
    with np.errstate(all="ignore"):
        for weight in weights:
            if weight is None or NAMES[weight.dtype] not in FLOAT_CODES or not weight.size:
                each.append(_EMPTY)
                continue
            flat = weight.reshape(-1) if weight.itemsize > 2 else weight.reshape(-1).astype(np.float32)
            columns, square = _column_sums(flat), float(np.einsum("i,i", flat, flat))
            width = len(columns)
            total[:width] += columns
            squares += square
            # With signs, a shift of every element in one direction does not add up to more than it is.
            sums = np.bincount(bins[:width], columns * signs[:width], PARAMETER_BINS)
            each.append(PARAMETER_SKETCH.pack(square**0.5, *sums.tolist()))
        return Sketch(squares**0.5, total.reshape(-1, _BINS).sum(0).astype("<f8").tobytes(), b"".join(each))


def _column_sums(flat: Buffer) -> Buffer:
    """The sums of the elements whose positions are equal modulo `_COLUMNS`."""
    split = len(flat) - len(flat) % _COLUMNS
    if not split:
        return flat
    sums: Buffer = flat[:split].reshape(-1, _COLUMNS).sum(0, dtype=np.float64)
    sums[: len(flat) - split] += flat[split:]
    return sums


@functools.cache
def _bins_and_signs() -> tuple[Buffer, Buffer]:
    """For each column, the bin of a parameter's sketch that it is added to, and with which sign."""
    digests = np.array([digest_of(str(column)) for column in range(_COLUMNS)])
    return (digests >> 1) % PARAMETER_BINS, 1.0 - 2.0 * (digests & 1)
