"""The error functions, and GELU, which is made of them."""

import math

from samebits.kernels.portable.expressions import (
    Value,
    at_least,
    at_most,
    fma,
    formula,
    or_in_doubles,
    sqrt,
    where,
)
from samebits.kernels.portable.formulas.arithmetic import polynomial, with_sign_of
from samebits.kernels.portable.formulas.doubles import gaussian as twins
from samebits.kernels.portable.formulas.exponentials import exp_of_product, expm1_of_moderate, log

_ERF = (
    -9.379744e-06,
    0.000118800825,
    -0.00063719065,
    0.001675434,
    -0.0001693302,
    -0.019147882,
    0.10277631,
    0.63661957,
    0.12837917,
)
_ERFC = (
    0.07011167,
    -0.32677224,
    0.5305124,
    -0.3391761,
    0.18035454,
    -0.2455576,
    -0.18700702,
    0.4221978,
    0.973031,
    -2.5135179,
    2.0,
)
_GELU = (
    0.025845971,
    -0.16849679,
    0.32056218,
    -0.14875473,
    -0.03880053,
    -0.2796248,
    0.20979151,
    1.0688583,
    -2.0904763,
    1.5,
)
_ERFINV = (
    8.3435616e-08,
    2.3112183e-07,
    -5.0151934e-06,
    7.767338e-06,
    0.00021634044,
    -0.0016922684,
    -0.0019685156,
    0.24976808,
    1.3772153,
)
_ERFINV_FAR = (
    1.3672104e-05,
    0.00013007046,
    -0.00035428847,
    -7.48214e-05,
    0.0015235746,
    -0.0035887412,
    0.0056755207,
    -0.0076392535,
    0.009446172,
    1.0016751,
    2.8329768,
)
# The normal density is 0 from here on.
_END_OF_BELL = 14.51
_PEAK_OF_BELL = 0.3989423


@formula
@or_in_doubles(twins.erf)
def erf(x: Value) -> Value:
    size = at_most(abs(x), 4)
    log_of_erfc = fma(polynomial(size, *(-c for c in _ERF)), size, -size)
    return with_sign_of(abs(expm1_of_moderate(log_of_erfc)), x)


@formula
@or_in_doubles(twins.erfc)
def erfc(x: Value) -> Value:
    size = at_most(abs(x), 10.26)
    tail = polynomial(size / (size + 2), *_ERFC) / (size + 2) * exp_of_product(size, -size)
    return where(x < 0, 2 - tail, tail)


@formula
@or_in_doubles(twins.erfinv)
def erfinv(x: Value) -> Value:
    depth = -log(fma(x, -x, 1))
    far = where(depth == math.inf, math.inf, polynomial(sqrt(depth) - 3, *_ERFINV_FAR))
    return x * where(depth < 4, polynomial(depth - 2, *_ERFINV), far)


@formula
@or_in_doubles(twins.gelu)
def gelu(x: Value) -> Value:
    """From the tail's mass, so that negative inputs lose no digits to 1 + erf."""
    size = at_most(abs(x), _END_OF_BELL)
    ratio = size / (size + 3)
    negative_part = polynomial(ratio, *(-c for c in _GELU)) * ratio
    return fma(negative_part, exp_of_product(size, -0.5 * size), at_least(x, -0.0))


@formula
@or_in_doubles(twins.gelu_backward)
def gelu_backward(gradient: Value, x: Value) -> Value:
    size = at_most(abs(x), _END_OF_BELL)
    inverse = 1 / (size + 3)
    slope = fma(polynomial(size * inverse, *_GELU), inverse, -_PEAK_OF_BELL * size) * exp_of_product(size, -0.5 * size)
    return gradient * where(x < 0, slope, 1 - slope)
