"""Exact sums and maxima of a tile's rows, inside a kernel. Both are done in integers, which mind no order.

A float is a whole number of the least subnormal, and is cut into digits of 32 bits. A digit's place is its `level`.
A tile is summed one level at a time, over the few levels that it has. `FRACTION` is the working type's fraction bits.
"""

import triton.language as tl

from samebits.kernels.triton.floats import narrow, two_sum
from samebits.kernels.triton.launch import inlined

# For each working type's fraction bits, the levels that a sum can reach. The word after them is for what is not finite.
LEVELS = {23: 10, 52: 67}


@inlined
def _bits_of(x: tl.tensor, FRACTION: tl.constexpr) -> tl.tensor:
    return x.to(tl.int32 if FRACTION == 23 else tl.int64, bitcast=True)


@inlined
def _float_of(bits: tl.tensor, FRACTION: tl.constexpr) -> tl.tensor:
    return bits.to(tl.int32 if FRACTION == 23 else tl.int64).to(
        tl.float32 if FRACTION == 23 else tl.float64, bitcast=True
    )


@inlined
def _cut(x: tl.tensor, FRACTION: tl.constexpr) -> tl.tensor:
    """Each term's lowest digit, what lies above that, and its level. Then each row's sum of what is not finite."""
    TOP: tl.constexpr = 255 if FRACTION == 23 else 2047
    bits = _bits_of(x, FRACTION)
    field = (bits >> FRACTION).to(tl.int32) & TOP
    size = tl.where(field == TOP, 0, (bits & ((1 << FRACTION) - 1)) | (field > 0).to(bits.dtype) << FRACTION)
    whole, place = tl.where(bits < 0, -size, size).to(tl.int64), tl.maximum(field, 1) - 1
    above = whole >> (32 - (place & 31))
    return (whole << (place & 31)) - (above << 32), above, place >> 5, tl.sum(tl.where(field == TOP, x, 0), 1)


@inlined
def _range_of(low: tl.tensor, above: tl.tensor, levels: tl.tensor, FRACTION: tl.constexpr) -> tl.tensor:
    """The first and the last level that has a digit. With none, the last comes before the first."""
    counts = (low | above) != 0
    return tl.min(tl.where(counts, levels, 99)), tl.max(tl.where(counts, levels, 0)) + (1 if FRACTION == 23 else 2)


@inlined
def _level_sum(low: tl.tensor, above: tl.tensor, up: tl.tensor, FRACTION: tl.constexpr) -> tl.tensor:
    """Each row's sum of the digits that lie `up` levels from their term's lowest."""
    if FRACTION == 23:
        higher = tl.where(up == 1, above, 0)
    else:
        higher = tl.where(up == 1, above - (above >> 32 << 32), tl.where(up == 2, above >> 32, 0))
    return tl.sum(tl.where(up == 0, low, higher), 1)


@inlined
def _rounded(low: tl.tensor, above: tl.tensor, levels: tl.tensor, FRACTION: tl.constexpr) -> tl.tensor:
    """Each row's total, rounded once.

    Carries leave digits of either sign and at most 31 bits. So the leading digit has the total's sign, and below the
    leading three only the sign of the next one that is not zero can matter.
    """
    level, last = _range_of(low, above, levels, FRACTION)
    carry = tl.full([low.shape[0]], 0, tl.int64)
    # The two digits before this level, and the last nonzero one before them. Then the same for the leading digit.
    second, third, tail = carry, carry, carry
    leading, its_level, its_second, its_third, its_tail = carry, carry, carry, carry, carry
    while level <= last + 1:
        total = carry
        if level <= last:
            total = total + _level_sum(low, above, level - levels, FRACTION)
        carry = ((total >> 31) + 1) >> 1
        digit = total - (carry << 32)
        leads = digit != 0
        leading, its_level = tl.where(leads, digit, leading), tl.where(leads, level.to(tl.int64), its_level)
        its_second, its_third = tl.where(leads, second, its_second), tl.where(leads, third, its_third)
        its_tail = tl.where(leads, tail, its_tail)
        tail = tl.where(third != 0, third, tail)
        third = second
        second = digit
        level += 1
    near, rest = two_sum(leading.to(tl.float64) * 2.0**64, its_second.to(tl.float64) * 2.0**32)
    quarters = its_third * 4 + (its_tail > 0).to(tl.int64) - (its_tail < 0).to(tl.int64)
    near, rest = two_sum(near, rest + quarters.to(tl.float64) * 0.25)
    scale = 32 * (its_level - 2) - (149 if FRACTION == 23 else 1074)
    return _float_of(narrow(near, rest, scale, FRACTION, 32 if FRACTION == 23 else 64), FRACTION)


