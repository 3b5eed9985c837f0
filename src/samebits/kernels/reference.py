"""The numerical contract in exact rational arithmetic: slow, and plain enough to be checked by eye.

No floating-point operation is used, so the thread's rounding and flush-to-zero modes cannot affect it.
"""

import functools
import math
import operator
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from samebits.kernels.codes import Buffer, Start, is_float


class Number(NamedTuple):
    """A value with the sign of its zero. The size is exact, or is the float infinity or NaN."""

    negative: bool
    size: Fraction | float


NAN = Number(False, math.nan)
ZERO = Number(False, Fraction(0))


class Format:
    """An IEEE binary format."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        info = ml_dtypes.finfo(dtype)
        self.fraction_bits = int(info.nmant)
        self.sign = 1 << (int(info.bits) - 1)
        self.infinity = ((1 << int(info.nexp)) - 1) << self.fraction_bits
        self.smallest = Fraction(2) ** (int(info.minexp) - self.fraction_bits)

    def decode(self, bits: int) -> Number:
        """The number that these bits stand for."""
        negative, rest = bits >= self.sign, bits % self.sign
        if rest >= self.infinity:
            return Number(negative, math.inf) if rest == self.infinity else NAN
        doublings = max((rest >> self.fraction_bits) - 1, 0)
        return Number(negative, ((rest - (doublings << self.fraction_bits)) << doublings) * self.smallest)

    def encode(self, number: Number) -> int:
        """The bits of the nearest number, with ties to even, as Python rounds a fraction."""
        if number is NAN:
            return self.infinity | 1 << (self.fraction_bits - 1)
        rest = self.infinity
        if isinstance(number.size, Fraction):
            units = number.size / self.smallest
            doublings = max(int(units).bit_length() - self.fraction_bits - 1, 0)
            rest = min((doublings << self.fraction_bits) + round(units / 2**doublings), self.infinity)
        return rest + self.sign if number.negative else rest


def exact_sum(terms: Sequence[Number]) -> Number:
    """The sum, which is -0 only if every term is."""
    infinite = {term for term in terms if not isinstance(term.size, Fraction)}
    if infinite:
        return infinite.pop() if len(infinite) == 1 else NAN
    total = Fraction(0)
    for term in terms:
        total += Fraction(term.size) * (-1 if term.negative else 1)
    return Number(total < 0 or all(term.negative for term in terms), abs(total))


def exact_product(factors: Sequence[Number]) -> Number:
    sizes = [factor.size for factor in factors]
    if any(factor is NAN for factor in factors) or (math.inf in sizes and 0 in sizes):
        return NAN
    negative = sum(factor.negative for factor in factors) % 2 == 1
    if math.inf in sizes:
        return Number(negative, math.inf)
    return Number(negative, functools.reduce(operator.mul, sizes, Fraction(1)))


def extreme(numbers: Sequence[Number], largest: bool) -> Number:
    """The greatest or the least number, where -0 is less than 0 and any NaN wins."""
    if any(number is NAN for number in numbers):
        return NAN
    ranked = sorted(numbers, key=lambda x: (-x.size if x.negative else x.size, not x.negative))
    if not ranked:
        return Number(negative=largest, size=math.inf)
    return ranked[-1] if largest else ranked[0]


def reduce_rows(dst: Buffer, ids: Buffer, src: Buffer, reduction: str, start: Start) -> Buffer:
    """What `cpu.rows.reduce_rows` leaves in the matrix `dst`, with negative ids dropped. Complex types only sum."""
    if dst.dtype.kind == "c" and reduction == "sum":
        part = dst.real.dtype
        return reduce_rows(dst.copy().view(part), ids, src.copy().view(part), reduction, start).view(dst.dtype)
    whole = f"u{dst.itemsize}" if is_float(dst.dtype) else dst.dtype
    out = dst.copy()
    out_values, src_values = out.view(whole), src.copy().view(whole)
    for segment in range(len(dst)):
        rows = src_values[ids == segment]
        if len(rows) == 0 and start != Start.FRESH:
            continue
        for column in range(dst.shape[1]):
            old = [int(out_values[segment, column])] if start == Start.KEEP else []
            terms = old + rows[:, column].tolist()
            if is_float(dst.dtype):
                out_values[segment, column] = _reduce_floats(terms, Format(dst.dtype), reduction, start)
            else:
                out_values[segment, column] = _reduce_integers(terms, dst.dtype, reduction)
    return out


def _reduce_floats(bits: list[int], form: Format, reduction: str, start: Start) -> int:
    """The bits of the result, from the bits of the terms."""
    numbers = [form.decode(b) for b in bits]
    if reduction == "sum":
        return form.encode(exact_sum(numbers if start == Start.KEEP else [ZERO, *numbers]))
    return form.encode(exact_product(numbers) if reduction == "prod" else extreme(numbers, reduction == "max"))


def _reduce_integers(terms: list[int], dtype: np.dtype[Any], reduction: str) -> int:
    """The result for booleans, or for integers, which wrap around."""
    if dtype.kind == "b":
        return any(terms) if reduction in ("sum", "max") else all(terms)
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    if reduction in ("min", "max"):
        return min([high, *terms]) if reduction == "min" else max([low, *terms])
    exact = sum(terms) if reduction == "sum" else math.prod(terms)
    return (exact - low) % (high - low + 1) + low
