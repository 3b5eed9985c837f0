"""Taking quarter turns off an angle in float64, and the sine of what is left."""

import math

from samebits.kernels.portable.expressions import Value, bits, constant, fma, where
from samebits.kernels.portable.formulas.arithmetic import odd_polynomial, polynomial, with_sign_of
from samebits.kernels.portable.formulas.doubles.coefficients import COS, SIN
from samebits.kernels.portable.formulas.doubles.exponentials import ROUNDER
from samebits.kernels.portable.formulas.doubles.powers import exact_product, exact_sum

HALF_PI_IN_PARTS = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)
# 2 / pi * 2**1200, which is used in pieces of `_WIDTH` bits.
_TWO_OVER_PI = int(
    "a2f9836e4e441529fc2757d1f534ddc0db6295993c439041fe5163abdebbc561b7246e3a424dd2e006492eea09d1921cfe1d"
    "eb1cb129a73ee88235f52ebb4484e99c7026b45f7e413991d639835339f49c845f8bbdf9283b1ff897ffde05980fef2f118b"
    "5a0a6d1f6d367ecf27cb09b74f463f669e5fea2d7527bac7ebe5f17b3d0739f78a5292ea6bfb5fb11f8d5d0856033046fc7b",
    16,
)
_WIDTH = 48


def reduced(size: Value) -> tuple[Value, Value]:
    """For sizes up to 2**36."""
    rounded = fma(size, 2 / math.pi, ROUNDER)
    for part in HALF_PI_IN_PARTS:
        size = fma(rounded - ROUNDER, -part, size)
    return bits(rounded), size


def _products_with_two_over_pi(size: Value) -> list[Value]:
    """Terms that add up to size * 2 / pi, but for a multiple of 4 and less than 2**-137."""
    pieces = [constant((_TWO_OVER_PI >> place) % 2**_WIDTH) for place in reversed(range(0, 1200, _WIDTH))]
    # The leading pieces add whole turns alone. A binary search drops them, and scales the size to match.
    for count in (10, 5, 3, 1, 1):
        drops = size >= 2 ** (54 + count * _WIDTH)
        size = where(drops, size * (1 / 2 ** (count * _WIDTH)), size)
        pieces = [where(drops, later, piece) for piece, later in zip(pieces, pieces[count:], strict=False)]
    pairs = (exact_product(size * (1 / 2 ** (_WIDTH * (k + 1))), piece) for k, piece in enumerate(pieces))
    return [term for pair in pairs for term in pair][:-1]


def _less_whole_turns(quarters: Value) -> Value:
    size = abs(quarters)
    return where(size < 2**54, quarters - with_sign_of(size + 2**54 - 2**54, quarters), quarters - quarters)


def reduced_from_far(size: Value) -> tuple[Value, Value]:
    """By Payne and Hanek's method. The fraction of a quarter turn is a pair, since it may be as small as 2**-62."""
    quarters = fraction = rest = constant(0)
    for k, term in enumerate(_products_with_two_over_pi(size)):
        total, error = exact_sum(fraction, _less_whole_turns(term) if k < 3 else term)
        whole = total + ROUNDER - ROUNDER
        quarters, (fraction, rest) = quarters + whole, exact_sum(total - whole, rest + error)
    half_pi, half_pi_rest = HALF_PI_IN_PARTS[:2]
    return bits(quarters + ROUNDER), fma(fraction, half_pi, fma(rest, half_pi, fraction * half_pi_rest))


def sine_and_cosine(rest: Value) -> tuple[Value, Value]:
    return odd_polynomial(rest, *SIN), polynomial(rest * rest, *COS, 1)


def tangent(quarters: Value, rest: Value) -> Value:
    sine, cosine = sine_and_cosine(rest)
    is_odd = quarters << 63 < 0
    return where(is_odd, -cosine, sine) / where(is_odd, sine, cosine)


def sine_and_cosine_of_half_turns(x: Value) -> tuple[Value, Value]:
    """sin(pi * x) and cos(pi * x), for x from -1/2 to 1/2."""
    is_far = abs(x) > 0.25
    sine, cosine = sine_and_cosine(math.pi * where(is_far, 0.5 - abs(x), abs(x)))
    return with_sign_of(where(is_far, cosine, sine), x), where(is_far, sine, cosine)
