"""Fourier transforms of many lines at once, in steps that depend on the length alone.

`core.fourier` takes the short lines, and longer ones are composed from those. docs/arithmetic-complex.md defines both.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core, roots
from samebits.frameworks.torch.overrides.portable.core import Window
from samebits.frameworks.torch.overrides.portable.roots import FORWARD, INVERSE

# Both are part of the arithmetic.
_LARGEST_PRIME, _LONGEST_IN_STAGES = 127, 4096


class Lines(NamedTuple):
    """Lines of complex numbers in a real tensor's memory. Distances are counted in its elements."""

    tensor: Tensor
    offset: int
    length: int
    # From one number of a line to the next, and from a real part to its imaginary part.
    step: int
    gap: int
    # The axes along which the lines are counted.
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def parts(self) -> list[Window]:
        shape, strides = (self.length, *self.shape), (self.step, *self.strides)
        return [(self.tensor, self.offset, shape, strides), (self.tensor, self.offset + self.gap, shape, strides)]

    def whole(self) -> Window:
        return self.tensor, self.offset, (2, self.length, *self.shape), (self.gap, self.step, *self.strides)

    def cut(self, first: int, length: int, step: int = 1) -> "Lines":
        tensor, offset, _, own, gap, shape, strides = self
        return Lines(tensor, offset + first * own, length, step * own, gap, shape, strides)

    def in_pairs(self) -> "Lines":
        """Real lines of even length as complex ones."""
        return Lines(self.tensor, self.offset, self.length // 2, 2 * self.step, self.step, self.shape, self.strides)

    def as_columns(self, rows: int) -> "Lines":
        """Each line as a matrix with so many rows, whose columns are the new lines."""
        tensor, offset, length, step, gap, shape, strides = self
        return Lines(tensor, offset, rows, length // rows * step, gap, (length // rows, *shape), (step, *strides))


def new_lines(length: int, like: Lines) -> Lines:
    """Room for as many lines as `like` has, with the axes in the same order, and all real parts first."""
    distances = (0, like.step, *like.strides)
    order = 0, *sorted(range(1, len(distances)), key=lambda axis: -distances[axis])
    tensor = core.empty((2, length, *like.shape), like.tensor.dtype, order)
    gap, step, *strides = tensor.stride()
    return Lines(tensor, 0, length, step, gap, like.shape, tuple(strides))


def _for_each(like: Lines, table: Tensor) -> list[Window]:
    """The parts of a table [part, place], as the same numbers for each line."""
    ones = (1,) * len(like.shape)
    return Lines(table, 0, like.length, 1, table.shape[1], ones, ones).parts()


@lru_cache(1024)
def _primes_of(n: int) -> tuple[int, ...]:
    """The prime factors, from the largest."""
    found, prime = [], 2
    while n > 1:
        if n % prime:
            prime = prime + 1 if prime * prime < n else n
        else:
            found.append(prime)
            n //= prime
    return tuple(reversed(found))


@lru_cache(1024)
def is_short(n: int) -> bool:
    """Whether `core.fourier` takes a complex line of this length in one call."""
    return n <= _LONGEST_IN_STAGES and max(_primes_of(n), default=1) <= _LARGEST_PRIME


def transform(sign: int, x: Lines, out: Lines, scale: float = 1) -> Lines:
    """The sums of x[j] exp(sign 2 pi i j k / n), times `scale`. `out` may be `x`."""
    if is_short(x.length):
        core.fourier(out.whole(), x.whole(), roots.of_unity(x.length, sign, x.tensor.dtype), scale)
    elif _primes_of(x.length)[0] > _LARGEST_PRIME:
        _by_chirps(sign, x, out, scale)
    else:
        _in_halves(sign, x, out, scale)
    return out


def _in_halves(sign: int, x: Lines, out: Lines, scale: float) -> None:
    """One step of Cooley and Tukey's, with two factors of about one size."""
    first = second = 1
    for prime in _primes_of(x.length):
        first, second = sorted((first * prime, second))
    y, ones = new_lines(x.length, x).as_columns(second), (1,) * len(x.shape)
    turned = Lines(y.tensor, 0, first, y.strides[0], y.gap, (second, *x.shape), (y.step, *y.strides[1:]))
    transform(sign, x.as_columns(first), turned)
    table = roots.twiddles(first, second, sign, x.tensor.dtype)
    factors = Lines(table, 0, second, first, x.length, (first, *ones), (1, *ones))
    core.map("complex_multiply", y.parts(), *y.parts(), *factors.parts())
    transform(sign, y, out.as_columns(second), scale)


def _by_chirps(sign: int, x: Lines, out: Lines, scale: float) -> None:
    """Bluestein's method: a circular convolution with a chirp, at a length with small factors."""
    n, dtype = x.length, x.tensor.dtype
    chirp, spectrum = _for_each(x, roots.chirp(n, sign, dtype)), _chirp_spectrum(n, sign, dtype)
    y = new_lines(spectrum.shape[1], x)
    core.map("complex_multiply", y.cut(0, n).parts(), *x.parts(), *chirp)
    core.map("copy", y.cut(n, y.length - n).whole(), 0)
    core.map("complex_multiply", y.parts(), *transform(FORWARD, y, y).parts(), *_for_each(y, spectrum))
    core.map("complex_multiply", out.parts(), *transform(INVERSE, y, y, scale).cut(0, n).parts(), *chirp)


@lru_cache(16)
def _chirp_spectrum(n: int, sign: int, dtype: torch.dtype) -> Any:
    # The least length from 2 n - 1 on that has no more than three significant bits.
    unit = 1 << (2 * n - 1).bit_length() - 3
    chirp = Lines(roots.chirp(n, -sign, torch.float64), 0, n, 1, n, (), ())
    y = new_lines(-((1 - 2 * n) // unit) * unit, chirp)
    core.map("copy", y.whole(), 0)
    core.map("copy", y.cut(0, n).whole(), chirp.whole())
    core.map("copy", y.cut(y.length - 1, n - 1, -1).whole(), chirp.cut(1, n - 1).whole())
    return core.map("copy", dtype, transform(FORWARD, y, y, 1 / y.length).tensor)


def _untangle(sign: int, z: Lines, out: Lines) -> Lines:
    """The step between a real line's spectrum and that of its pairs, in either direction."""
    half, length = z.length - 1, out.length
    factors = _for_each(out, roots.half_turn(half, sign, z.tensor.dtype))
    core.map("untangle", out.parts(), *z.cut(0, length).parts(), *z.cut(half, length, -1).parts(), *factors)
    return out


def from_real(x: Lines, out: Lines, scale: float) -> None:
    """The first half of the spectrum of real lines, or all of it if `out` has room."""
    n, half = x.length, x.length // 2
    lower = out.cut(0, half + 1)
    if n % 2:
        z = new_lines(n, x)
        core.map("scale_parts", z.parts(), x.parts()[0], 0, 1, 1)
        core.map("copy", transform(FORWARD, z, z, scale).cut(0, 1).parts()[1], 0)
        core.map("scale_parts", lower.parts(), *z.cut(0, half + 1).parts(), 1, 1)
    elif is_short(half):
        core.fourier(lower.whole(), x.in_pairs().whole(), roots.of_unity(n, FORWARD, x.tensor.dtype), scale / 2)
    else:
        z = new_lines(half + 1, x)
        transform(FORWARD, x.in_pairs(), z.cut(0, half), scale / 2)
        core.map("copy", z.cut(half, 1).whole(), z.cut(0, 1).whole())
        _untangle(FORWARD, z, lower)
    if mirrored := out.length - half - 1:
        core.map("scale_parts", out.cut(half + 1, mirrored).parts(), *out.cut(mirrored, mirrored, -1).parts(), 1, -1)


def to_real(x: Lines, out: Lines, scale: float) -> None:
    """Real lines from the first half of their spectrum. The imaginary parts that symmetry makes zero are not read."""
    n, half = out.length, out.length // 2
    lower = x.cut(0, half + 1)
    if n % 2 == 0 and is_short(half):
        core.fourier(out.in_pairs().whole(), lower.whole(), roots.of_unity(n, INVERSE, x.tensor.dtype), scale)
        return
    z = new_lines(n if n % 2 else half + 1, x)
    core.map("scale_parts", z.cut(0, half + 1).parts(), *lower.parts(), 1, 1)
    core.map("copy", z.cut(0, 2 - n % 2, half or 1).parts()[1], 0)
    if n % 2:
        core.map("scale_parts", z.cut(half + 1, half).parts(), *z.cut(half, half, -1).parts(), 1, -1)
        core.map("copy", out.parts()[0], transform(INVERSE, z, z, scale).parts()[0])
    else:
        transform(INVERSE, _untangle(INVERSE, z, new_lines(half, x)), out.in_pairs(), scale)
