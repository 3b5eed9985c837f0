"""Exact sums from a framework's integer sums, which are exact in any order.

Every value is cut into digits on one grid. The digits are summed one place at a time, from the lowest that any value
has to the highest, so ordinary data takes two or three passes. Of each total only the leading digits are kept.
"""

from typing import NamedTuple

from samebits.arrays.adapter import Array
from samebits.arrays.graph.float_bits import WIDTH, FloatFormat, Parts, bit_length
from samebits.arrays.graph.graph_ops import LoopState

# An int64 holds the sum of 2^32 such digits.
_DIGIT = 30
_NO_EXPONENT = 4096


class _Total(NamedTuple):
    """Each segment's total, as far as its places have been summed.

    Digits are balanced around zero, so the highest that is not zero gives the sign of all those up to it.
    """

    # What the last place carries into the next.
    carry: Array
    # The digit of the last place.
    previous: Array
    # Twice the digit below that, plus the sign of what lies lower still.
    tail: Array
    # The two leading digits, the tail and the place, as they were at the highest digit so far that is not zero.
    head: Array
    head_tail: Array
    head_place: Array


def exact_sums(fmt: FloatFormat, base: Array | None, ids: Array, src: Array, segments: int) -> Array:
    """Sum rows of bit patterns by id, and return the totals' patterns. A sum starts from `base`, or else from +0."""
    ops, xp = fmt.ops, fmt.ops.xp
    terms = [src] if base is None else [src, base]

    def combined(reduction: str, values: list[Array], size: int = segments) -> Array:
        """Take each segment's sum or max of integers, which come as one array for each of `terms`."""
        found = ops.segment(reduction, values[0], ids, size)
        if base is None:
            return found
        return found + values[1] if reduction == "sum" else xp.maximum(found, values[1])

    parts = [fmt.parts(xp.where(fmt.is_ordinary(bits), bits, 0)) for bits in terms]
    lowest, highest = _exponent_range(fmt, parts)

    def add_place(number: Array, state: LoopState) -> LoopState:
        so_far, place = _Total(*state), lowest + number * _DIGIT
        digits = [_digit(fmt, part, bits < 0, place) for part, bits in zip(parts, terms, strict=True)]
        sums = combined("sum", digits, so_far.carry.shape[0])
        return tuple(_advance(fmt, sums, ops.astype(place, "int64"), so_far))

    # 2 for +inf or NaN, 0 for -0, and 1 for anything else.
    rising = combined(
        "max",
        [ops.astype(b != fmt.sign, "int32") + ops.astype((b >= fmt.infinity) | fmt.is_nan(b), "int32") for b in terms],
    )
    # 1 for -inf or NaN, and 0 for anything else.
    falling = combined("max", [ops.astype((b == fmt.sign | fmt.infinity) | fmt.is_nan(b), "int32") for b in terms])

    zeros = xp.zeros_like(ops.astype(rising, "int64"))
    last = (highest - lowest) // _DIGIT
    summed = _Total(*ops.loop(xp.maximum(last + 1, 0), add_place, (zeros,) * len(_Total._fields)))
    beyond = ops.astype(lowest + last * _DIGIT, "int64")
    for carries in (1, 2):
        summed = _advance(fmt, zeros, beyond + carries * _DIGIT, summed)

    total = _rounded(fmt, summed)
    if base is not None:
        total = xp.where(rising == 0, fmt.sign, total)
    total = xp.where(falling > 0, fmt.sign | fmt.infinity, total)
    return xp.where(rising > 1, xp.where(falling > 0, fmt.nan, xp.zeros_like(total) + fmt.infinity), total)


def _exponent_range(fmt: FloatFormat, parts: list[Parts]) -> tuple[Array, Array]:
    """Return the exponents of the lowest and the highest bit that any value may have. `parts` has one or two items."""
    ops, xp = fmt.ops, fmt.ops.xp

    def extreme(part: Parts, side: int) -> Array:
        return ops.largest(xp.where(part.mantissa > 0, part.exponent * side, -_NO_EXPONENT), -_NO_EXPONENT)

    lows, highs = [extreme(part, -1) for part in parts], [extreme(part, 1) for part in parts]
    return -xp.maximum(lows[0], lows[-1]), xp.maximum(highs[0], highs[-1]) + fmt.fraction


def _digit(fmt: FloatFormat, part: Parts, negative: Array, place: Array) -> Array:
    """Cut out each value's signed digit whose lowest bit is worth `2**place`."""
    xp, shift = fmt.ops.xp, part.exponent - place
    down, up = xp.minimum(xp.maximum(-shift, 0), fmt.fraction + 1), xp.minimum(xp.maximum(shift, 0), _DIGIT)
    digit = part.mantissa >> down << up & 2**_DIGIT - 1
    return fmt.ops.astype(xp.where(negative, -digit, digit), "int64")


def _advance(fmt: FloatFormat, sums: Array, place: Array, so_far: _Total) -> _Total:
    """Add the sums of the next place's digits to the totals."""
    xp = fmt.ops.xp
    total = sums + so_far.carry
    carry = total + 2 ** (_DIGIT - 1) >> _DIGIT
    digit = total - (carry << _DIGIT)
    leads = digit != 0
    return _Total(
        head=xp.where(leads, (digit << _DIGIT) + so_far.previous, so_far.head),
        head_tail=xp.where(leads, so_far.tail, so_far.head_tail),
        head_place=xp.where(leads, place, so_far.head_place),
        carry=carry,
        previous=digit,
        tail=so_far.previous * 2 + xp.minimum(xp.maximum(so_far.tail, -1), 1),
    )


def _rounded(fmt: FloatFormat, total: _Total) -> Array:
    """Round finished totals to patterns. A total of zero gives +0."""
    ops, xp, low_bits = fmt.ops, fmt.ops.xp, _DIGIT + 1
    head, negative = total.head, total.head < 0
    tail = xp.where(negative, -total.head_tail, total.head_tail)
    high, low = xp.where(negative, -head, head) + (tail >> low_bits), tail & 2**low_bits - 1
    up = xp.minimum(WIDTH - bit_length(ops, high), low_bits)
    taken = low >> low_bits - up
    lost = ops.astype(taken << low_bits - up != low, "int64")
    is_zero = head == 0
    magnitude = Parts(high << up | taken | lost, total.head_place - _DIGIT - up)
    return xp.where(is_zero, 0, fmt.rounded(magnitude, negative))
