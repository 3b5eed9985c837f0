"""The error functions and GELU in float64."""

import math

from samebits.kernels.portable.expressions import Value, at_least, at_most, fma, rarely, sqrt, where
from samebits.kernels.portable.formulas.arithmetic import polynomial, with_sign_of
from samebits.kernels.portable.formulas.doubles.coefficients import ERF, ERFCX, ERFINV, ERFINV_FAR, ERFINV_FARTHEST
from samebits.kernels.portable.formulas.doubles.exponentials import exp_of_product, expm1_of_moderate, log

ROOT_OF_HALF = math.sqrt(0.5)
# The normal density is 0 from here on.
_END_OF_BELL = 38.635
_PEAK_OF_BELL = 0.3989422804014327


def erf(x: Value) -> Value:
    size = at_most(abs(x), 6)
    log_of_erfc = fma(polynomial(size, *(-c for c in ERF)), size, -size)
    return with_sign_of(abs(expm1_of_moderate(log_of_erfc)), x)


def scaled_erfc(size: Value) -> Value:
    """erfc(x) * exp(x**2), for a finite x from 0 up."""
    excess = polynomial(fma(size / (size + 4), 2, -1), *ERFCX)
    return fma(excess, 0.5, 0.5) / (size + 0.5)


def erfc(x: Value) -> Value:
    size = at_most(abs(x), 27.32)
    tail = scaled_erfc(size) * exp_of_product(size, -size)
    return where(x < 0, 2 - tail, tail)


def erfinv_ratio(depth: Value) -> Value:
    """erfinv(x) / x, where depth is -log(1 - x**2)."""
    level = log(depth)
    factor = where(depth < 40, polynomial(level - 2.75, *ERFINV_FAR), polynomial(level - 5, *ERFINV_FARTHEST))
    return rarely(depth > 6, where(depth == math.inf, depth, sqrt(depth) * factor), polynomial(depth - 3, *ERFINV))


def erfinv(x: Value) -> Value:
    return x * erfinv_ratio(-log(fma(x, -x, 1)))


def normal_tail(x: Value) -> tuple[Value, Value, Value]:
    """The size of x up to the end of the bell, the mass beyond it over exp(-x**2 / 2), and that exponential."""
    size = at_most(abs(x), _END_OF_BELL)
    return size, 0.5 * scaled_erfc(size * ROOT_OF_HALF), exp_of_product(size, -0.5 * size)


def gelu(x: Value) -> Value:
    size, tail, bell = normal_tail(x)
    return fma(-size * tail, bell, at_least(x, -0.0))


def gelu_backward(gradient: Value, x: Value) -> Value:
    size, tail, bell = normal_tail(x)
    slope = fma(size, -_PEAK_OF_BELL, tail) * bell
    return gradient * where(x < 0, slope, 1 - slope)
