"""The terms of reductions and softmax, and the steps that follow their sums."""

import math

from samebits.kernels.portable.expressions import Value, fma, formula, sqrt, where
from samebits.kernels.portable.formulas.exponentials import exp, exp_of_small, log


@formula
def weighted_sum(a: Value, alpha: Value, b: Value, beta: Value) -> Value:
    return fma(a, alpha, b * beta)


@formula
def zero_for_nan(x: Value) -> Value:
    return where(x == x, x, 0.0)


@formula
def is_nonzero(x: Value) -> Value:
    return where(x != 0, 1.0, 0.0)


@formula
def deviations(x: Value, mean: Value) -> tuple[Value, Value]:
    return (x - mean) * (x - mean), x - mean


@formula
def variance(squares: Value, rest: Value, count: Value, freedom: Value) -> Value:
    """From the sums of `deviations`. The second makes up for the rounding of the mean."""
    total = squares - rest * (rest / count)
    return where(total < 0, 0.0, total) / freedom


@formula
def standard_deviation(squares: Value, rest: Value, count: Value, freedom: Value) -> Value:
    return sqrt(variance(squares, rest, count, freedom))


@formula
def zero_for_minus_infinity(x: Value) -> Value:
    return where(x == -math.inf, 0.0, x)


@formula
def add_log(top: Value, total: Value) -> Value:
    return where(abs(top) == math.inf, top, top + log(total))


@formula
def reciprocal_or_zero(x: Value) -> Value:
    return where(x == 0, 0.0, 1 / x)


@formula
def exp_of_difference(x: Value, top: Value) -> Value:
    """`top` is at least `x`."""
    return exp_of_small(x - top)


@formula
def subtract_both(x: Value, first: Value, second: Value) -> Value:
    return x - first - second


@formula
def softmax_backward(grad: Value, y: Value, total: Value) -> Value:
    return y * (grad - total)


@formula
def log_softmax_backward(grad: Value, y: Value, total: Value) -> Value:
    return fma(-exp(y), total, grad)
