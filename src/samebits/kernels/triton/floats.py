"""Floating point inside a kernel: every type is widened to a double, and rounded back by hand.

`FRACTION` is a type's number of fraction bits, and `BITS` its size. No constant here needs more than a float32's
digits, since Triton may read a literal as one.
"""

import triton.language as tl

from samebits.kernels.triton.launch import inlined


@inlined
def bits_of(x: tl.tensor) -> tl.tensor:
    return x.to(tl.int64, bitcast=True)


@inlined
def double_of(bits: tl.tensor) -> tl.tensor:
    return bits.to(tl.float64, bitcast=True)


@inlined
def power_of_two(exponent: tl.tensor) -> tl.tensor:
    """The double `2**exponent`, for an exponent of a normal number."""
    return double_of((exponent + 1023) << 52)


@inlined
def is_finite(x: tl.tensor) -> tl.tensor:
    return (bits_of(x) >> 52 & 2047) != 2047


@inlined
def widen(bits: tl.tensor, FRACTION: tl.constexpr) -> tl.tensor:
    """The double that equals an element, from the element's bits."""
    if FRACTION == 10:
        x = bits.to(tl.float16, bitcast=True).to(tl.float32)
    elif FRACTION == 7:
        x = (bits.to(tl.int32) << 16).to(tl.float32, bitcast=True)
    elif FRACTION == 23:
        x = bits.to(tl.float32, bitcast=True)
    else:
        x = double_of(bits)
    return x.to(tl.float64)


@inlined
def split(x: tl.tensor) -> tl.tensor:
    """A signed mantissa from 1 to 2, and its exponent. A zero, an infinity or a NaN is its own mantissa."""
    is_tiny = (bits_of(x) >> 52 & 2047) == 0
    bits = bits_of(tl.where(is_tiny, x * 2.0**64, x))
    field = bits >> 52 & 2047
    exponent = tl.where((field == 0) | (field == 2047), 0, field - 1023)
    return double_of(bits - (exponent << 52)), exponent - tl.where(is_tiny, 64, 0)


@inlined
def two_sum(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    """The rounded sum, and exactly what it lost."""
    total = x + y
    from_y = total - x
    return total, (x - (total - from_y)) + (y - from_y)


@inlined
def _halves(x: tl.tensor) -> tl.tensor:
    """Split a double into two of at most 26 bits each, whose products are exact."""
    spread = x * 2.0**27 + x
    high = spread - (spread - x)
    return high, x - high


@inlined
def two_product(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    """The rounded product, and exactly what it lost, by Dekker's method: the interpreter's `fma` rounds twice."""
    product = x * y
    x_high, x_low = _halves(x)
    y_high, y_low = _halves(y)
    return product, ((x_high * y_high - product) + x_high * y_low + x_low * y_high) + x_low * y_low


@inlined
def narrow(near: tl.tensor, rest: tl.tensor, scale: tl.tensor, FRACTION: tl.constexpr, BITS: tl.constexpr) -> tl.tensor:
    """The bits of `(near + rest) * 2**scale`, rounded once. `near` is the double nearest to `near + rest`."""
    TOP: tl.constexpr = (1 << (BITS - 1 - FRACTION)) - 1
    mantissa, exponent = split(near)
    negative = bits_of(near) < 0
    # Three more bits, in which `rest` can only break a tie.
    nudge = tl.where(rest == 0, 0, tl.where((rest < 0) == negative, 1, -1))
    digits = ((bits_of(mantissa) & ((1 << 52) - 1) | (1 << 52)) << 3) + nudge
    field = exponent + scale + TOP // 2
    dropped = tl.minimum(55 - FRACTION + tl.maximum(1 - field, 0), 62)
    half = tl.full(dropped.shape, 1, tl.int64) << (dropped - 1)
    size = ((tl.maximum(field, 1) - 1) << FRACTION) + ((digits + half - 1 + (digits >> dropped & 1)) >> dropped)
    size = tl.where(is_finite(near) & (field < TOP), size, TOP << FRACTION)
    size = tl.where(near == 0, 0, size) | (negative.to(tl.int64) << (BITS - 1))
    return tl.where(near != near, (2 * TOP + 1) << (FRACTION - 1), size)


@inlined
def narrow_to_single(near: tl.tensor, rest: tl.tensor) -> tl.tensor:
    """`narrow` for float32 in a few instructions: a double that is made odd where inexact rounds rightly again."""
    bits = bits_of(near)
    is_nudged = ((rest < 0) | (rest > 0)) & ((bits & 1) == 0)
    odd = bits + tl.where(is_nudged, tl.where((rest < 0) == (bits < 0), 1, -1), 0)
    return tl.where(near != near, 0x7FC00000, double_of(odd).to(tl.float32).to(tl.int32, bitcast=True)).to(tl.int64)
