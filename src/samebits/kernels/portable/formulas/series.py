"""Taylor series in doubles, for the functions that lose too many digits in floats."""

import math

from samebits.kernels.portable.expressions import (
    Kind,
    Value,
    bits,
    constant,
    fma,
    from_bits,
    to_double,
    to_float,
    where,
)
from samebits.kernels.portable.formulas.exponentials import ROUNDER, split_any

WIDE_LN2 = 0.6931471805599453


def wide_polynomial(x: Value, coefficients: list[float]) -> Value:
    """Horner's rule, not fused, with the coefficient of the lowest power first."""
    total = constant(coefficients[-1], Kind.DOUBLE)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def wide_log(x: Value, terms: int = 10) -> Value:
    """The logarithm of a float. Each term gives five bits."""
    n, f = split_any(x)
    ratio = to_double(f) / (to_double(f) + 2)
    return to_double(n) * WIDE_LN2 + ratio * wide_polynomial(ratio * ratio, [2 / (2 * k + 1) for k in range(terms)])


def wide_power_of_two(n: Value) -> Value:
    """2**n, for a float that holds an integer from -378 to 378."""
    third = n * (1 / 3) + ROUNDER - ROUNDER
    part, last = (to_double(from_bits(bits(k + (ROUNDER + 127)) << 23)) for k in (third, n - 2 * third))
    return part * part * last


def exp_of_wide(x: Value) -> Value:
    """The exponential of a double, as a float."""
    rough = to_float(x)
    n = fma(rough, 1 / WIDE_LN2, ROUNDER) - ROUNDER
    near_one = wide_polynomial(x - to_double(n) * WIDE_LN2, [1 / math.factorial(k) for k in range(10)])
    return where(rough > 89, math.inf, where(rough < -105, 0, to_float(near_one * wide_power_of_two(n))))


def wide_sin_pi(x: Value) -> Value:
    """sin(pi * x), for a double from -1/2 to 1/2."""
    angle = x * math.pi
    return angle * wide_polynomial(angle * angle, [(1 - k % 2 * 2) / math.factorial(2 * k + 1) for k in range(10)])
