"""Complex arithmetic on real and imaginary parts. The first number is a + bi, and the second is c + di."""

import math

from samebits.kernels.portable.expressions import Value, by_type, fma, formula, rarely, sqrt, where
from samebits.kernels.portable.formulas.angles import atan2, hypot
from samebits.kernels.portable.formulas.arithmetic import is_finite, maximum, minimum, with_sign_of
from samebits.kernels.portable.formulas.exponentials import exp, expm1, log, log1p
from samebits.kernels.portable.formulas.trigonometry import cos, sin

Parts = tuple[Value, Value]
_LOG_OF_TWO = 0.6931471805599453


@formula
def scale_parts(a: Value, b: Value, first: Value, second: Value) -> Parts:
    return a * first, b * second


@formula
def complex_negate(a: Value, b: Value) -> Parts:
    return -a, -b


@formula
def complex_add(a: Value, b: Value, c: Value, d: Value) -> Parts:
    return a + c, b + d


@formula
def complex_subtract(a: Value, b: Value, c: Value, d: Value) -> Parts:
    return a - c, b - d


@formula
def complex_multiply(a: Value, b: Value, c: Value, d: Value) -> Parts:
    """Nothing is fused, so the factors commute, and a number times its conjugate is real."""
    return a * c - b * d, a * d + b * c


@formula
def complex_divide(a: Value, b: Value, c: Value, d: Value) -> Parts:
    """Smith's method, which squares nothing and so keeps the range. A real divisor divides each part."""
    is_flat = abs(c) >= abs(d)
    large, small = where(is_flat, c, d), where(is_flat, d, c)
    first, second = where(is_flat, a, b), where(is_flat, b, a)
    ratio = where(small == 0, 0, small / large)
    size = fma(small, ratio, large)
    across = fma(-first, ratio, second) / size
    return fma(second, ratio, first) / size, where(is_flat, across, -across)


@formula
def complex_lerp(a: Value, b: Value, c: Value, d: Value, real: Value, imaginary: Value) -> Parts:
    """From the nearer end, so that a weight of 0 or 1 gives that end."""
    is_near_start = abs(real) < 0.5
    across, up = complex_multiply(where(is_near_start, real, real - 1), imaginary, c - a, d - b)
    return where(is_near_start, a, c) + across, where(is_near_start, b, d) + up


@formula
def complex_angle(a: Value, b: Value) -> Value:
    return atan2(b, a)


@formula
def real_angle(x: Value) -> Value:
    return where(x < 0, math.pi, where(x == x, 0, x))


@formula
def complex_sign(a: Value, b: Value) -> Parts:
    size = hypot(a, b)
    return where(size == 0, 0, a / size), where(size == 0, 0, b / size)


@formula
def polar(size: Value, angle: Value) -> Parts:
    return size * cos(angle), size * sin(angle)


@formula
def complex_exp(a: Value, b: Value) -> Parts:
    size, angle = exp(a), where((a == -math.inf) & ~is_finite(b), 0, b)
    # A part can be finite although the size is not.
    root = exp(0.5 * a)
    real, imaginary = (rarely(size == math.inf, root * x * root, size * x) for x in (cos(angle), sin(angle)))
    return real, where(b == 0, b, imaginary)


@formula
def complex_expm1(a: Value, b: Value) -> Parts:
    """The real part's cos(b) - 1 comes from a sine, which does not cancel near 0."""
    half = sin(0.5 * b)
    return fma(expm1(a), cos(b), -2 * half * half), where(b == 0, b, exp(a) * sin(b))


@formula
def complex_log(a: Value, b: Value) -> Parts:
    """Near the unit circle, the square of the size less 1 is found with the digits that would cancel."""
    large, small, size = maximum(abs(a), abs(b)), minimum(abs(a), abs(b)), hypot(a, b)
    square = large * large
    excess = fma(small, small, square - 1) + fma(large, large, -square)
    # A size that overflows, or is subnormal and so lacks digits, is taken again in other units.
    scale, shift = where(size > 1, 1 / 2, 2**64), where(size > 1, _LOG_OF_TWO, -64 * _LOG_OF_TWO)
    is_extreme = (size == math.inf) | (size < 1 / 2 ** by_type(126, 1022))
    far = rarely(is_extreme, log(hypot(a * scale, b * scale)) + shift, log(size))
    return where((size > 0.75) & (size < 1.25), 0.5 * log1p(excess), far), atan2(b, a)


@formula
def complex_sqrt(a: Value, b: Value) -> Parts:
    # The scale keeps the sum from overflow, and gives subnormal parts their digits.
    is_large = maximum(abs(a), abs(b)) > 1
    scale = where(is_large, 1 / 8, 2**59)
    large = sqrt(abs(a) * scale + hypot(a * scale, b * scale)) * where(is_large, 2, 1 / 2**30)
    large = where(abs(b) == math.inf, math.inf, large)
    small = where((b == 0) | (abs(b) == math.inf), abs(b), abs(b) / (2 * large))
    return where(a < 0, small, large), with_sign_of(where(a < 0, large, small), b)


@formula
def complex_from_products(ac: Value, ad: Value, bc: Value, bd: Value, b_sign: Value, d_sign: Value) -> Parts:
    """A sum of complex products from four real ones. A sign of -1 conjugates a factor, and a zero is +0 either way."""
    return ac - bd * (b_sign * d_sign), ad * d_sign + bc * b_sign + 0


@formula
def untangle(a: Value, b: Value, c: Value, d: Value, real: Value, imaginary: Value) -> Parts:
    """(z + conj(w)) + (z - conj(w)) t, for the three numbers z, w and t."""
    return complex_add(a + c, b - d, *complex_multiply(a - c, b + d, real, imaginary))
