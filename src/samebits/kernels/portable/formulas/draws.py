"""Random numbers of each distribution, from uniform multiples of 2**-24, or in doubles of 2**-53, below 1."""

import math

from samebits.kernels.portable.expressions import Value, constant, double_formula, fma, formula, in_doubles, sqrt, where
from samebits.kernels.portable.formulas.exponentials import exp, log
from samebits.kernels.portable.formulas.trigonometry import cos, sin


def _spacing() -> float:
    return 1 / 2 ** (53 if in_doubles() else 24)


@double_formula
def join_digits(high: Value, middle: Value, low: Value) -> Value:
    """A uniform double from three uniform floats, of which the last gives its top five bits."""
    rounder = 3 << 51
    return high + (middle + (fma(low, 32, 1 / 2**25 - 0.5) + rounder - rounder) * (1 / 2**29)) * (1 / 2**24)


def _positive(u: Value, finer: Value) -> Value:
    """A uniform number above 0 and at most 1, from two. The second fills in the tail near 0."""
    return fma(finer + _spacing(), _spacing(), u)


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
    return fma(sqrt(-2 * log(u + _spacing())) * cos(turn * (2 * math.pi)), deviation, mean)


@formula
def draw_log_normal(u: Value, turn: Value, mean: Value, deviation: Value) -> Value:
    return exp(draw_normal(u, turn, mean, deviation))


@formula
def draw_exponential(u: Value, finer: Value, rate: Value) -> Value:
    """It is never 0, since samplers divide by it."""
    size = -log(_positive(u, finer))
    return where(size > 0, size, _spacing() / 4) / rate


@formula
def weight_or_nan(weight: Value) -> Value:
    return where((weight >= 0) & (weight < math.inf), weight, math.nan)


@formula
def draw_speed(u: Value, finer: Value, weight: Value, greatest: Value) -> Value:
    return weight / greatest / draw_exponential(u, finer, constant(1))


@formula
def draw_cauchy(u: Value, median: Value, scale: Value) -> Value:
    angle = (u - 0.5 + _spacing() / 2) * math.pi
    return fma(sin(angle) / abs(cos(angle)), scale, median)


@formula
def draw_bernoulli(u: Value, p: Value) -> Value:
    return where(u < p, 1.0, 0.0)


@formula
def draw_dropout(x: Value, u: Value, keep: Value, scale: Value) -> tuple[Value, Value]:
    kept = draw_bernoulli(u, keep)
    return x * kept * scale, kept
