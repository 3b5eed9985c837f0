"""The Bessel functions of the orders 0 and 1, and Airy's function."""

import math

from samebits.kernels.portable.expressions import Value, at_most, bits, double_formula, fma, sqrt, where
from samebits.kernels.portable.formulas.arithmetic import is_finite, polynomial
from samebits.kernels.portable.formulas.doubles import bessel_coefficients as fits
from samebits.kernels.portable.formulas.exponentials import exp, exp_of_small, log
from samebits.kernels.portable.formulas.trigonometry import periodic, sin, sine_after

Coefficients = tuple[float, ...]


def _far(x: Value, middle: int, coefficients: Coefficients) -> Value:
    """A polynomial of (x - middle) / (x + middle), which is 1 at infinity."""
    return polynomial(1 - 2 * middle / (x + middle), *coefficients)


def _near(x: Value, coefficients: Coefficients) -> Value:
    return polynomial(x * x, *coefficients)


def _odd(of_size: Value, x: Value) -> Value:
    return where(bits(x) < 0, -of_size, of_size)


def _growing(size: Value, near: Value, far: Coefficients) -> Value:
    # The exponential alone would overflow before the result does.
    root = exp_of_small(0.5 * at_most(size, 720))
    return where(size < 8, near, _far(size, 16, far) / sqrt(at_most(size, 720)) * root * root)


def _scaled_growing(size: Value, near: Value, far: Coefficients) -> Value:
    return where(size < 8, near * exp_of_small(-size), _far(size, 16, far) / sqrt(size))


@double_formula
def i0(x: Value) -> Value:
    return _growing(abs(x), _near(x, fits.I0), fits.I0_FAR)


@double_formula
def i0e(x: Value) -> Value:
    return _scaled_growing(abs(x), _near(x, fits.I0), fits.I0_FAR)


@double_formula
def i1(x: Value) -> Value:
    return _odd(_growing(abs(x), abs(x) * _near(x, fits.I1), fits.I1_FAR), x)


@double_formula
def i1e(x: Value) -> Value:
    return _odd(_scaled_growing(abs(x), abs(x) * _near(x, fits.I1), fits.I1_FAR), x)


@double_formula
def kaiser(position: Value, last: Value, beta: Value) -> Value:
    """The scaled functions keep the quotient finite for any beta."""
    height = abs(beta) * (2 * sqrt(position * (last - position)) / last)
    return i0e(height) / i0e(beta) * exp_of_small(height - abs(beta))


def _k0_parts(x: Value) -> tuple[Value, Value]:
    """K0 up to 1, and K0 times exp(x) from there on."""
    return fma(-log(x), _near(x, fits.I0), _near(x, fits.K0)), _far(x, 4, fits.K0_FAR) / sqrt(x)


def _k1_parts(x: Value) -> tuple[Value, Value]:
    near = fma(fma(log(x), _near(x, fits.I1), _near(x, fits.K1)), x, 1 / x)
    return where(x == 0, math.inf, near), _far(x, 4, fits.K1_FAR) / sqrt(x)


def _decaying(x: Value, near: Value, far: Value) -> Value:
    return where(x < 1, near, far * exp_of_small(-x))


def _scaled_decaying(x: Value, near: Value, far: Value) -> Value:
    return where(x < 1, near * exp_of_small(x), far)


@double_formula
def modified_bessel_k0(x: Value) -> Value:
    return _decaying(x, *_k0_parts(x))


@double_formula
def modified_bessel_k1(x: Value) -> Value:
    return _decaying(x, *_k1_parts(x))


@double_formula
def scaled_modified_bessel_k0(x: Value) -> Value:
    return _scaled_decaying(x, *_k0_parts(x))


@double_formula
def scaled_modified_bessel_k1(x: Value) -> Value:
    return _scaled_decaying(x, *_k1_parts(x))


def _wave(x: Value, of_cosine: Coefficients, of_sine: Coefficients, delay: int = 0) -> Value:
    """a cos(x) + b sin(x), delayed by some quarter turns, where a and b are polynomials that vary slowly."""
    a, b = _far(x, 8, of_cosine), _far(x, 8, of_sine)
    return periodic(x, lambda n, rest: fma(a, sine_after(n + (1 - delay), rest), b * sine_after(n - delay, rest)))


@double_formula
def bessel_j0(x: Value) -> Value:
    return where(abs(x) < 3, _near(x, fits.J0), _wave(abs(x), fits.H0_COS, fits.H0_SIN) / sqrt(abs(x)))


@double_formula
def bessel_j1(x: Value) -> Value:
    return where(abs(x) < 3, x * _near(x, fits.J1), _odd(_wave(abs(x), fits.H1_COS, fits.H1_SIN) / sqrt(abs(x)), x))


@double_formula
def bessel_y0(x: Value) -> Value:
    near = fma(log(x) * (2 / math.pi), _near(x, fits.J0), _near(x, fits.Y0))
    return where(x < 3, near, _wave(x, fits.H0_COS, fits.H0_SIN, delay=1) / sqrt(x))


@double_formula
def bessel_y1(x: Value) -> Value:
    near = fma(fma(log(x) * (2 / math.pi), _near(x, fits.J1), _near(x, fits.Y1)), x, -2 / math.pi / x)
    return where(x == 0, -math.inf, where(x < 3, near, _wave(x, fits.H1_COS, fits.H1_SIN, delay=1) / sqrt(x)))


@double_formula
def spherical_bessel_j0(x: Value) -> Value:
    return where(x == 0, 1, where(abs(x) == math.inf, 0, sin(x) / x))


@double_formula
def airy_ai(x: Value) -> Value:
    root = sqrt(abs(x))
    phase = abs(x) * root / 1.5
    far = where(x < 0, _wave(phase, fits.AIRY_COS, fits.AIRY_SIN), _far(phase, 5, fits.AIRY_FAR) * exp(-phase))
    # PyTorch gives NaN at both infinities.
    return where((x > -2.5) & (x < 2), polynomial(x, *fits.AIRY), where(is_finite(x), far / sqrt(root), math.nan))
