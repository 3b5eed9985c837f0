"""Exponentials and logarithms, and the two S-shaped functions made of them."""

import math
from collections.abc import Callable

from samebits.kernels.portable.expressions import (
    Value,
    at_least,
    at_most,
    bits,
    fma,
    formula,
    from_bits,
    or_in_doubles,
    rarely,
    sign_bit,
    to_float,
    where,
)
from samebits.kernels.portable.formulas.arithmetic import odd_polynomial, polynomial, with_sign_of
from samebits.kernels.portable.formulas.doubles import exponentials as twins

# Adding this to a float below 2**22 rounds it to an integer, which the low bits of the sum then hold.
ROUNDER = 3 << 22
LN2, _LN2_REST = 0.6931472, -1.9046542e-09
LOG2_E, _LOG2_E_REST = twins.LOG2_E, 1.925963e-08
_LOG10_E, _LOG10_E_REST = 0.4342945, -1.010305e-08
_LOG10_2, _LOG10_2_REST = 0.30103, -1.4320989e-08
_EXP = (0.0013820967, 0.008368672, 0.041668262, 0.16666521, 0.49999994)
_EXP2 = (0.00015326461, 0.0013390806, 0.009618506, 0.0555036, 0.24022648, 0.6931472)
_LOG = (-0.0762317, 0.12914729, -0.132475, 0.14180596, -0.1660843, 0.20002013, -0.2500161, 0.33333325, -0.49999988)
_EXPM1 = (0.0013870646, 0.008366259, 0.041667435, 0.16666546, 0.49999997)
_LOG1P = (
    -0.0032904686,
    0.020086242,
    -0.05745723,
    0.10661128,
    -0.1534488,
    0.19692102,
    -0.24958019,
    0.33330464,
    -0.4999993,
)
_TANH = (-0.005692296, 0.020628167, -0.053736515, 0.13331406, -0.3333328)
_BITS_OF_ROOT_OF_HALF = 0x3F3504F3


def _nearest_power(x: Value, factor: float, shift: int = 0) -> tuple[Value, Value]:
    """The integer n nearest to x * factor, and 2**(n + shift), which is 0 where that exponent is -127."""
    rounder = ROUNDER + 127 + shift
    rounded = fma(x, factor, rounder)
    return rounded - rounder, from_bits(bits(rounded) << 23)


def _less_ln2s(x: Value, n: Value) -> Value:
    return fma(n, -_LN2_REST, fma(n, -LN2, x))


def _scaled(coefficients: tuple[float, ...], exponent: int) -> list[float]:
    return [math.ldexp(coefficient, exponent) for coefficient in coefficients]


def _shifted_exp(x: Value, shift: int, exponent: int = 0) -> Value:
    """exp(x) * 2**exponent. 2**shift moves from the polynomial to the power of two, so that both are normal."""
    n, power = _nearest_power(x, LOG2_E, shift)
    return polynomial(_less_ln2s(x, n), *_scaled((*_EXP, 1, 1), exponent - shift)) * power


@or_in_doubles(twins.exp_of_small)
def exp_of_small(x: Value) -> Value:
    """exp(x) for x up to 70, without a branch."""
    # The power of two is 0 at the bound. So a masked score causes no underflow, which is slow on Intel's CPUs.
    return _shifted_exp(at_least(x, -105.3), 25)


@or_in_doubles(twins.half_exp)
def half_exp(x: Value) -> Value:
    """exp(x) / 2 for x from 0 up."""
    return _shifted_exp(at_most(x, 90), -25, -1)


@or_in_doubles(twins.exp_of_product)
def exp_of_product(a: Value, b: Value) -> Value:
    """exp(a * b), without the error of rounding the product, which is from -105.5 to 0."""
    n, power = _nearest_power(a * b, LOG2_E, 25)
    # The first part of log(2) is short, so its product with n is exact.
    rest = fma(n, -1.4286068e-06, fma(a, b, n * (-22713 / 32768)))
    return polynomial(rest, *_scaled((*_EXP, 1, 1), -25)) * power


@formula
@or_in_doubles(twins.exp)
def exp(x: Value) -> Value:
    return rarely(x > 70, _shifted_exp(at_most(x, 89), -25), exp_of_small(x))


def _shifted_exp2(x: Value, shift: int) -> Value:
    n, power = _nearest_power(x, 1, shift)
    return polynomial(x - n, *_scaled((*_EXP2, 1), -shift)) * power


@formula
@or_in_doubles(twins.exp2)
def exp2(x: Value) -> Value:
    return rarely(x > 100, _shifted_exp2(at_most(x, 128), -25), _shifted_exp2(at_least(x, -152), 25))


