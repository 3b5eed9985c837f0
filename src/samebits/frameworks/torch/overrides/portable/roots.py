"""The tables of Fourier transforms. Integer steps and single IEEE operations give them the same bits everywhere."""

import math
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# The sign of the exponent.
FORWARD, INVERSE = -1, 1
_TERMS = 10


@lru_cache(16)
def _circle(n: int) -> NDArray[np.float64]:
    """The cosines and the sines of 2 pi k / n, for each k below n."""
    octant, rest = np.divmod(8 * np.arange(n), n)
    angle = np.where(octant % 2, n - rest, rest) / n * (math.pi / 4)
    square, cosine, sine = angle * angle, np.zeros(n), np.zeros(n)
    for term in reversed(range(_TERMS)):
        cosine = cosine * square + (-1) ** term / math.factorial(2 * term)
        sine = sine * square + (-1) ** term / math.factorial(2 * term + 1)
    sine *= angle
    across, up = np.where((octant + 1) & 2, (sine, cosine), (cosine, sine))
    return np.stack([np.where((octant + 2) & 4, 0 - across, across), np.where(octant & 4, 0 - up, up)])


def _powers(n: int, exponents: NDArray[np.int64], sign: int) -> NDArray[np.float64]:
    """The real and the imaginary parts of exp(sign 2 pi i exponents / n)."""
    return np.take(_circle(n), sign * exponents % n, axis=1)


def _rounded(table: NDArray[np.float64], dtype: torch.dtype) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(table, np.float64 if dtype is torch.float64 else np.float32))


@lru_cache(128)
def of_unity(n: int, sign: int, dtype: torch.dtype) -> Tensor:
    """exp(sign 2 pi i k / n) for k below n: [k, part]."""
    return _rounded(_powers(n, np.arange(n), sign).T, dtype)


@lru_cache(32)
def twiddles(first: int, second: int, sign: int, dtype: torch.dtype) -> Tensor:
    """The factors between the two halves of a long transform: [part, j, k]."""
    j, k = np.ogrid[:second, :first]
    return _rounded(_powers(first * second, j * k, sign), dtype)


@lru_cache(32)
def half_turn(half: int, sign: int, dtype: torch.dtype) -> Tensor:
    """sign i exp(sign pi i k / half) for k up to `half`, which link a real transform to one of half its length."""
    real, imaginary = _powers(2 * half, np.arange(half + 1), sign)
    return _rounded(np.stack([-sign * imaginary, sign * real]), dtype)


@lru_cache(16)
def chirp(n: int, sign: int, dtype: torch.dtype) -> Tensor:
    """exp(sign pi i j j / n) for j below n."""
    j = np.arange(n)
    return _rounded(_powers(2 * n, j * j, sign), dtype)
