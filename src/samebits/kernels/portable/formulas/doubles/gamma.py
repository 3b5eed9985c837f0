"""The logarithm of the gamma function, its derivatives, and sinc, in float64."""

import math
from functools import reduce

from samebits.kernels.portable.expressions import Operand, Value, constant, fma, rarely, where
from samebits.kernels.portable.formulas.arithmetic import polynomial
from samebits.kernels.portable.formulas.doubles.coefficients import DIGAMMA, LGAMMA
from samebits.kernels.portable.formulas.doubles.exponentials import log, log1p_factors
from samebits.kernels.portable.formulas.doubles.trigonometry import sine_and_cosine_of_half_turns
from samebits.kernels.portable.formulas.rounding import nearest

# The Bernoulli numbers of even index, from the second on.
BERNOULLI = dict(
    zip(range(2, 17, 2), (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510), strict=True)
)
LOG_OF_ROOT_OF_TWO_PI = 0.9189385332046728
_ZERO_OF_DIGAMMA, _ZERO_OF_DIGAMMA_REST = 1.4616321449683622, 9.549995429965697e-17
# The asymptotic series are good from here on.
_LARGE = 9


def _series(inverse: Value, coefficients: list[float]) -> Value:
    return polynomial(inverse * inverse, *reversed(coefficients))


def _stirling_rest(z: Value) -> Value:
    """What Stirling's formula leaves out of lgamma(z), for a large z."""
    return _series(1 / z, [b / (k * (k - 1)) for k, b in BERNOULLI.items()]) * (1 / z)


def _digamma_rest(z: Value) -> Value:
    """log(z) - digamma(z), for a large z."""
    return fma(_series(1 / z, [b / k for k, b in BERNOULLI.items()]), 1 / z, 0.5) * (1 / z)


def _lgamma_near(from_one: Value, from_two: Value, addend: Operand) -> Value:
    """lgamma(x) + addend for x from 1/2 to 9, given x - 1 and x - 2, which are factors of it."""
    return fma(from_one * from_two, polynomial(from_two / (from_two + 4), *LGAMMA), addend)


def _lgamma_far(x: Value) -> Value:
    return fma(x - 0.5, log(x) - 1, _stirling_rest(x) + (LOG_OF_ROOT_OF_TWO_PI - 0.5))


def lgamma_of_size(x: Value) -> Value:
    """For x from 0 up. One below 1/2 is raised by 1."""
    is_small = x < 0.5
    near = _lgamma_near(where(is_small, x, x - 1), where(is_small, x - 1, x - 2), where(is_small, -log(x), 0))
    return where(x < _LARGE, near, _lgamma_far(x))


def lgamma_1p(x: Value) -> Value:
    """lgamma(1 + x) for x from 0 up."""
    return where(x < _LARGE - 1, _lgamma_near(x, x - 1, 0), _lgamma_far(x + 1))


def log_poisson(k: Value, rate: Value) -> Value:
    """log(rate**k * exp(-rate) / k!). For a large k, its large terms are cancelled before they are computed."""
    excess = (rate - k) / k
    ratio, cofactor = log1p_factors(excess)
    shortfall = where((excess > -0.29) & (excess < 0.41), ratio * cofactor, log(rate / k) - excess)
    far = fma(k, shortfall, fma(log(k), -0.5, -LOG_OF_ROOT_OF_TWO_PI) - _stirling_rest(k))
    return where(k < _LARGE, where(k == 0, 0, k * log(rate)) - rate - lgamma_1p(k), far)


def lgamma(x: Value) -> Value:
    direct = lgamma_of_size(abs(x))
    sine, _ = sine_and_cosine_of_half_turns(x - nearest(x))
    reflected = where(nearest(x) == x, math.inf, -log(abs(x * sine) / math.pi) - direct)
    # Next to 0 the sign makes no difference, and the product would underflow.
    return rarely(x < -1 / 2**60, reflected, direct)


def digamma_of_size(x: Value) -> Value:
    """For x from 0 up. Its zero is a factor, and an x below 1 is raised by 1."""
    is_small = x < 1
    from_zero = x - where(is_small, _ZERO_OF_DIGAMMA - 1, _ZERO_OF_DIGAMMA) - _ZERO_OF_DIGAMMA_REST
    from_three = x - where(is_small, 2, 3)
    near = fma(from_zero, polynomial(from_three / (from_three + 6), *DIGAMMA), where(is_small, -1 / x, 0))
    return where(x < _LARGE, near, log(x) - _digamma_rest(x))


def digamma(x: Value) -> Value:
    direct = digamma_of_size(where(x < 0, 1 - x, x))
    sine, cosine = sine_and_cosine_of_half_turns(x - nearest(x))
    return rarely(x < 0, where(sine == 0, math.nan, direct - math.pi * cosine / sine), direct)


def trigamma(x: Value) -> Value:
    size = where(x < 0, 1 - x, x)
    inverse = 1 / (size + 11)
    direct = fma(fma(_series(inverse, list(BERNOULLI.values())), inverse, 0.5), inverse * inverse, inverse)
    passed = [1 / (size + k) for k in reversed(range(11))]
    direct = direct + reduce(lambda total, term: fma(term, term, total), passed, constant(0))
    cosecant = math.pi / sine_and_cosine_of_half_turns(x - nearest(x))[0]
    return rarely(x < 0, fma(cosecant, cosecant, -direct), direct)


def sinc(x: Value) -> Value:
    whole = nearest(x)
    sine, _ = sine_and_cosine_of_half_turns(where(nearest(0.5 * whole) == 0.5 * whole, x - whole, whole - x))
    return where(x == 0, 1, sine / (x * math.pi))
