"""Random numbers of each distribution, from uniform multiples of 2**-24 that are below 1."""

import math

from samebits.kernels.portable.expressions import Value, constant, fma, formula, sqrt, where
from samebits.kernels.portable.formulas.exponentials import exp, log
from samebits.kernels.portable.formulas.trigonometry import cos, sin


def _positive(u: Value, finer: Value) -> Value:
    """A uniform number above 0 and at most 1, from two. The second fills in the tail near 0."""
    return fma(finer + 2**-24, 2**-24, u)


@formula
def draw_uniform(u: Value, low: Value, high: Value) -> Value:
    return fma(u, high - low, low)


@formula
def wrap_upper_bound(x: Value, low: Value, high: Value) -> Value:
    """Rounding may reach the bound, which the interval leaves out."""
    return where(x >= high, low, x)


@formula
def draw_normal(u: Value, turn: Value, mean: Value, deviation: Value) -> Value:
    """Box and Muller's method."""
    return fma(sqrt(-2 * log(u + 2**-24)) * cos(turn * (2 * math.pi)), deviation, mean)


@formula
def draw_log_normal(u: Value, turn: Value, mean: Value, deviation: Value) -> Value:
    return exp(draw_normal(u, turn, mean, deviation))


@formula
def draw_exponential(u: Value, finer: Value, rate: Value) -> Value:
    """It is never 0, since samplers divide by it."""
    size = -log(_positive(u, finer))
    return where(size > 0, size, 2**-26) / rate


@formula
def weight_or_nan(weight: Value) -> Value:
    return where((weight >= 0) & (weight < math.inf), weight, math.nan)


@formula
def draw_speed(u: Value, finer: Value, weight: Value, greatest: Value) -> Value:
    return weight / greatest / draw_exponential(u, finer, constant(1))


@formula
def draw_cauchy(u: Value, median: Value, scale: Value) -> Value:
    angle = (u - 0.5 + 2**-25) * math.pi
    return fma(sin(angle) / abs(cos(angle)), scale, median)


@formula
def draw_bernoulli(u: Value, p: Value) -> Value:
    return where(u < p, 1.0, 0.0)


@formula
def draw_dropout(x: Value, u: Value, keep: Value, scale: Value) -> tuple[Value, Value]:
    kept = draw_bernoulli(u, keep)
    return x * kept * scale, kept
