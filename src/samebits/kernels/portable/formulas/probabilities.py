"""Logarithms of odds, of sums of probabilities, and the terms of entropies."""

import math

from samebits.kernels.portable.expressions import (
    Value,
    at_least,
    at_most,
    fma,
    formula,
    where,
)
from samebits.kernels.portable.formulas.exponentials import LOG2_E, exp2, exp_of_small, log, log1p, log1p_of_fraction


@formula
def logit(x: Value) -> Value:
    # Near one half, the odds less 1 have more digits than the odds.
    is_low = x < 0.25
    quotient = where(is_low, x, fma(x, 2, -1)) / (1 - x)
    return where(is_low, log(quotient), log1p(quotient))


@formula
def logit_clamped(x: Value, eps: Value) -> Value:
    return logit(where(x < eps, eps, at_most(x, 1 - eps)))


@formula
def logit_backward(gradient: Value, x: Value, eps: Value) -> Value:
    """A negative eps stands for none."""
    low = at_least(eps, 0)
    return where((x < low) | (x > 1 - low), where(eps < 0, math.nan, 0), gradient / (x * (1 - x)))


def _negative_gap(a: Value, b: Value) -> Value:
    # Equal infinities have no difference.
    return where(a == b, 0, -abs(a - b))


@formula
def logaddexp(a: Value, b: Value) -> Value:
    return at_least(a, b) + log1p_of_fraction(exp_of_small(_negative_gap(a, b)))


@formula
def ctc_step(stay: Value, step: Value, skip: Value, may_skip: Value, score: Value) -> Value:
    """`may_skip` is the logarithm of 1 or 0."""
    return logaddexp(logaddexp(stay, step), skip + may_skip) + score


@formula
def ctc_step_back(
    stay: Value, step: Value, skip: Value, may_skip: Value, score: Value, is_last: Value, may_end: Value
) -> tuple[Value, Value]:
    """The logarithm of the probability of the rest of a path, without and with this frame's score."""
    rest = where(is_last != 0, may_end, logaddexp(logaddexp(stay, step), skip + may_skip))
    return rest, rest + score


@formula
def logaddexp2(a: Value, b: Value) -> Value:
    return fma(log1p_of_fraction(exp2(_negative_gap(a, b))), LOG2_E, at_least(a, b))


@formula
def xlogy(x: Value, y: Value) -> Value:
    return where((x == 0) & (y == y), 0, x * log(y))


@formula
def xlog1py(x: Value, y: Value) -> Value:
    return where((x == 0) & (y == y), 0, x * log1p(y))


@formula
def entr(x: Value) -> Value:
    return where(x < 0, -math.inf, where(x == 0, 0, -x * log(x)))
