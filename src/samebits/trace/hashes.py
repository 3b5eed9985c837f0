"""What a trace keeps of an array, whatever its framework: a hash, and for weights a sketch."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from samebits.kernels import _native
from samebits.kernels.codes import NAMES, TYPE_NAMES, Buffer
from samebits.trace.later import Digest, after
from samebits.trace.recorder import MASK, Sketch, digest_of

_MULTIPLIER = 0x9E3779B97F4A7C15
# A prime, so that a column of a weight matrix does not fall into one bin.
_BINS = 61
FLOAT_CODES = {name: code for code, name in enumerate(TYPE_NAMES) if "float" in name}


class Description(NamedTuple):
    """An array's type and shape, as a label such as "float32[60, 32]" and as the hash of that label."""

    label: str
    digest: int


def chain(total: int, part: int) -> int:
    """Fold one more hash into a total, in such a way that their order counts."""
    return ((total ^ total >> 29) * _MULTIPLIER + part) & MASK


def chained(parts: Iterable[int]) -> int:
    """One hash for a sequence of hashes."""
    return functools.reduce(chain, parts, 0)


def chained_later(parts: Iterable[Digest]) -> Digest:
    """One hash for a sequence of hashes, of which some may be waiting for a device."""
    return after(lambda *values: chained(values), *parts)


@functools.lru_cache(4096)
def describe(dtype: object, shape: tuple[int, ...]) -> Description:
    """The description of an array, which is the same in every framework."""
    label = f"{str(dtype).removeprefix('torch.')}{list(shape)}"
    return Description(label, digest_of(label))


def hash_array(array: Buffer) -> int:
    """The hash of an array's type, its shape, and its elements in row-major order."""
    packed = np.asarray(array, order="C")
    elements = _native.hash_memory(_native.address_of(packed), packed.nbytes, 1)
    return (elements + describe(array.dtype, array.shape).digest) & MASK


def is_finite(array: Buffer) -> bool:
    """Whether an array holds no NaN and no infinity."""
    if (code := FLOAT_CODES.get(NAMES[array.dtype])) is None:
        return array.dtype.kind != "c" or bool(np.isfinite(array).all())
    packed = np.asarray(array, order="C")
    return not packed.size or _native.all_finite(_native.address_of(packed), packed.size, code)


def sketch(weights: Sequence[Buffer]) -> Sketch:
    """The sketch of those weights that are floating-point arrays."""
    squares, bins = 0.0, np.zeros(_BINS)
    for weight in weights:
        if NAMES[weight.dtype] not in FLOAT_CODES:
            continue
        flat = weight.reshape(-1) if weight.itemsize > 2 else weight.reshape(-1).astype(np.float32)
        split = len(flat) - len(flat) % _BINS
        with np.errstate(all="ignore"):
            bins += flat[:split].reshape(-1, _BINS).sum(0, dtype=np.float64)
            bins[: len(flat) - split] += flat[split:]
            squares += float(np.einsum("i,i", flat, flat))
    return Sketch(squares**0.5, bins.astype("<f8").tobytes())
