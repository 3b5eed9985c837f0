"""Exponentials and logarithms in float64. `formulas/exponentials.py` says what each function gives."""

import math
from collections.abc import Callable

from samebits.kernels.portable.expressions import Value, at_least, at_most, bits, fma, from_bits, rarely, where
from samebits.kernels.portable.formulas.arithmetic import polynomial, with_sign_of
from samebits.kernels.portable.formulas.doubles.coefficients import EXP, EXP2, EXPM1, LOG

# Adding this to a double below 2**51 rounds it to an integer, which the low bits of the sum then hold.
ROUNDER, _BITS_OF_ROUNDER = 3 << 51, 0x4338 << 48
LN2, LN2_REST = 0.6931471805599453, 2.3190468138462996e-17
LOG2_E, _LOG2_E_REST = 1.4426950408889634, 2.0355273740931033e-17
_LOG10_E, _LOG10_E_REST = 0.4342944819032518, 1.098319650216765e-17
_LOG10_2, _LOG10_2_REST = 0.3010299956639812, -2.8037281277851704e-18
_BITS_OF_ROOT_OF_HALF = 0x3FE6A09E667F3BCD
# A power of two that moves between the two factors of an exponential, so that both are normal.
_SHIFT = 54


def _nearest_power(x: Value, factor: float, shift: int = 0) -> tuple[Value, Value]:
    """The integer n nearest to x * factor, and 2**(n + shift), which is 0 where that exponent is -1023."""
    rounder = ROUNDER + 1023 + shift
    rounded = fma(x, factor, rounder)
    return rounded - rounder, from_bits(bits(rounded) << 52)


def _less_ln2s(x: Value, n: Value) -> Value:
    return fma(n, -LN2_REST, fma(n, -LN2, x))


def _scaled_polynomial(x: Value, exponent: int, *coefficients: float) -> Value:
    return polynomial(x, *(math.ldexp(coefficient, exponent) for coefficient in coefficients))


def _shifted_exp(x: Value, shift: int, exponent: int = 0) -> Value:
    """exp(x) * 2**exponent."""
    n, power = _nearest_power(x, LOG2_E, shift)
    return _scaled_polynomial(_less_ln2s(x, n), exponent - shift, *EXP, 1, 1) * power


def exp_of_small(x: Value) -> Value:
    """For x up to 670."""
    return _shifted_exp(at_least(x, -746.5), _SHIFT)


def _exp_of_large(x: Value, exponent: int = 0) -> Value:
    return _shifted_exp(at_most(x, 711), -_SHIFT, exponent)


def half_exp(x: Value) -> Value:
    return _exp_of_large(x, -1)


def exp_of_product(a: Value, b: Value) -> Value:
    """For a product from -746.5 to 0."""
    n, power = _nearest_power(a * b, LOG2_E, _SHIFT)
    # The first part of log(2) is short, so its product with n is exact.
    rest = fma(n, -7.371002565167799e-13, fma(a, b, n * (-0xB17217F7D1 / 2**40)))
    return _scaled_polynomial(rest, -_SHIFT, *EXP, 1, 1) * power


def exp(x: Value) -> Value:
    return rarely(x > 670, _exp_of_large(x), exp_of_small(x))


def _shifted_exp2(x: Value, shift: int) -> Value:
    n, power = _nearest_power(x, 1, shift)
    return _scaled_polynomial(x - n, -shift, *EXP2, 1) * power


def exp2(x: Value) -> Value:
    return rarely(x > 960, _shifted_exp2(at_most(x, 1024), -_SHIFT), _shifted_exp2(at_least(x, -1077), _SHIFT))


def expm1_of_moderate(x: Value) -> Value:
    """For x from -708 to 709."""
    n, power = _nearest_power(x, LOG2_E)
    rest = _less_ln2s(x, n)
    return fma(fma(polynomial(rest, *EXPM1), rest * rest, rest), power, power - 1)


def expm1(x: Value) -> Value:
    return rarely(x > 670, _exp_of_large(x), with_sign_of(expm1_of_moderate(at_least(x, -40)), x))


def tanh(x: Value) -> Value:
    grown = expm1_of_moderate(2 * at_most(abs(x), 20))
    return with_sign_of(grown / (grown + 2), x)


def _exponent(x: Value) -> tuple[Value, Value]:
    """n, for which x / 2**n is between the roots of 1/2 and 2, and n in the place of an exponent's bits."""
    above = bits(x) - _BITS_OF_ROOT_OF_HALF
    # AVX2 cannot convert integers of 64 bits.
    return from_bits((above >> 52) + _BITS_OF_ROUNDER) - ROUNDER, above & (-1 << 52)


def _split_at_one(x: Value) -> tuple[Value, Value]:
    n, field = _exponent(x)
    return n, from_bits(bits(x) - field) - 1


def split_any(x: Value) -> tuple[Value, Value]:
    is_tiny = x < 1 / 2**1022
    n, f = _split_at_one(where(is_tiny, x * 2**52, x))
    n = where(is_tiny, n - 52, n)
    return where(x > 0, where(x < math.inf, n, x), where(x == 0, -math.inf, math.nan)), f


def _logarithm(x: Value, of_parts: Callable[[Value, Value], Value]) -> Value:
    is_unusual = bits(x) + (1 << 52) < 1 << 53
    return rarely(is_unusual, of_parts(*split_any(x)), of_parts(*_split_at_one(x)))


def log1p_factors(f: Value) -> tuple[Value, Value]:
    """Two numbers whose product is log(1 + f) - f. That logarithm is twice the atanh of the first."""
    ratio = f / (f + 2)
    square = ratio * ratio
    return ratio, fma(polynomial(square, *LOG), square, -f)


def log_of_parts(n: Value, f: Value) -> Value:
    return fma(n, LN2, fma(*log1p_factors(f), f))


def _log1p_times(f: Value, factor: float, rest_of_factor: float) -> Value:
    ratio, cofactor = log1p_factors(f)
    return fma(f, factor, fma(ratio * cofactor, factor, rest_of_factor * f))


def log(x: Value) -> Value:
    return _logarithm(x, log_of_parts)


def log2(x: Value) -> Value:
    return _logarithm(x, lambda n, f: n + _log1p_times(f, LOG2_E, _LOG2_E_REST))


def log10(x: Value) -> Value:
    def of_parts(n: Value, f: Value) -> Value:
        # An infinite n must not meet the opposite infinity.
        finite = at_least(at_most(n, 2000), -2000)
        return fma(n, _LOG10_2, fma(finite, _LOG10_2_REST, _log1p_times(f, _LOG10_E, _LOG10_E_REST)))

    return _logarithm(x, of_parts)


def log1p_of_moderate(x: Value) -> Value:
    """log(1 + x) for x above -1 and up to 2**1000. A zero comes out positive."""
    n, field = _exponent(1 + x)
    inverse = from_bits((1023 << 52) - field)
    return log_of_parts(n, fma(x, inverse, inverse - 1))


def log1p(x: Value) -> Value:
    return rarely((x <= -1) | (x > 2**1000), log_of_parts(*split_any(1 + x)), with_sign_of(log1p_of_moderate(x), x))
