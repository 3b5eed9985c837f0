"""One round of each sampler that tries until it succeeds. `is_open` is 1 for an element that has no number yet."""

import math

from samebits.kernels.portable.expressions import (
    Value,
    at_least,
    at_most,
    constant,
    double_formula,
    formula,
    or_in_doubles,
    rarely,
    sqrt,
    where,
)
from samebits.kernels.portable.formulas.arithmetic import cube
from samebits.kernels.portable.formulas.doubles import gamma as twins
from samebits.kernels.portable.formulas.draws import draw_exponential, draw_normal
from samebits.kernels.portable.formulas.exponentials import exp, log, log1p
from samebits.kernels.portable.formulas.gamma import lgamma
from samebits.kernels.portable.formulas.rounding import floor

# From this mean on, proposals are tried. Below it, fewer than one number in 2**53 reaches `_SEARCHED`.
_LARGE, _SEARCHED = 10, 48
_GREATEST_FLOAT = 2**128 - 2**104


def _outcome(old: Value, is_open: Value, new: Value, goes_on: Value) -> tuple[Value, Value]:
    return where(is_open != 0, new, old), where(goes_on, is_open, 0)


@formula
def gamma_decay(u: Value, finer: Value, shape: Value) -> Value:
    """A shape below 1 is raised by 1. Its number is then multiplied by the exponential of minus this."""
    return where(shape < 1, draw_exponential(u, finer, shape), 0)


@formula
def gamma_round(size: Value, is_open: Value, u: Value, turn: Value, height: Value, shape: Value) -> tuple[Value, Value]:
    """Marsaglia and Tsang's method."""
    d = where(shape < 1, shape + 1, shape) - 1 / 3
    z = draw_normal(u, turn, constant(0), constant(1))
    t = z / sqrt(d * 9)
    is_accepted = log(height) < z * z / 2 + d * (log1p(t) * 3 - t * (t * (t + 3) + 3))
    return _outcome(size, is_open, d * cube(t + 1), ~is_accepted)


@formula
def decayed(size: Value, decay: Value, least: Value) -> Value:
    return at_least(size * exp(-decay), least)


@or_in_doubles(twins.log_poisson)
def _log_poisson(k: Value, rate: Value) -> Value:
    """For a large k by Stirling's series, since float32 cannot hold the difference of the plain formula's terms."""
    excess = k - rate
    # After an overflow here, no proposal would ever be accepted.
    circumference = at_most(k * (2 * math.pi), _GREATEST_FLOAT)
    stirling = excess - k * log1p(excess / rate) - log(circumference) / 2 - 1 / (k * 12)
    return rarely(k < _LARGE, k * log(rate) - rate - lgamma(k + 1), stirling)


def _transformed(u: Value, mean: Value, shift: float, a: Value, b: Value) -> tuple[Value, Value]:
    """The proposal of Hörmann's transformed rejection, and the transformation's slope."""
    centred = u - 0.5
    edge = 0.5 - abs(centred)
    return floor(mean) + floor((a * 2 / edge + b) * centred + (mean - floor(mean) + shift)), a / (edge * edge) + b


@formula
def poisson_round(
    count: Value, time: Value, is_open: Value, u: Value, v: Value, rate: Value
) -> tuple[Value, Value, Value]:
    b = sqrt(rate) * 2.53 + 0.931
    k, slope = _transformed(u, rate, 0.43, b * 0.02483 - 0.059, b)
    is_accepted = (k >= 0) & (log(v * (1 / (b - 3.4) * 1.1328 + 1.1239) / slope) <= _log_poisson(k, rate))
    time = time + draw_exponential(u, v, constant(1))
    is_large = (rate >= _LARGE) & (is_open != 0)
    new = rarely(is_large, where(is_accepted, k, -1), count + where(time < rate, 1, 0))
    count, is_open = _outcome(count, is_open, new, (new < 0) | (~is_large & (time < rate)))
    return count, time, is_open


def _binomial_by_search(u: Value, n: Value, p: Value) -> Value:
    """How many of the running sums of the probabilities are at most u, or -1 if all are."""
    probability, odds, count = exp(n * log1p(-p)), p / (1 - p), constant(0)
    for k in range(_SEARCHED):
        u = u - probability
        count = count + where(u >= 0, 1, 0)
        probability = probability * (at_least(n - k, 0) * odds * (1 / (k + 1)))
    return where((u < 0) & (count <= n), count, -1)


def _binomial_proposal(u: Value, v: Value, n: Value, p: Value) -> Value:
    """A proposal, or -1 if it is rejected."""
    mean, deviation = n * p, sqrt(n * p * (1 - p))
    b = deviation * 2.53 + 1.15
    k, slope = _transformed(u, mean, 0.5, b * 0.0248 + p * 0.01 - 0.0873, b)

    def log_weight(k: Value) -> Value:
        return twins.log_poisson(k, mean) + twins.log_poisson(n - k, n - mean)

    height = log(v * (5.1 / b + 2.83) * deviation / slope)
    return where((k >= 0) & (k <= n) & (height <= log_weight(k) - log_weight(floor(mean + p))), k, -1)


@double_formula
def binomial_round(count: Value, is_open: Value, u: Value, v: Value, n: Value, p: Value) -> tuple[Value, Value]:
    """For a p above 0 and at most 1/2."""
    searched = rarely((is_open != 0) & (n * p < _LARGE), _binomial_by_search(u, n, p), 0)
    new = rarely((is_open != 0) & (n * p >= _LARGE), _binomial_proposal(u, v, n, p), searched)
    return _outcome(count, is_open, new, new < 0)


@double_formula
def binomial_start(n: Value, p: Value) -> tuple[Value, Value]:
    """`is_open`, and the probability of the rarer outcome, which is the one that is counted."""
    return where((n > 0) & (n < math.inf) & (p > 0) & (p < 1), 1, 0), where(p > 0.5, 1 - p, p)


@double_formula
def binomial_end(count: Value, n: Value, p: Value) -> Value:
    drawn = where((n < math.inf) & (p == p), where(p > 0.5, n - count, count), n * p)
    return where((n <= 0) | (p <= 0), 0, drawn)
