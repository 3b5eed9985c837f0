"""The inverse trigonometric functions, and the length of a vector in the plane."""

import math

from samebits.kernels.portable.expressions import (
    Value,
    bits,
    by_type,
    fma,
    formula,
    sqrt,
    where,
)
from samebits.kernels.portable.formulas.arithmetic import maximum, minimum, odd_polynomial, polynomial, with_sign_of
from samebits.kernels.portable.formulas.doubles.coefficients import ASIN, ATAN
from samebits.kernels.portable.formulas.trigonometry import half_pi_in_parts

_ASIN = (0.042158306, 0.024184778, 0.04546915, 0.074953094, 0.16666752)
_ATAN = (
    -0.0017821442,
    0.010866271,
    -0.031093534,
    0.05787887,
    -0.08399208,
    0.10950861,
    -0.14264014,
    0.1999853,
    -0.333333,
)


def _arcsine(x: Value) -> tuple[Value, Value]:
    """Whether x is far from 0; and then half of acos(|x|), or else asin(|x|)."""
    size = abs(x)
    is_far = size > 0.5
    square = where(is_far, fma(size, -0.5, 0.5), size * size)
    sine = where(is_far, sqrt(square), size)
    return is_far, fma(polynomial(square, *by_type(_ASIN, ASIN)) * square, sine, sine)


def _quarter_turns_less(count: int, angle: Value) -> Value:
    half_pi, rest, _ = half_pi_in_parts()
    return count * half_pi - (angle - count * rest)


@formula
def asin(x: Value) -> Value:
    is_far, angle = _arcsine(x)
    half_pi, rest, _ = half_pi_in_parts()
    return with_sign_of(where(is_far, fma(angle, -2, half_pi) + rest, angle), x)


@formula
def acos(x: Value) -> Value:
    is_far, angle = _arcsine(x)
    far = where(x < 0, _quarter_turns_less(2, 2 * angle), 2 * angle)
    return where(is_far, far, _quarter_turns_less(1, with_sign_of(angle, x)))


@formula
def atan(x: Value) -> Value:
    size = abs(x)
    angle = odd_polynomial(where(size > 1, 1 / size, size), *by_type(_ATAN, ATAN))
    return with_sign_of(where(size > 1, _quarter_turns_less(1, angle), angle), x)


@formula
def atan2(y: Value, x: Value) -> Value:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    ratio = where(is_steep, run, rise) / where(is_steep, rise, run)
    # Two zeros or two infinities have no quotient.
    angle = odd_polynomial(where(rise == run, where(run == 0, 0, 1), ratio), *by_type(_ATAN, ATAN))
    is_left = bits(x) < 0
    steep = _quarter_turns_less(1, with_sign_of(angle, x))
    return with_sign_of(where(is_steep, steep, where(is_left, _quarter_turns_less(2, angle), angle)), y)


@formula
def hypot(a: Value, b: Value) -> Value:
    large, small = maximum(abs(a), abs(b)), minimum(abs(a), abs(b))
    bound, down, up = by_type((2**50, 2**80, 2**100), (2**450, 2**600, 2**700))
    scale = where(large > bound, 1 / down, where(large < 1 / bound, up, 1))
    large, small = large * scale, small * scale
    length = sqrt(fma(large, large, small * small)) / scale
    return where((abs(a) == math.inf) | (abs(b) == math.inf), math.inf, length)
