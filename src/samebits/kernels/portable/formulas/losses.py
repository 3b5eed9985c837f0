"""The terms of losses, and their gradients. `count` is what a mean divides by, and is otherwise 1."""

import math

from samebits.kernels.portable.expressions import Value, at_least, at_most, fma, formula, where
from samebits.kernels.portable.formulas.activations import glu
from samebits.kernels.portable.formulas.exponentials import (
    exp_of_small,
    log,
    log1p,
    log1p_of_fraction,
    negative_magnitude,
)


@formula
def is_counted(target: Value, last_class: Value, ignored: Value) -> Value:
    """1 for a class, 0 for the ignored target, and NaN for anything else."""
    return where(target == ignored, 0, where((target >= 0) & (target <= last_class), 1, math.nan))


@formula
def nll_backward(grad: Value, weight: Value, position: Value, target: Value, ignored: Value) -> Value:
    return where((position == target) & (target != ignored), -(grad * weight), 0)


@formula
def mse_backward(grad: Value, count: Value, x: Value, y: Value) -> Value:
    return 2 * (x - y) * (grad / count)


@formula
def smooth_l1(x: Value, y: Value, beta: Value) -> Value:
    gap = abs(x - y)
    return where(gap < beta, 0.5 * gap * gap / beta, gap - 0.5 * beta)


@formula
def smooth_l1_backward(grad: Value, count: Value, x: Value, y: Value, beta: Value) -> Value:
    gap = x - y
    return where(gap <= -beta, -1, where(gap >= beta, 1, gap / beta)) * (grad / count)


@formula
def huber(x: Value, y: Value, delta: Value) -> Value:
    gap = abs(x - y)
    return where(gap < delta, 0.5 * gap * gap, delta * (gap - 0.5 * delta))


@formula
def huber_backward(grad: Value, count: Value, x: Value, y: Value, delta: Value) -> Value:
    return at_most(at_least(x - y, -delta), delta) * (grad / count)


@formula
def are_not_probabilities(x: Value, y: Value) -> Value:
    return where((x >= 0) & (x <= 1) & (y >= 0) & (y <= 1), 0, 1)


@formula
def bce(x: Value, y: Value, weight: Value) -> Value:
    return ((y - 1) * at_least(log1p(-x), -100) - y * at_least(log(x), -100)) * weight


@formula
def bce_backward(grad: Value, count: Value, x: Value, y: Value, weight: Value) -> Value:
    # PyTorch's bound is 1e-12 as a float32, in float64 too.
    return (x - y) / at_least((1 - x) * x, 9.999999960041972e-13) * weight * (grad / count)


def _softened(x: Value) -> Value:
    """What softplus adds to relu."""
    return log1p_of_fraction(exp_of_small(negative_magnitude(x)))


@formula
def bce_with_logits(x: Value, y: Value, weight: Value, positive_weight: Value) -> Value:
    """Both terms are positive, so a confident prediction loses no digits."""
    softened = _softened(x)
    if_negative, if_positive = at_least(x, 0) + softened, at_least(-x, 0) + softened
    return fma(1 - y, if_negative, positive_weight * y * if_positive) * weight


@formula
def soft_margin(x: Value, y: Value) -> Value:
    return at_least(-(x * y), 0) + _softened(x * y)


@formula
def soft_margin_backward(grad: Value, count: Value, x: Value, y: Value) -> Value:
    return glu(-y * (grad / count), -(x * y))


@formula
def hinge(x: Value, chosen: Value, margin: Value, is_rival: Value) -> Value:
    excess = margin - chosen + x
    return where((excess > 0) & (is_rival != 0), excess, 0)
