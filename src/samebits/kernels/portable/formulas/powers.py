"""Powers with any exponent."""

import math

from samebits.kernels.portable.expressions import (
    Value,
    at_least,
    at_most,
    constant,
    formula,
    or_in_doubles,
    rarely,
    to_double,
    to_float,
    where,
)
from samebits.kernels.portable.formulas.arithmetic import is_finite, with_sign_of
from samebits.kernels.portable.formulas.doubles import powers as twins
from samebits.kernels.portable.formulas.rounding import nearest
from samebits.kernels.portable.formulas.series import exp_of_wide, wide_log, wide_power_of_two


@or_in_doubles(twins.power_of_size)
def _power_of_size(size: Value, y: Value) -> Value:
    return exp_of_wide(to_double(y) * wide_log(size, terms=7))


@or_in_doubles(twins.times_power_of_two)
def _times_power_of_two(x: Value, n: Value) -> Value:
    return to_float(to_double(x) * wide_power_of_two(at_least(at_most(n, 300), -300)))


@formula
def pow_(x: Value, y: Value) -> Value:
    """With C's special cases. The error before the last rounding is so small that a result that is a float is exact."""
    # Beyond these bounds the result no longer changes, and 1 to an infinite power is 1.
    size = _power_of_size(abs(x), at_least(at_most(y, 2**100), -(2**100)))
    is_whole = nearest(y) == y
    signed = where(is_whole & (nearest(0.5 * y) != 0.5 * y), with_sign_of(size, x), size)
    return where((y == 0) | (x == 1), 1, where((x < 0) & is_finite(x) & ~is_whole, math.nan, signed))


@formula
def one(x: Value) -> Value:
    return constant(1)


@formula
def ldexp(x: Value, exponent: Value) -> Value:
    """x * 2**exponent, rounded once if the exponent is an integer."""
    exact = _times_power_of_two(x, exponent)
    return rarely((nearest(exponent) != exponent) | ~is_finite(exponent), x * pow_(constant(2), exponent), exact)
