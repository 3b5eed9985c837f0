"""The gamma and beta distribution functions, and how a sample moves with its shape while that function is held.

Near an end of the range these are power series. Elsewhere they are integrals of the density from x outward, away from
the mode, over v = log(t / x) or the like difference of logits. The density is log-concave in v, so one rule of
quadrature serves every shape, and no element iterates. Each takes three formulas: the reach of its integral, the
terms at a pair of nodes, and the result from their sums.
"""

import math
from collections.abc import Callable

from samebits.kernels.portable.expressions import Value, at_least, at_most, constant, double_formula, fma, sqrt, where
from samebits.kernels.portable.formulas.arithmetic import polynomial
from samebits.kernels.portable.formulas.doubles.coefficients import EXPM1
from samebits.kernels.portable.formulas.doubles.exponentials import expm1_of_moderate, log1p_of_moderate
from samebits.kernels.portable.formulas.doubles.gamma import digamma_of_size, lgamma_1p, log_poisson
from samebits.kernels.portable.formulas.exponentials import exp, exp_of_small, expm1, log

# The series serve below this x, and have this many terms.
_SMALL, _TERMS = 1.5, 22
# The nodes are evenly spaced in v below about this distance, and in its logarithm beyond.
_BEND = 3

# The fall at v, which is the logarithm of the density at x over that at v, and one more function of v.
Curve = Callable[[Value], tuple[Value, Value]]


def _reach(fall: Curve, slope: Value, curvature: Value, depth: Value) -> Value:
    """The signed distance in the nodes' scale at which the fall is `depth`, by Newton's method from a parabola."""
    size = 2 * depth / (abs(slope) + sqrt(fma(slope, slope, 2 * depth * curvature)))
    v = where(slope < 0, -size, size)
    for _ in range(4):
        height, steepness = fall(v)
        v = v - (height - depth) / steepness
    size = log1p_of_moderate(abs(v) * (1 / _BEND))
    return where(slope < 0, -size, size)


def _add_terms(mass: Value, moment: Value, reach: Value, zero: Value, weight: Value, at: Curve) -> tuple[Value, Value]:
    """Add the nodes at -zero and zero. `at` gives the fall and log(t / x). An integral to the left is negative."""
    for place in (fma(zero, -0.5, 0.5), fma(zero, 0.5, 0.5)):
        size = _BEND * expm1_of_moderate(abs(reach) * place)
        fall, distance = at(where(reach < 0, -size, size))
        term = exp_of_small(-fall) * (weight * reach * (size + _BEND))
        mass, moment = mass + term, fma(term, distance, moment)
    return mass, moment


def _gamma_fall(a: Value, x: Value) -> Curve:
    """The fall and its derivative."""

    def fall(v: Value) -> tuple[Value, Value]:
        grown = expm1_of_moderate(at_least(v, -40))
        curved = where(abs(v) < 0.34, polynomial(v, *EXPM1) * (v * v), grown - v)
        return fma(x, curved, (x - a) * v), fma(x, grown, x - a)

    return fall


@double_formula
def gamma_reach(a: Value, x: Value, depth: Value) -> Value:
    # Scaled, since the square of the slope may overflow.
    unit = 1 / at_least(abs(x - a), 1)
    fall = _gamma_fall(a, x)
    return _reach(lambda v: (fall(v)[0] * unit, fall(v)[1] * unit), (x - a) * unit, x * unit, depth * unit)


@double_formula
def gamma_terms(
    mass: Value, moment: Value, a: Value, x: Value, reach: Value, zero: Value, weight: Value
) -> tuple[Value, Value]:
    """The sums are the integrals of the density over that at x, and of log(t / x) times that."""
    return _add_terms(mass, moment, reach, zero, weight, lambda v: (_gamma_fall(a, x)(v)[0], v))


def _gamma_series(a: Value, x: Value) -> tuple[Value, Value]:
    """The sums of (-x)**n / n! over a + n and over its square, from n = 1 on."""
    first = second = constant(0)
    for n in reversed(range(1, _TERMS)):
        inverse = 1 / (a + n)
        term = inverse * (1 / math.factorial(n))
        first, second = (first + term) * -x, fma(term, inverse, second) * -x
    return first, second


