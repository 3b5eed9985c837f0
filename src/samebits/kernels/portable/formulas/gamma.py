"""The logarithm of the gamma function, its derivatives, and sinc."""

import math

from samebits.kernels.portable.expressions import (
    Value,
    at_most,
    formula,
    or_in_doubles,
    rarely,
    to_double,
    to_float,
    where,
)
from samebits.kernels.portable.formulas.doubles import gamma as twins
from samebits.kernels.portable.formulas.doubles.gamma import BERNOULLI, LOG_OF_ROOT_OF_TWO_PI
from samebits.kernels.portable.formulas.rounding import nearest
from samebits.kernels.portable.formulas.series import wide_log, wide_polynomial, wide_sin_pi

_LOG_OF_PI = 1.1447298858494002
# The asymptotic series are good from here on. A smaller argument is raised by this much.
_SHIFT = 8


def _log_of_wide(x: Value) -> Value:
    rough = to_float(x)
    excess = x / to_double(rough) - 1
    return wide_log(rough) + excess * (1 - 0.5 * excess)


def _flag(mask: Value) -> Value:
    """1 or 0 as a double, since doubles have no choice between values."""
    return to_double(where(mask, 1, 0))


def _raised(size: Value) -> tuple[Value, list[Value]]:
    """The argument of the series, and the arguments that are passed on the way there by a size that is raised."""
    return to_double(size) + _SHIFT * _flag(size < _SHIFT), [
        to_double(at_most(size, _SHIFT)) + k for k in range(_SHIFT)
    ]


def _series(z: Value, coefficients: list[float]) -> Value:
    return wide_polynomial(1 / (z * z), coefficients)


def _offset(x: Value) -> Value:
    return x - nearest(x)


@formula
@or_in_doubles(twins.lgamma)
def lgamma(x: Value) -> Value:
    z, passed = _raised(abs(x))
    stirling = (z - 0.5) * _log_of_wide(z) - z + LOG_OF_ROOT_OF_TWO_PI
    stirling = stirling + _series(z, [b / (k * (k - 1)) for k, b in BERNOULLI.items()]) / z
    direct = stirling - _flag(abs(x) < _SHIFT) * _log_of_wide(math.prod(passed[1:], start=passed[0]))
    sine = wide_sin_pi(to_double(abs(_offset(x))))
    reflected = _LOG_OF_PI - wide_log(abs(x)) - _log_of_wide(sine) - direct
    # Next to 0 the sign makes no difference, and the sine would be subnormal.
    finite = rarely(x < -1 / 2**60, to_float(reflected), to_float(direct))
    is_infinite = ((x <= 0) & (nearest(x) == x)) | (x == math.inf)
    return where(is_infinite, math.inf, where((x == 1) | (x == 2), 0, finite))


@formula
@or_in_doubles(twins.digamma)
def digamma(x: Value) -> Value:
    z, passed = _raised(abs(x))
    direct = _log_of_wide(z) - (0.5 + _series(z, [b / k for k, b in BERNOULLI.items()]) / z) / z
    direct = direct - _flag(abs(x) < _SHIFT) * sum(1 / step for step in passed)
    offset = _offset(x)
    cotangent = wide_sin_pi(0.5 - to_double(abs(offset))) / wide_sin_pi(to_double(offset))
    reflected = where(offset == 0, math.nan, to_float(direct - 1 / to_double(x) - math.pi * cotangent))
    return where(x == 0, -1 / x, where(x == math.inf, x, rarely(x < 0, reflected, to_float(direct))))


@formula
@or_in_doubles(twins.trigamma)
def trigamma(x: Value) -> Value:
    z, passed = _raised(abs(x))
    direct = (1 + (0.5 + _series(z, list(BERNOULLI.values())) / z) / z) / z
    direct = direct + _flag(abs(x) < _SHIFT) * sum(1 / (step * step) for step in passed)
    cosecant, inverse = math.pi / wide_sin_pi(to_double(_offset(x))), 1 / to_double(x)
    return rarely(x < 0, to_float(cosecant * cosecant + inverse * inverse - direct), to_float(direct))


@formula
@or_in_doubles(twins.sinc)
def sinc(x: Value) -> Value:
    whole = nearest(x)
    offset = where(nearest(0.5 * whole) == 0.5 * whole, x - whole, whole - x)
    return where(x == 0, 1, to_float(wide_sin_pi(to_double(offset)) / (to_double(x) * math.pi)))
