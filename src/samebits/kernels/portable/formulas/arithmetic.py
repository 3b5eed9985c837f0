"""Sums, products, quotients and extremes, with each fusion written out."""

import math

from samebits.kernels.portable import expressions
from samebits.kernels.portable.expressions import (
    Operand,
    Value,
    bits,
    constant,
    fma,
    formula,
    from_bits,
    sign_bit,
    where,
)


@formula
def copy(x: Value) -> Value:
    return x


@formula
def negate(x: Value) -> Value:
    return -x


@formula
def magnitude(x: Value) -> Value:
    return abs(x)


@formula
def add(a: Value, b: Value) -> Value:
    return a + b


@formula
def subtract(a: Value, b: Value) -> Value:
    return a - b


@formula
def multiply(a: Value, b: Value) -> Value:
    return a * b


@formula
def divide(a: Value, b: Value) -> Value:
    return a / b


@formula
def multiply_add(a: Value, b: Value, c: Value) -> Value:
    return fma(a, b, c)


@formula
def add_scaled(a: Value, b: Value, alpha: Value) -> Value:
    return fma(b, alpha, a)


@formula
def addcmul(x: Value, a: Value, b: Value, value: Value) -> Value:
    return fma(value * a, b, x)


@formula
def addcdiv(x: Value, a: Value, b: Value, value: Value) -> Value:
    return x + value * a / b


@formula
def lerp(start: Value, end: Value, weight: Value) -> Value:
    """From the nearer end, so that a weight of 0 or 1 gives that end."""
    is_near_start = abs(weight) < 0.5
    return fma(where(is_near_start, weight, weight - 1), end - start, where(is_near_start, start, end))


@formula
def reciprocal(x: Value) -> Value:
    return 1 / x


@formula
def square(x: Value) -> Value:
    return x * x


@formula
def cube(x: Value) -> Value:
    return x * x * x


@formula
def inverse_square(x: Value) -> Value:
    return 1 / (x * x)


@formula
def sqrt(x: Value) -> Value:
    return expressions.sqrt(x)


@formula
def rsqrt(x: Value) -> Value:
    return 1 / sqrt(x)


@formula
def maximum(a: Value, b: Value) -> Value:
    """NaN propagates, and -0 is below +0."""
    return where(a == b, from_bits(bits(a) & bits(b)), where((a > b) | (a != a), a, b))


@formula
def minimum(a: Value, b: Value) -> Value:
    return where(a == b, from_bits(bits(a) | bits(b)), where((a < b) | (a != a), a, b))


@formula
def clamp(x: Value, low: Value, high: Value) -> Value:
    return minimum(maximum(x, low), high)


def with_sign_of(size: Operand, x: Value) -> Value:
    """`size`, which is not negative, with the sign of `x`."""
    return from_bits(bits(size if isinstance(size, Value) else constant(size)) | (bits(x) & sign_bit()))


def is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def polynomial(x: Value, *coefficients: float) -> Value:
    """Horner's rule, fused, from the coefficient of the highest power down."""
    total = constant(coefficients[0])
    for coefficient in coefficients[1:]:
        total = fma(total, x, coefficient)
    return total


def odd_polynomial(x: Value, *coefficients: float) -> Value:
    """x + x**3 * P(x**2)."""
    square = x * x
    return fma(polynomial(square, *coefficients) * square, x, x)
