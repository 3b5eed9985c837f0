"""Powers and remainders in float64. A pair is a number in two parts, of which the second is far the smaller."""

import math

from samebits.kernels.portable.expressions import Operand, Value, at_least, at_most, bits, fma, from_bits, rarely, where
from samebits.kernels.portable.formulas.arithmetic import is_finite, polynomial
from samebits.kernels.portable.formulas.doubles.coefficients import EXPM1
from samebits.kernels.portable.formulas.doubles.exponentials import LN2, LN2_REST, LOG2_E, ROUNDER, split_any

Pair = tuple[Value, Value]
_TWO_THIRDS_REST = 3.700743415417188e-17
# The bits of a quotient that one step of a long division takes off.
_DIGIT = 2**50


def exact_product(a: Value, b: Operand) -> Pair:
    return a * b, fma(a, b, -(a * b))


def exact_sum(a: Value, b: Value) -> Pair:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def ordered_sum(large: Operand, small: Value) -> Pair:
    """`exact_sum` in fewer steps, where `large` is 0 or has at least the exponent of `small`."""
    total = large + small
    return total, small - (total - large)


def times_power_of_two(x: Value, n: Value) -> Value:
    """x * 2**n rounded once, for an integer n."""
    exponents = []
    for _ in range(3):
        exponents.append(at_least(at_most(n, 1023), -1022))
        n = n - exponents[-1]
    # The greatest factor comes last. So an earlier product is subnormal only if the result is 0.
    for exponent in reversed(exponents):
        x = x * from_bits(bits(exponent + (ROUNDER + 1023)) << 52)
    return x


def log_as_pair(x: Value) -> Pair:
    """The logarithm to about 64 bits, by the series of 2 atanh(s). Its first two terms are pairs."""
    n, f = split_any(x)
    divisor, divisor_rest = ordered_sum(2, f)
    s = f / divisor
    s_rest = fma(-s, divisor_rest, fma(-s, divisor, f)) * fma(s, -0.5, 0.5)
    square, square_rest = exact_product(s, s)
    cube, cube_rest = exact_product(square, s)
    factor, factor_rest = ordered_sum(2 / 3, square * polynomial(square, *(2 / k for k in range(25, 3, -2))))
    tail, tail_rest = exact_product(cube, factor)
    tail_rest = fma(fma(square_rest, s, cube_rest), factor, fma(cube, factor_rest + _TWO_THIRDS_REST, tail_rest))
    near, near_rest = ordered_sum(2 * s, tail)
    near_rest = near_rest + fma(s_rest, polynomial(square, 2, 2, 2), tail_rest)
    whole, whole_rest = exact_product(n, LN2)
    total, rest = ordered_sum(whole, near)
    return where(is_finite(n), total, n), rest + (near_rest + fma(n, LN2_REST, whole_rest))


def exp_of_pair(x: Value, x_rest: Value) -> Value:
    """Its error before the last rounding is well below half a unit in the last place."""
    x, x_rest = at_least(at_most(x, 750), -750), where(abs(x) < 750, x_rest, 0)
    n = fma(x, LOG2_E, ROUNDER) - ROUNDER
    r, r_rest = ordered_sum(fma(n, -LN2, x), fma(n, -LN2_REST, x_rest))
    rough, rest = ordered_sum(1, r)
    return times_power_of_two(rough + fma(r * r, polynomial(r, *EXPM1), fma(r_rest, rough, rest)), n)


def power_of_size(size: Value, y: Value) -> Value:
    logarithm, logarithm_rest = log_as_pair(size)
    product, rest = exact_product(logarithm, y)
    return exp_of_pair(product, fma(logarithm_rest, y, rest))


def _less_multiple(x: Value, unit: Value) -> Value:
    """x less the nearest multiple of `unit`, exactly, for a quotient below 2**51."""
    return fma(ROUNDER - (x / unit + ROUNDER), unit, x)


def centered_remainder(size: Value, unit: Value) -> Value:
    # The greatest finite multiple of the unit by a power of two.
    top = from_bits(bits(where(unit < 1, unit * 2**52, unit)) & (2**52 - 1) | 2046 << 52)
    units = [unit]
    for _ in range(math.ceil(2098 / 50) - 1):
        units.append(at_most(units[-1] * _DIGIT, top))
    rest = size
    for step in reversed(units):
        rest = _less_multiple(rest, step)
    return rarely(size > unit * _DIGIT, rest, _less_multiple(size, unit))
