"""What a trace keeps of an array, whatever its framework: a hash."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from samebits.kernels import _native
from samebits.kernels.codes import NAMES, TYPE_NAMES, Buffer
from samebits.trace.ids import MASK, digest_of
from samebits.trace.later import Digest, after

_MULTIPLIER = 0x9E3779B97F4A7C15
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