@double_formula
def incomplete_gammas(a: Value, x: Value, mass: Value) -> tuple[Value, Value]:
    """The regularized lower and upper functions."""
    exponent, series = fma(a, log(x), -lgamma_1p(a)), a * _gamma_series(a, x)[0]
    near_lower, near_upper = exp(exponent) * (1 + series), -fma(exp(exponent), series, expm1(exponent))
    is_near = (x < _SMALL) & (a < math.inf)
    is_settled = (x == math.inf) | (a == math.inf) | (log_poisson(a, x) < -1500)
    outer = where(is_settled, 0, exp(log_poisson(a, x)) * (a * abs(mass)))
    lower = where(is_near, at_most(near_lower, 1), where(x < a, outer, 1 - outer))
    upper = where(is_near, abs(near_upper), where(x < a, 1 - outer, outer))
    is_undefined = ~((a >= 0) & (x >= 0)) | ((a == x) & ((a == 0) | (a == math.inf)))
    return where(is_undefined, math.nan, lower), where(is_undefined, math.nan, upper)


@double_formula
def gamma_velocity(a: Value, x: Value, mass: Value, moment: Value) -> Value:
    """The derivative of a gamma sample x by its shape a."""
    first, second = _gamma_series(a, x)
    gap = log(x) - digamma_of_size(a + 1)
    near = exp_of_small(x) * (second - fma(gap + 1 / a, first, gap / a))
    return where(x == 0, 0, x * where(x < _SMALL, near, fma(gap + 1 / a, mass, moment)))


def _from_nearer_end(x: Value, a: Value, total: Value) -> tuple[Value, Value, Value]:
    """The distance of x from the nearer of 0 and 1, the shape that rules there, and the other shape."""
    # The second shape may have been lost in the rounding of the total.
    b = where(total == a, a * (1 / 2**30), total - a)
    return where(x > 0.5, 1 - x, x), where(x > 0.5, b, a), where(x > 0.5, a, b)


def _beta_growth(near: Value, v: Value) -> tuple[Value, Value]:
    """log(1 + near * (exp(v) - 1)), and its derivative."""
    grown = near * expm1_of_moderate(at_least(at_most(v, 600), -40))
    return log1p_of_moderate(grown) + at_least(v - 600, 0), (near + grown) / (1 + grown)


@double_formula
def beta_reach(x: Value, a: Value, total: Value, depth: Value) -> Value:
    near, own, other = _from_nearer_end(x, a, total)

    def fall(v: Value) -> tuple[Value, Value]:
        growth, rate = _beta_growth(near, v)
        return fma(own + other, growth, -own * v), fma(own + other, rate, -own)

    return _reach(fall, fma(own + other, near, -own), total * fma(-near, near, near), depth)


@double_formula
def beta_terms(
    mass: Value, moment: Value, x: Value, a: Value, total: Value, reach: Value, zero: Value, weight: Value
) -> tuple[Value, Value]:
    near, own, other = _from_nearer_end(x, a, total)

    def at(v: Value) -> tuple[Value, Value]:
        growth, _ = _beta_growth(near, v)
        return fma(own + other, growth, -own * v), where(x > 0.5, -growth, v - growth)

    return _add_terms(mass, moment, reach, zero, where(x > 0.5, -weight, weight), at)


@double_formula
def beta_velocity(x: Value, a: Value, total: Value, mass: Value, moment: Value) -> Value:
    """The derivative of a beta sample x by its first shape a, over 1 - x."""
    near, own, other = _from_nearer_end(x, a, total)
    # The terms of (1 - near)**(other - 1) and their derivatives by `other`, each over own + n; and over its square.
    term, slope = constant(1), constant(0)
    plain = sloped = squared = constant(0)
    for n in range(1, _TERMS + 1):
        inverse, step = 1 / (own + (n - 1)), near * (1 / n)
        plain, sloped = fma(term, inverse, plain), fma(slope, inverse, sloped)
        squared = fma(term * inverse, inverse, squared)
        term, slope = term * (n - other) * step, fma(slope, n - other, -term) * step
    shift = digamma_of_size(own + other) - digamma_of_size(a)
    series = where(x > 0.5, fma(shift, plain, sloped), fma(-(log(x) + shift), plain, squared))
    series = series * exp(-other * log1p_of_moderate(-near))
    is_near = (near < 0.2) & (near * other < _SMALL)
    return where(x == 0, 0, x * where(is_near, series, fma(log(x) + shift, mass, moment)))
