"""Exact sums from a framework's integer sums, which are exact in any order.

Every value is cut into digits on one grid. The digits are summed one place at a time, from the lowest that any value
has to the highest, so ordinary data takes two or three passes. Of each total only the leading digits are kept.
"""

from samebits.arrays.adapter import Array
from samebits.arrays.graph.float_bits import WIDTH, Format, Parts, bit_length
from samebits.arrays.graph.graph_ops import State

# An int64 holds the sum of 2^32 such digits.
_DIGIT = 30
_NO_EXPONENT = 4096


def exact_sums(form: Format, base: Array | None, ids: Array, src: Array, segments: int) -> Array:
    """Patterns in, patterns out. A sum starts from `base`, or else from +0."""
    kit, xp = form.kit, form.kit.xp
    terms = [src] if base is None else [src, base]

    def combined(reduction: str, values: list[Array], size: int = segments) -> Array:
        found = kit.segment(reduction, values[0], ids, size)
        return found if base is None else found + values[1] if reduction == "sum" else xp.maximum(found, values[1])

    parts = [form.parts(xp.where(form.is_ordinary(bits), bits, 0)) for bits in terms]
    ends = [
        [kit.largest(xp.where(part.mantissa > 0, part.exponent * side, -_NO_EXPONENT), -_NO_EXPONENT) for part in parts]
        for side in (-1, 1)
    ]
    lowest, highest = -xp.maximum(ends[0][0], ends[0][-1]), xp.maximum(ends[1][0], ends[1][-1]) + form.fraction

    def add_place(number: Array, state: State) -> State:
        place = lowest + number * _DIGIT
        digits = [_digit(form, part, bits < 0, place) for part, bits in zip(parts, terms, strict=True)]
        return _advance(form, combined("sum", digits, state[0].shape[0]), kit.astype(place, "int64"), state)

    # 2 for +inf or NaN, 0 for -0, and 1 for anything else.
    rising = combined(
        "max",
        [
            kit.astype(b != form.sign, "int32") + kit.astype((b >= form.infinity) | form.is_nan(b), "int32")
            for b in terms
        ],
    )
    falling = combined("max", [kit.astype((b == form.sign | form.infinity) | form.is_nan(b), "int32") for b in terms])

    zeros = xp.zeros_like(kit.astype(rising, "int64"))
    last = (highest - lowest) // _DIGIT
    state = kit.loop(xp.maximum(last + 1, 0), add_place, (zeros,) * 6)
    beyond = kit.astype(lowest + last * _DIGIT, "int64")
    for carries in (1, 2):
        state = _advance(form, zeros, beyond + carries * _DIGIT, state)

    total = _rounded(form, *state[3:])
    if base is not None:
        total = xp.where(rising == 0, form.sign, total)
    total = xp.where(falling > 0, form.sign | form.infinity, total)
    return xp.where(rising > 1, xp.where(falling > 0, form.nan, xp.zeros_like(total) + form.infinity), total)


def _digit(form: Format, part: Parts, negative: Array, place: Array) -> Array:
    xp, shift = form.kit.xp, part.exponent - place
    down, up = xp.minimum(xp.maximum(-shift, 0), form.fraction + 1), xp.minimum(xp.maximum(shift, 0), _DIGIT)
    digit = part.mantissa >> down << up & 2**_DIGIT - 1
    return form.kit.astype(xp.where(negative, -digit, digit), "int64")


def _advance(form: Format, sums: Array, place: Array, state: State) -> State:
    """Digits are balanced around zero, so the highest that is not zero gives the sign of all those up to it.

    `tail` is twice the digit two places down, plus the sign of what lies below that. `head`, `rest` and `top` are
    the two leading digits, the tail and the place, as they were at the highest digit so far that is not zero.
    """
    xp, (carry, previous, tail, head, rest, top) = form.kit.xp, state
    total = sums + carry
    carry = total + 2 ** (_DIGIT - 1) >> _DIGIT
    digit = total - (carry << _DIGIT)
    leads = digit != 0
    kept = xp.where(leads, (digit << _DIGIT) + previous, head), xp.where(leads, tail, rest), xp.where(leads, place, top)
    return carry, digit, previous * 2 + xp.minimum(xp.maximum(tail, -1), 1), *kept


def _rounded(form: Format, head: Array, rest: Array, top: Array) -> Array:
    kit, xp, negative, low_bits = form.kit, form.kit.xp, head < 0, _DIGIT + 1
    rest = xp.where(negative, -rest, rest)
    high, low = xp.where(negative, -head, head) + (rest >> low_bits), rest & 2**low_bits - 1
    up = xp.minimum(WIDTH - bit_length(kit, high), low_bits)
    taken = low >> low_bits - up
    lost = kit.astype(taken << low_bits - up != low, "int64")
    return xp.where(head == 0, 0, form.rounded(Parts(high << up | taken | lost, top - _DIGIT - up), negative))