@or_in_doubles(twins.expm1_of_moderate)
def expm1_of_moderate(x: Value) -> Value:
    """exp(x) - 1 for x from -87 to 88. A zero comes out positive."""
    n, power = _nearest_power(x, LOG2_E)
    rest = _less_ln2s(x, n)
    return fma(fma(polynomial(rest, *_EXPM1) * rest, rest, rest), power, power - 1)


@formula
@or_in_doubles(twins.expm1)
def expm1(x: Value) -> Value:
    return rarely(x > 70, _shifted_exp(at_most(x, 89), -25), with_sign_of(expm1_of_moderate(at_least(x, -20)), x))


def split_at_one(x: Value) -> tuple[Value, Value]:
    """n and f in x = 2**n * (1 + f), with 1 + f between the roots of 1/2 and 2. x is positive and normal."""
    above = bits(x) - _BITS_OF_ROOT_OF_HALF
    return to_float(above >> 23), from_bits((above & 0x7FFFFF) + _BITS_OF_ROOT_OF_HALF) - 1


@or_in_doubles(twins.split_any)
def split_any(x: Value) -> tuple[Value, Value]:
    """`split_at_one` for any x. Where the logarithm is infinite or NaN, so is n."""
    is_tiny = x < 1 / 2**126
    n, f = split_at_one(where(is_tiny, x * 2**23, x))
    n = where(is_tiny, n - 23, n)
    return where(x > 0, where(x < math.inf, n, x), where(x == 0, -math.inf, math.nan)), f


def _is_unusual(x: Value) -> Value:
    """Whether x is anything but positive, normal and finite."""
    return bits(x) + (1 << 23) < 1 << 24


def _logarithm(x: Value, of_parts: Callable[[Value, Value], Value]) -> Value:
    return rarely(_is_unusual(x), of_parts(*split_any(x)), of_parts(*split_at_one(x)))


@or_in_doubles(twins.log_of_parts)
def log_of_parts(n: Value, f: Value) -> Value:
    return fma(n, LN2, fma(polynomial(f, *_LOG) * f, f, f))


def _log1p_times(f: Value, factor: float, rest_of_factor: float) -> Value:
    return fma(f, factor, fma(polynomial(f, *_LOG) * f, factor, rest_of_factor) * f)


@formula
@or_in_doubles(twins.log)
def log(x: Value) -> Value:
    return _logarithm(x, log_of_parts)


@formula
@or_in_doubles(twins.log2)
def log2(x: Value) -> Value:
    return _logarithm(x, lambda n, f: n + _log1p_times(f, LOG2_E, _LOG2_E_REST))


@formula
@or_in_doubles(twins.log10)
def log10(x: Value) -> Value:
    def of_parts(n: Value, f: Value) -> Value:
        # An infinite n must not meet the opposite infinity.
        finite = at_least(at_most(n, 200), -200)
        return fma(n, _LOG10_2, fma(finite, _LOG10_2_REST, _log1p_times(f, _LOG10_E, _LOG10_E_REST)))

    return _logarithm(x, of_parts)


@formula
@or_in_doubles(twins.log1p)
def log1p(x: Value) -> Value:
    n = (bits(1 + x) - _BITS_OF_ROOT_OF_HALF) >> 23
    inverse = from_bits((127 - n) << 23)
    usual = with_sign_of(log_of_parts(to_float(n), fma(x, inverse, inverse - 1)), x)
    return rarely((x <= -1) | (x > 2**100), log_of_parts(*split_any(1 + x)), usual)


@or_in_doubles(twins.log1p_of_moderate)
def log1p_of_fraction(x: Value) -> Value:
    """log(1 + x) for x from 0 to 1."""
    return fma(polynomial(x, *_LOG1P) * x, x, x)


def negative_magnitude(x: Value) -> Value:
    return from_bits(bits(x) | sign_bit())


@formula
def sigmoid(x: Value) -> Value:
    small = exp_of_small(negative_magnitude(x))
    return where(x < 0, small, 1) / (1 + small)


@formula
@or_in_doubles(twins.tanh)
def tanh(x: Value) -> Value:
    size = at_most(abs(x), 10)
    n, power = _nearest_power(size, 2 * LOG2_E)
    far = 1 - 2 / fma(polynomial(fma(size, 2 * LOG2_E, -n), *_EXP2, 1), power, 1)
    return with_sign_of(where(size < 0.625, odd_polynomial(size, *_TANH), far), x)
