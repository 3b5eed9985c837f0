"""The slow reference for the sums, products and draws of docs/arithmetic.md. Arrays are float32 or float64."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from samebits.kernels.codes import Buffer
from samebits.kernels.portable.evaluation import fused_multiply_add

CHAIN_LENGTH = 8192
# Every double is a whole number of these.
_UNITS_IN_ONE = 2**1074


def _rounded(units: int, dtype: np.dtype[Any]) -> float:
    """A whole number of the least double, rounded to the nearest even number of a type."""
    limits = np.finfo(dtype)
    dropped = max(abs(units).bit_length() - limits.nmant - 1, 1074 + limits.minexp - limits.nmant)
    kept, rest = divmod(abs(units), 1 << dropped)
    kept += (2 * rest, kept % 2) > (1 << dropped, 0)
    size = math.inf if (kept << dropped) >> limits.maxexp >= _UNITS_IN_ONE else math.ldexp(kept, dropped - 1074)
    return -size if units < 0 else size


def _units(x: float) -> int:
    numerator, denominator = x.as_integer_ratio()
    return numerator * (_UNITS_IN_ONE // denominator)


def _sums(terms: Buffer, add: Callable[[Iterable[int]], Any], add_special: Callable[..., Buffer]) -> Buffer:
    """Sums along the last axis: of the finite terms as integers, and of the others, which decide if there are any."""
    is_finite = np.isfinite(terms)
    with np.errstate(all="ignore"):
        special = add_special(np.where(is_finite, 0, terms), -1)
    rows = np.where(is_finite, terms, 0).reshape(math.prod(terms.shape[:-1]), terms.shape[-1]).tolist()
    sums = np.array([add(map(_units, row)) for row in rows], terms.dtype).reshape(np.shape(special))
    return np.where(special == 0, sums, special).astype(terms.dtype)


def exact_sum(terms: Buffer) -> Buffer:
    """The exact sum along the last axis, rounded once. A zero is +0."""
    return _sums(terms, lambda row: _rounded(sum(row), terms.dtype), np.sum)


def running_sums(terms: Buffer) -> Buffer:
    """The exact sum of the terms so far along the last axis, each rounded once."""
    return _sums(terms, lambda row: [_rounded(x, terms.dtype) for x in itertools.accumulate(row)], np.cumsum)


def maximum(terms: Buffer) -> Buffer:
    """The greatest along the last axis. NaN propagates, and -0 is below +0."""
    top = terms.max(-1, initial=-np.inf)
    has_plus_zero = ((terms == 0) & ~np.signbit(terms)).any(-1)
    return np.where(top == 0, np.where(has_plus_zero, 0.0, -0.0), top).astype(terms.dtype)


def product(a: Buffer, b: Buffer, start: Buffer | None = None) -> Buffer:
    """The product of two matrices, or of two batches of them. The first chain goes on from `start`."""
    zeros = np.zeros((*a.shape[:-1], b.shape[-1]), a.dtype)
    chains = [zeros if start is None else start]
    for k in range(a.shape[-1]):
        if k and k % CHAIN_LENGTH == 0:
            chains.append(zeros)
        chains[-1] = fused_multiply_add(a[..., :, k, None], b[..., k, None, :], chains[-1])
    return chains[0] + np.float32(0) if len(chains) == 1 else exact_sum(np.stack(chains, -1))


def philox(counter: Sequence[Buffer], key: Sequence[int]) -> list[Buffer]:
    """Philox4x32-10, on four words and two that are held in uint64."""
    (a, b, c, d), (low, high), mask, half = counter, key, np.uint64(2**32 - 1), np.uint64(32)
    for _ in range(10):
        first, second = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b = (second >> half) ^ b ^ np.uint64(low), second & mask
        c, d = (first >> half) ^ d ^ np.uint64(high), first & mask
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return [a, b, c, d]


def uniform(count: int, key: int, stream: int = 0, first: int = 0) -> Buffer:
    """Numbers `first` and on of a key's stream."""
    places = np.arange(first, first + count, dtype=np.int64)
    counters = places // 64 * 16 + places % 16
    counter = counters % 2**32, counters // 2**32, np.full(count, stream), np.zeros(count)
    words = philox([word.astype(np.uint64) for word in counter], (key % 2**32, key >> 32))
    return np.asarray((np.choose(places // 16 % 4, words) >> np.uint64(8)) * 2.0**-24, np.float32)
