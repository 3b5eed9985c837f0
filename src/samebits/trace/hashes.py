"""What a trace keeps of an array, whatever its framework: a hash, and for weights a sketch."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from samebits.kernels import _native
from samebits.kernels.codes import NAMES, TYPE_NAMES, Buffer
from samebits.trace.later import Digest, after
from samebits.trace.recorder import MASK, digest_of

_MULTIPLIER = 0x9E3779B97F4A7C15
# A prime, so that a column of a weight matrix does not fall into one bin.
_BINS = 61
FLOAT_CODES = {name: code for code, name in enumerate(TYPE_NAMES) if "float" in name}


def chain(total: int, part: int) -> int:
    """Folds hashes so that their order counts."""
    return ((total ^ total >> 29) * _MULTIPLIER + part) & MASK


def chained(parts: Iterable[int]) -> int:
    return functools.reduce(chain, parts, 0)


def chained_later(parts: Iterable[Digest]) -> Digest:
    """`chained`, for parts of which some may be waiting for a device."""
    digest: Digest = after(lambda *values: chained(values), *parts)
    return digest


@functools.lru_cache(4096)
def describe(dtype: object, shape: tuple[int, ...]) -> tuple[str, int]:
    """A label such as "float32[60, 32]", and its hash."""
    label = f"{str(dtype).removeprefix('torch.')}{list(shape)}"
    return label, digest_of(label)


def hash_array(array: Buffer) -> int:
    packed = np.asarray(array, order="C")
    return (
        _native.hash_memory(_native.address_of(packed), packed.nbytes, 1) + describe(array.dtype, array.shape)[1] & MASK
    )


def is_finite(array: Buffer) -> bool:
    if (code := FLOAT_CODES.get(NAMES[array.dtype])) is None:
        return array.dtype.kind != "c" or bool(np.isfinite(array).all())
    packed = np.asarray(array, order="C")
    return not packed.size or _native.all_finite(_native.address_of(packed), packed.size, code)


def sketch(weights: Sequence[Buffer]) -> tuple[float, bytes]:
    """The weights' norm, and their sums in a few bins. Sketches differ by about as much as the weights do."""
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
    return squares**0.5, bins.astype("<f8").tobytes()
