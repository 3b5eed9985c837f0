"""The hyperbolic functions and their inverses. tanh is with the exponentials."""

import math

from samebits.kernels.portable.expressions import (
    Value,
    by_type,
    fma,
    formula,
    rarely,
    sqrt,
    where,
)
from samebits.kernels.portable.formulas.arithmetic import with_sign_of
from samebits.kernels.portable.formulas.exponentials import expm1_of_moderate, half_exp, log1p, log_of_parts, split_any


@formula
def sinh(x: Value) -> Value:
    size = abs(x)
    grown = expm1_of_moderate(size)
    return with_sign_of(rarely(size > by_type(15, 20), half_exp(size), 0.5 * (grown + grown / (grown + 1))), x)


@formula
def cosh(x: Value) -> Value:
    half = half_exp(abs(x))
    return half + 0.25 / half


def _log_of_twice(x: Value) -> Value:
    n, f = split_any(x)
    return log_of_parts(n + 1, f)


@formula
def asinh(x: Value) -> Value:
    size = abs(x)
    usual = log1p(fma(size, size / (1 + sqrt(fma(size, size, 1))), size))
    return with_sign_of(rarely(size > by_type(2**12, 2**28), _log_of_twice(size), usual), x)


@formula
def acosh(x: Value) -> Value:
    above = where(x < 1, math.nan, x - 1)
    return rarely(x > by_type(2**12, 2**28), _log_of_twice(x), log1p(above + sqrt(fma(above, above, 2 * above))))


@formula
def atanh(x: Value) -> Value:
    size = abs(x)
    return with_sign_of(0.5 * log1p(where(size > 1, math.nan, 2 * fma(size, size / (1 - size), size))), x)