@inlined
def sum_rows(x: tl.tensor, FRACTION: tl.constexpr) -> tl.tensor:
    low, above, levels, special = _cut(x, FRACTION)
    return tl.where(special == 0, _rounded(low, above, levels, FRACTION), special)


@inlined
def add_rows(
    x: tl.tensor, words: tl.tensor, plane: tl.tensor, is_inside: tl.tensor, FRACTION: tl.constexpr, LEVELS: tl.constexpr
) -> None:
    """Add each row to its `words`, which lie `plane` apart. A tile adds less than 2**32 to each."""
    low, above, levels, special = _cut(x, FRACTION)
    level, last = _range_of(low, above, levels, FRACTION)
    carry = tl.full([low.shape[0]], 0, tl.int64)
    while level <= last:
        total = carry + _level_sum(low, above, level - levels, FRACTION)
        carry = total >> 32
        tl.atomic_add(words + level.to(tl.int64) * plane, total - (carry << 32), mask=is_inside, sem="relaxed")
        level += 1
    tl.atomic_add(words + (last + 1).to(tl.int64) * plane, carry, mask=is_inside & (carry != 0), sem="relaxed")
    signs = tl.where(special > 0, 1, tl.where(special < 0, 2, 3)).to(tl.int64)
    tl.atomic_or(words + LEVELS * plane, signs, mask=is_inside & (special != 0), sem="relaxed")


@inlined
def sum_of_words(
    words: tl.tensor, plane: tl.tensor, is_inside: tl.tensor, FRACTION: tl.constexpr, LEVELS: tl.constexpr
) -> tl.tensor:
    levels = tl.arange(0, 16 if FRACTION == 23 else 128)[None, :]
    low = tl.load(words[:, None] + levels.to(tl.int64) * plane, mask=is_inside[:, None] & (levels < LEVELS), other=0)
    signs = tl.load(words + LEVELS * plane, mask=is_inside, other=0)
    special = tl.where(signs == 1, 0x7F800000, tl.where(signs == 2, -0x800000, 0x7FC00000))
    total = _rounded(low, low * 0, levels, FRACTION)
    return tl.where(signs == 0, total, _float_of(special, 23).to(total.dtype))


@inlined
def _flipped(bits: tl.tensor, FRACTION: tl.constexpr) -> tl.tensor:
    """Turn a float's bits into an integer of the same rank, or back."""
    return tl.where(bits < 0, bits ^ (2**31 - 1 if FRACTION == 23 else 2**63 - 1), bits)


@inlined
def greatest_keys(x: tl.tensor, FRACTION: tl.constexpr) -> tl.tensor:
    """Each row's maximum as an integer. A NaN is above all, and -0 below +0."""
    keys = _flipped(_bits_of(x, FRACTION), FRACTION)
    return tl.max(tl.where(x != x, 2**31 - 1 if FRACTION == 23 else 2**63 - 1, keys), 1).to(tl.int64)


@inlined
def float_of_key(keys: tl.tensor, FRACTION: tl.constexpr) -> tl.tensor:
    return _float_of(_flipped(keys, FRACTION), FRACTION)
