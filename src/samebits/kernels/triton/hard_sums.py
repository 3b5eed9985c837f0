"""The sums that two doubles could not prove, done again in a fixed-point number that spans the whole type."""

import triton.language as tl

from samebits.kernels.triton.arguments import Arguments
from samebits.kernels.triton.floats import bits_of, is_finite, narrow, two_sum, widen
from samebits.kernels.triton.launch import INTERPRETED, Extent, Kernel, inlined
from samebits.kernels.triton.slots import HARD, segment_of

# A limb has room for 2**33 digits of this many bits, which is more rows than a device holds.
_DIGIT, _BASE = tl.constexpr(30), tl.constexpr(1 << 30)
# The exponent of a type's least number, by its fraction bits.
_LOWEST = {10: -24, 7: -133, 23: -149, 52: -1074}


def redo_sums(arguments: Arguments) -> None:
    """Compute again, exactly, the sums on the list `hard`. The rows must be grouped."""
    is_double = arguments["FRACTION"] == 52
    # The exponent of the last bit of the least number, once that is widened to a double.
    lowest = _LOWEST[arguments["FRACTION"]] - (0 if is_double else 52)
    limbs = 128 if is_double else 16
    assert arguments["hard"] is not None
    programs = min(len(arguments["hard"]), 2 if INTERPRETED else 2048)
    terms = max(4 * arguments["TILE"] // limbs, 1)
    sum_exactly(programs, arguments, LOWEST=lowest, LIMBS=limbs, TERMS=terms)


@inlined
def _digits(x: tl.tensor, LOWEST: tl.constexpr, LIMBS: tl.constexpr) -> tl.tensor:
    """A line of signed digits for each finite number."""
    bits = bits_of(x)
    field = bits >> 52 & 2047
    mantissa = tl.where(field == 2047, 0, bits & ((1 << 52) - 1) | (tl.minimum(field, 1) << 52))
    shift = (tl.maximum(field, 1) - 1075 - LOWEST)[:, None] - _DIGIT * tl.arange(0, LIMBS)[None, :]
    right, left = tl.minimum(tl.maximum(-shift, 0), 63), tl.minimum(tl.maximum(shift, 0), _DIGIT)
    digits = (mantissa[:, None] >> right << left) & (_BASE - 1)
    return tl.where(bits[:, None] < 0, -digits, digits)


@inlined
def _balanced(limbs: tl.tensor, LIMBS: tl.constexpr) -> tl.tensor:
    """One round of carries, all at once. After two, no limb is much over half of the base in size."""
    limb = tl.arange(0, LIMBS)
    carry = (limbs + _BASE // 2) >> _DIGIT
    return limbs - (carry << _DIGIT) + tl.where(limb > 0, tl.gather(carry, tl.maximum(limb - 1, 0), 0), 0)


@inlined
def _limb_at(limbs: tl.tensor, at: tl.tensor, LIMBS: tl.constexpr) -> tl.tensor:
    """The limb at `at` as a double, or zero if there is no such limb."""
    return tl.sum(tl.where(tl.arange(0, LIMBS) == at, limbs, 0)).to(tl.float64)


@Kernel
def sum_exactly(
    dst: tl.tensor,
    dst_step: "Extent",
    keeps: tl.int64,
    src: tl.tensor,
    src_step: "Extent",
    src_column_step: "Extent",
    width: "Extent",
    status: tl.tensor,
    keys: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    hard: tl.tensor,
    HASHED: tl.constexpr,
    FRACTION: tl.constexpr,
    BITS: tl.constexpr,
    LOWEST: tl.constexpr,
    LIMBS: tl.constexpr,
    TERMS: tl.constexpr,
) -> None:
    """Sum each hard element as integers, in the registers of one whole program, and round it once.

    An element is listed once. The old value is an input of the reductions across the program's threads, so all have
    read it before one writes.
    """
    entry, entries = tl.program_id(0).to(tl.int64), tl.load(status + HARD)
    lane, limb = tl.arange(0, TERMS), tl.arange(0, LIMBS)
    while entry < entries:
        element = tl.load(hard + entry)
        slot, column = element // width, element % width
        place = dst + segment_of(slot, slot >= 0, keys, HASHED) * dst_step + column
        x = widen(tl.load(place + 0 * lane, mask=lane < keeps, other=0), FRACTION)
        totals, not_finite = _digits(x, LOWEST, LIMBS), tl.where(is_finite(x), 0.0, x)
        position, end = tl.load(starts + slot), tl.load(ends + slot)
        while position < end:
            live = position + lane < end
            row = tl.load(order + position + lane, mask=live, other=0)
            x = widen(tl.load(src + row * src_step + column * src_column_step, mask=live, other=0), FRACTION)
            totals += _digits(x, LOWEST, LIMBS)
            not_finite += tl.where(is_finite(x), 0.0, x)
            position += TERMS

        # With balanced limbs, any tail has the sign of its first limb. Three limbs and that sign decide the rounding.
        limbs = _balanced(_balanced(tl.sum(totals, 0), LIMBS), LIMBS)
        top = tl.max(tl.where(limbs != 0, limb, 0))
        tail = _limb_at(limbs, tl.max(tl.where((limbs != 0) & (limb < top - 2), limb, -1)), LIMBS)
        last = _limb_at(limbs, top - 2, LIMBS) + tl.where(tail == 0, 0.0, tl.where(tail < 0, -0.25, 0.25))
        near, rest = two_sum(_limb_at(limbs, top, LIMBS) * 2.0**60, _limb_at(limbs, top - 1, LIMBS) * 2.0**30)
        near, rest = two_sum(near, rest + last)
        bits = narrow(near + tl.sum(not_finite), rest, _DIGIT * (top - 2) + LOWEST, FRACTION, BITS)
        tl.store(place, bits.to(dst.dtype.element_ty))
        entry += tl.num_programs(0)
