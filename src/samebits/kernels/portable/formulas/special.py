"""The normal distribution's tails, Hurwitz's zeta function, and the orthogonal polynomials."""

import math

from samebits.kernels.portable.expressions import Value, at_most, constant, double_formula, fma, rarely, where
from samebits.kernels.portable.formulas.doubles.gamma import BERNOULLI
from samebits.kernels.portable.formulas.doubles.gaussian import ROOT_OF_HALF, erfinv_ratio, normal_tail, scaled_erfc
from samebits.kernels.portable.formulas.doubles.powers import exact_product
from samebits.kernels.portable.formulas.exponentials import exp, log, log1p
from samebits.kernels.portable.formulas.powers import pow_
from samebits.kernels.portable.formulas.rounding import floor

# How many terms of the zeta function's series are added one by one.
ZETA_TERMS = 12


def _erfcx_of_size(size: Value) -> Value:
    return where(size == math.inf, 0, scaled_erfc(size))


@double_formula
def erfcx(x: Value) -> Value:
    size = at_most(abs(x), 27)
    square, rest = exact_product(size, size)
    return where(x < 0, fma(exp(square), fma(rest, 2, 2), -_erfcx_of_size(abs(x))), _erfcx_of_size(abs(x)))


@double_formula
def log_ndtr(x: Value) -> Value:
    _, tail, bell = normal_tail(x)
    return where(x < 0, fma(-0.5 * x, x, log(0.5 * _erfcx_of_size(abs(x) * ROOT_OF_HALF))), log1p(-(tail * bell)))


@double_formula
def ndtri(p: Value) -> Value:
    return fma(p, 2, -1) * math.sqrt(2) * erfinv_ratio(-log(4 * fma(-p, p, p)))


@double_formula
def zeta_term(s: Value, q: Value, k: Value) -> Value:
    """(q + k)**-s. The last term stands for all later ones too, by Euler and Maclaurin's formula."""
    base = q + k
    power, inverse, series = pow_(base, -s), 1 / base, constant(0)
    for n, bernoulli in reversed(BERNOULLI.items()):
        series = fma(series, (s + (n - 1)) * inverse * ((s + n) * inverse), bernoulli / math.factorial(n))
    # The integral has a power of its own, since it may be far greater than a term that underflows.
    rest = pow_(base, 1 - s) / (s - 1) + where(power == 0, 0, power * fma(series, s * inverse, 0.5))
    return rarely(k == ZETA_TERMS, rest, power)


@double_formula
def zeta_starts(q: Value) -> tuple[Value, Value, Value]:
    """Three positive starts, whose series make up the one from a negative q."""
    return q - floor(q), -q - floor(-q), 1 - q


@double_formula
def zeta(s: Value, q: Value, direct: Value, above: Value, below: Value, beyond: Value) -> Value:
    """From the sums of `zeta_term` that start at q and at its `zeta_starts`."""
    is_even = floor(0.5 * s) == 0.5 * s
    reflected = where(is_even, above + below - beyond, above - below + beyond)
    of_negative = where(floor(q) == q, math.inf, where(floor(s) == s, reflected, math.nan))
    return where(s == 1, math.inf, where(s < 1, math.nan, rarely(q <= 0, of_negative, direct)))


@double_formula
def recurrence(
    old: Value, new: Value, x: Value, steps: Value, k: Value, a: Value, b: Value, c: Value, d: Value
) -> tuple[Value, Value]:
    """From the polynomials of the degrees k - 1 and k, those of k and k + 1, if that many steps are wanted."""
    return new, where(k + 1 <= steps, fma(fma(a, x, b), new, -c * old) / d, new)
