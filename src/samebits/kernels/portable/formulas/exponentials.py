"""Exponentials and logarithms, and the two S-shaped functions made of them."""

import math

from samebits.kernels.portable.expressions import (
    Value,
    at_least,
    at_most,
    bits,
    fma,
    formula,
    from_bits,
    rarely,
    to_float,
    where,
)
from samebits.kernels.portable.formulas.arithmetic import polynomial, with_sign_of

# Adding this to a float below 2**22 rounds it to an integer, which the low bits of the sum then hold.
ROUNDER = 3 << 22
LN2, _LN2_REST = 0.6931472, -1.9046542e-09
LOG2_E = 1.442695
_EXP = (0.0013820967, 0.008368672, 0.041668262, 0.16666521, 0.49999994)
_EXP2 = (0.00015326461, 0.0013390806, 0.009618506, 0.0555036, 0.24022648, 0.6931472)
_LOG = (-0.0762317, 0.12914729, -0.132475, 0.14180596, -0.1660843, 0.20002013, -0.2500161, 0.33333325, -0.49999988)
_TANH = (-0.005692296, 0.020628167, -0.053736515, 0.13331406, -0.3333328)
_BITS_OF_ROOT_OF_HALF = 0x3F3504F3


def _nearest_power(x: Value, factor: float, shift: int = 0) -> tuple[Value, Value]:
    """The integer n nearest to x * factor, and 2**(n + shift), which is 0 where that exponent is -127."""
    rounder = ROUNDER + 127 + shift
    rounded = fma(x, factor, rounder)
    return rounded - rounder, from_bits(bits(rounded) << 23)


def _shifted_exp(x: Value, shift: int) -> Value:
    """exp(x), with 2**shift moved from the polynomial to the power of two, so that both are normal numbers."""
    n, power = _nearest_power(x, LOG2_E, shift)
    rest = fma(n, -_LN2_REST, fma(n, -LN2, x))
    return polynomial(rest, *(math.ldexp(c, -shift) for c in (*_EXP, 1, 1))) * power


def exp_of_small(x: Value) -> Value:
    """exp(x) for x up to 70, without a branch."""
    # The power of two is 0 at the bound. So a masked score causes no underflow, which is slow on Intel's CPUs.
    return _shifted_exp(at_least(x, -105.3), 25)


@formula
def exp(x: Value) -> Value:
    return rarely(x > 70, _shifted_exp(at_most(x, 89), -25), exp_of_small(x))


def split_at_one(x: Value) -> tuple[Value, Value]:
    """n and f in x = 2**n * (1 + f), with 1 + f between the roots of 1/2 and 2. x is positive and normal."""
    above = bits(x) - _BITS_OF_ROOT_OF_HALF
    return to_float(above >> 23), from_bits((above & 0x7FFFFF) + _BITS_OF_ROOT_OF_HALF) - 1


def split_any(x: Value) -> tuple[Value, Value]:
    """`split_at_one` for any x. Where the logarithm is infinite or NaN, so is n."""
    is_tiny = x < 1 / 2**126
    n, f = split_at_one(where(is_tiny, x * 2**23, x))
    n = where(is_tiny, n - 23, n)
    return where(x > 0, where(x < math.inf, n, x), where(x == 0, -math.inf, math.nan)), f


def _is_unusual(x: Value) -> Value:
    """Whether x is anything but positive, normal and finite."""
    return bits(x) + (1 << 23) < 1 << 24


def _log_of_parts(n: Value, f: Value) -> Value:
    return fma(n, LN2, fma(polynomial(f, *_LOG) * f, f, f))


@formula
def log(x: Value) -> Value:
    return rarely(_is_unusual(x), _log_of_parts(*split_any(x)), _log_of_parts(*split_at_one(x)))


def negative_magnitude(x: Value) -> Value:
    return from_bits(bits(x) | 0x80000000)


@formula
def sigmoid(x: Value) -> Value:
    small = exp_of_small(negative_magnitude(x))
    return where(x < 0, small, 1) / (1 + small)


@formula
def tanh(x: Value) -> Value:
    size = at_most(abs(x), 10)
    n, power = _nearest_power(size, 2 * LOG2_E)
    far = 1 - 2 / fma(polynomial(fma(size, 2 * LOG2_E, -n), *_EXP2, 1), power, 1)
    square = size * size
    return with_sign_of(where(size < 0.625, fma(polynomial(square, *_TANH) * square, size, size), far), x)
