"""Sines, cosines and tangents."""

import math
from collections.abc import Callable

from samebits.kernels.portable.expressions import (
    Kind,
    Value,
    bits,
    by_type,
    constant,
    fma,
    formula,
    from_bits,
    or_in_doubles,
    rarely,
    sign_bit,
    to_double,
    to_float,
    where,
)
from samebits.kernels.portable.formulas.arithmetic import odd_polynomial, polynomial
from samebits.kernels.portable.formulas.doubles import trigonometry as twins
from samebits.kernels.portable.formulas.exponentials import ROUNDER
from samebits.kernels.portable.formulas.rounding import nearest_double

# 2 / pi * 2**203. A float times 29 of these bits is exact in a double.
_TWO_OVER_PI = 0x517CC1B727220A94FE13ABE8FA9A6EE06DB14ACC9E21C820FF2
_TAN = (0.0045800116, -0.0003185465, 0.011153055, 0.021161972, 0.05408268, 0.13332468, 0.33333355)
_SIN = (-0.0001950554, 0.008332095, -0.16666654)
_COS = (2.441208e-05, -0.001388713, 0.04166664, -0.5)


def half_pi_in_parts() -> tuple[float, float, float]:
    return by_type((1.5707964, -4.371139e-08, -1.7151245e-15), twins.HALF_PI_IN_PARTS)


@or_in_doubles(twins.reduced)
def _reduced(size: Value) -> tuple[Value, Value]:
    """The low bits of n, and r, in size = n * pi / 2 + r. For sizes up to 2**18."""
    rounded = fma(size, 2 / math.pi, ROUNDER)
    for part in half_pi_in_parts():
        size = fma(rounded - ROUNDER, -part, size)
    return bits(rounded), size


@or_in_doubles(twins.reduced_from_far)
def _reduced_from_far(size: Value) -> tuple[Value, Value]:
    """`_reduced` for any size."""
    quarters = rest = constant(0, Kind.DOUBLE)
    for place in range(29, 204, 29):
        piece = math.ldexp((_TWO_OVER_PI >> (203 - place)) % 2**29, -place)
        # From this size on, a piece adds whole turns alone.
        term = to_double(where(size < 2 ** (place + 25), size, 0) if place + 25 < 128 else size) * piece
        rest = rest + (term - (term + 2**54 - 2**54))
        whole = nearest_double(rest)
        quarters, rest = quarters + whole, rest - whole
    return bits(to_float(quarters) + ROUNDER), to_float(rest * (math.pi / 2))


def periodic(x: Value, finish: Callable[[Value, Value], Value]) -> Value:
    """`finish` of the quarter turns in the size of x, and of the rest."""
    size = abs(x)
    return rarely(size > by_type(2**18, 2**36), finish(*_reduced_from_far(size)), finish(*_reduced(size)))


@or_in_doubles(twins.sine_and_cosine)
def _sine_and_cosine(rest: Value) -> tuple[Value, Value]:
    return odd_polynomial(rest, *_SIN), polynomial(rest * rest, *_COS, 1)


def sine_after(quarters: Value, rest: Value) -> Value:
    """The sine of some quarter turns and the rest."""
    sine, cosine = _sine_and_cosine(rest)
    return _flipped(where(quarters << by_type(31, 63) < 0, cosine, sine), quarters << by_type(30, 62))


@or_in_doubles(twins.tangent)
def _tangent(quarters: Value, rest: Value) -> Value:
    near = odd_polynomial(rest, *_TAN)
    return where(quarters << 31 < 0, -1 / near, near)


def _flipped(x: Value, sign: Value) -> Value:
    """x, negated where the integer `sign` is negative."""
    return from_bits(bits(x) ^ (sign & sign_bit()))


@formula
def sin(x: Value) -> Value:
    return _flipped(periodic(x, sine_after), bits(x))


@formula
def cos(x: Value) -> Value:
    return periodic(x, lambda quarters, rest: sine_after(quarters + 1, rest))


@formula
def tan(x: Value) -> Value:
    return _flipped(periodic(x, _tangent), bits(x))
