"""The products that two doubles could not prove, done again by long multiplication with as many limbs as it takes.

Such a product is within about 2**-100 for each factor of a tie, without being one. Real data is not, so one program
takes them all, a limb at a time.
"""

import triton.language as tl

from samebits.kernels.triton.arguments import Arguments
from samebits.kernels.triton.floats import bits_of, narrow, split, two_sum, widen
from samebits.kernels.triton.launch import Extent, Kernel, inlined, scratch
from samebits.kernels.triton.slots import HARD, segment_of

# A mantissa is two digits.
_DIGIT = tl.constexpr(27)
_FULL = tl.constexpr((1 << 27) - 1)


def redo_products(arguments: Arguments) -> None:
    """Compute again, exactly, the products on the list `hard`. The rows must be grouped."""
    multiply_exactly(1, arguments, limbs=scratch(arguments["ids"].device, 2 * arguments["rows"] + 8))


@inlined
def _replace(place: tl.tensor, value: tl.tensor) -> None:
    """Store a scalar that every thread reads. Barriers put the write after all reads, and before the next."""
    tl.debug_barrier()
    tl.store(place, value)
    tl.debug_barrier()


@inlined
def _times(limbs: tl.tensor, first: tl.tensor, stop: tl.tensor, mantissa: tl.tensor) -> tl.tensor:
    """Multiply `limbs[first:stop]` in place, and return where they stop now."""
    at, carry, below = first, tl.zeros_like(mantissa), tl.zeros_like(mantissa)
    while (at < stop) | (below != 0) | (carry != 0):
        limb = tl.load(limbs + at, mask=at < stop, other=0)
        carry += limb * (mantissa & _FULL) + below * (mantissa >> _DIGIT)
        _replace(limbs + at, carry & _FULL)
        at, carry, below = at + 1, carry >> _DIGIT, limb
    return at


@inlined
def _limb(limbs: tl.tensor, first: tl.tensor, at: tl.tensor) -> tl.tensor:
    """The limb at `at`, or zero if that is below the first that is kept."""
    return tl.load(limbs + at, mask=at >= first, other=0)


@Kernel
def multiply_exactly(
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
    scales: tl.tensor,
    limbs: tl.tensor,
    HASHED: tl.constexpr,
    FRACTION: tl.constexpr,
    BITS: tl.constexpr,
) -> None:
    """Multiply out each hard element in limbs, and round it once. Every factor is finite and not zero.

    There is one program, and its threads go in step: see `_replace`.

    Only the leading `size` limbs are kept. All that is cut amounts to under one unit of the fifth of them from the end,
    so it reaches the first four only if all between are full. Then `size` doubles.
    """
    zero = tl.full([], 0, tl.int64)
    entry, entries = zero, tl.load(status + HARD)
    while entry < entries:
        element = tl.load(hard + entry)
        slot, column = element // width, element % width
        offset = segment_of(slot, slot >= 0, keys, HASHED) * dst_step + column
        start, end = tl.load(starts + slot), tl.load(ends + slot)
        size, is_unsure = zero + 9, zero == 0
        first, stop, scale, signs, cut = zero, zero, zero, zero, zero
        while is_unsure:
            _replace(limbs, zero + 1)
            first, stop, scale, signs, cut = zero, zero + 1, zero, zero, zero
            position = start
            while position < end + keeps:
                row = tl.load(order + position, mask=position < end, other=0)
                bits = tl.load(src + row * src_step + column * src_column_step)
                mantissa, exponent = split(widen(tl.where(position < end, bits, tl.load(dst + offset)), FRACTION))
                stop = _times(limbs, first, stop, bits_of(mantissa) & ((1 << 52) - 1) | (1 << 52))
                scale, signs, position = scale + exponent - 52, signs ^ bits_of(mantissa), position + 1
                while stop - first > size:
                    cut |= tl.load(limbs + first)
                    first += 1
            is_unsure, at = cut != 0, first
            while at < stop - 4:
                limb = tl.load(limbs + at)
                is_unsure &= (at < first + 4) | (limb == _FULL)
                cut |= limb
                at += 1
            size *= 2

        # Four limbs are too many for two doubles, so the last gives up its low bits to what is cut.
        upper = _limb(limbs, first, stop - 1).to(tl.float64) * 2.0**81
        middle = _limb(limbs, first, stop - 2).to(tl.float64) * 2.0**54
        last = _limb(limbs, first, stop - 4)
        lower = (_limb(limbs, first, stop - 3) << _DIGIT) + (last >> 8 << 8) + tl.where((cut | last & 255) != 0, 128, 0)
        near, rest = two_sum(upper, middle)
        near, rest = two_sum(near, (rest.to(tl.int64) + lower).to(tl.float64))
        scale += _DIGIT * (stop - 4)
        if scales is not None:
            tl.store(scales + offset, scale)
            scale = zero
        sign = tl.where(signs < 0, -1.0, 1.0).to(tl.float64)
        _replace(dst + offset, narrow(sign * near, sign * rest, scale, FRACTION, BITS).to(dst.dtype.element_ty))
        entry += 1
