"""Dividing the sums of groups by their counts."""

import triton.language as tl

from samebits.kernels.triton.floats import narrow, widen
from samebits.kernels.triton.groups import tile_of_groups
from samebits.kernels.triton.launch import Extent, Kernel, inlined
from samebits.kernels.triton.slots import segment_of


@inlined
def _as_single(x: tl.tensor) -> tl.tensor:
    """Round a double to float32. It has digits enough that its quotient or root, rounded again, is float32's own."""
    return x.to(tl.float32).to(tl.float64)


@Kernel
def divide_groups(
    dst: tl.tensor,
    dst_step: "Extent",
    keeps: tl.int64,
    width: "Extent",
    status: tl.tensor,
    keys: tl.tensor,
    groups: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    KIND: tl.constexpr,
    HASHED: tl.constexpr,
    FRACTION: tl.constexpr,
    BITS: tl.constexpr,
    LINES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Divide each group's sum by its count, or by the root of that. `KIND` is as in `arithmetic.divided`.

    One lane reads and writes each element of the destination.
    """
    slot, _, count, column = tile_of_groups(groups, starts, ends, status, width, LINES, COLUMNS)
    live = (count > 0)[:, None] & (column < width)[None, :]
    place = dst + segment_of(slot, count > 0, keys, HASHED)[:, None] * dst_step + column[None, :]
    bits, divisor = tl.load(place, mask=live, other=0), tl.maximum(count + keeps, 1)[:, None]
    if FRACTION > 0:
        divisor = divisor.to(tl.float64)
        if FRACTION < 52:
            divisor = _as_single(divisor)
        if KIND == "sqrt_n":
            divisor = tl.sqrt(divisor)
            if FRACTION < 52:
                divisor = _as_single(divisor)
        near = widen(bits, FRACTION) / divisor
        if FRACTION < 52:
            near = _as_single(near)
        quotient = narrow(near, tl.zeros_like(near), 0, FRACTION, BITS)
    else:
        total = bits.to(tl.int64)
        is_negative = (total < 0) & (FRACTION == 0)
        if FRACTION < 0 and BITS < 64:
            total &= (1 << BITS) - 1
        size, unsigned = tl.where(is_negative, -total, total).to(tl.uint64), divisor.to(tl.uint64)
        if KIND == "mean":
            size = tl.where(is_negative, size + unsigned - 1, size)
        quotient = (size // unsigned).to(tl.int64)
        quotient = tl.where(is_negative, -quotient, quotient)
    tl.store(place, quotient.to(bits.dtype), mask=live)
