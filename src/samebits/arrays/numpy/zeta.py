"""The Hurwitz zeta function, which NumPy lacks, by Euler-Maclaurin summation."""

import math

import numpy as np

from samebits.arrays.dense import in_blocks
from samebits.kernels.codes import Buffer

# With this many terms added one by one, the corrections below leave an error under 1e-17 of the sum, for any x and q.
_DIRECT_TERMS = 9
# The Bernoulli numbers B(2) to B(18).
_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798
_COEFFICIENTS = [number / math.factorial(2 * j) for j, number in enumerate(_BERNOULLI, 1)]
_OFFSETS = np.arange(_DIRECT_TERMS, dtype=np.float64)[:, None]
_ODD_NUMBERS = np.arange(1, 2 * len(_BERNOULLI) - 2, 2, dtype=np.float64)[:, None]
# From here up, `_DIRECT_TERMS ** (1 - x)` underflows to zero.
_X_WITH_NO_TAIL = 400.0
_BLOCK_BYTES = 1 << 13


def hurwitz_zeta(x: Buffer, q: Buffer) -> Buffer:
    """Return the sum of `(q + k) ** -x` over k from 0, for finite x > 1 and q > 0 of one floating type.

    It is computed in float64, and rounded once to that type.
    """
    shape = np.broadcast_shapes(x.shape, q.shape)
    vectors = [np.broadcast_to(array, shape).astype(np.float64, order="C").reshape(-1) for array in (x, q)]
    sums: Buffer = in_blocks(_sum_series, vectors, _BLOCK_BYTES, lambda _, size: np.empty(size))
    return sums.reshape(shape).astype(x.dtype, copy=False)


def _sum_series(x: Buffer, q: Buffer) -> Buffer:
    total = _tail(x, q + _DIRECT_TERMS)
    # The smallest terms come first. `sum` would choose its order by the shape, and so change the last bits.
    for term in np.power(q + _OFFSETS, -x)[::-1]:
        total += term
    return total


def _tail(x: Buffer, start: Buffer) -> Buffer:
    """Return the sum of the terms from `start ** -x` on: their integral, half the first, and the corrections.

    Correction j is `B(2j) / (2j)! * x (x + 1) ... (x + 2j - 2) * start ** (1 - x - 2j)`.
    """
    # A larger x could overflow the corrections, and zero times infinity is NaN.
    x, inverse = np.minimum(x, _X_WITH_NO_TAIL), 1 / start
    # Row j is the ratio of correction j + 2 to the one before it, but for their coefficients.
    ratios = x + _ODD_NUMBERS
    ratios *= ratios + 1
    ratios *= inverse * inverse
    corrections = np.full_like(x, _COEFFICIENTS[-1])
    for coefficient, ratio in zip(_COEFFICIENTS[-2::-1], ratios[::-1], strict=True):
        corrections *= ratio
        corrections += coefficient
    # `start ** -x` may underflow where the tail does not, so the power that is factored out is the integral's.
    tail: Buffer = np.power(start, 1 - x) * (1 / (x - 1) + inverse * (0.5 + x * inverse * corrections))
    return tail
