"""Products of complex numbers, which alone go in index order. Tensors come as their parts, real before imaginary."""

import torch
import triton.language as tl

from samebits.kernels.triton.arguments import Arguments
from samebits.kernels.triton.groups import tile_of_groups
from samebits.kernels.triton.launch import Extent, Kernel, blocks, inlined, scratch, tiles
from samebits.kernels.triton.slots import GROUPS, only_if, segment_of, slot_of, span


def multiply_groups(arguments: Arguments, leave_out: bool = False) -> None:
    """Multiply each group's rows into the destination, in index order.

    With `leave_out`, `dst` has the shape of `src`, and each row gets the product of the others in its group.
    """
    homes = scratch(arguments["ids"].device, arguments["rows"])
    find_homes(blocks(arguments["rows"], arguments["TILE"]), arguments, homes=homes)
    order = torch.sort(homes, stable=True).indices
    multiply_in_order(tiles(arguments["most_groups"], arguments), arguments, order=order, LEAVE_OUT=leave_out)


@Kernel
def find_homes(
    ids: tl.tensor,
    rows: tl.int64,
    segments: tl.int64,
    wrap: tl.int64,
    drops: tl.int64,
    status: tl.tensor,
    keys: tl.tensor,
    slots: tl.int64,
    starts: tl.tensor,
    homes: tl.tensor,
    HASHED: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Where each row's group starts, so that a stable sort fills each group in order. A lane writes its own row's."""
    row = span(TILE)
    live = only_if(row < rows, tl.load(status + GROUPS))
    slot, live = slot_of(ids, row, live, segments, wrap, drops, status, keys, slots, HASHED)
    tl.store(homes + row, tl.load(starts + slot, mask=live, other=rows), mask=row < rows)


@inlined
def _load(place: tl.tensor, live: tl.tensor) -> tl.tensor:
    """Load a complex number's two parts. A lane that is not live gets 1."""
    return tl.load(place, mask=live, other=1), tl.load(place + 1, mask=live, other=0)


@inlined
def _store_part(place: tl.tensor, x: tl.tensor, live: tl.tensor) -> None:
    """Store one part of a complex number, with every NaN as the contract's one NaN."""
    if x.dtype == tl.float32:
        bits = tl.where(x != x, 0x7FC00000, x.to(tl.int32, bitcast=True))
    else:
        bits = tl.where(x != x, 0x7FF8 << 48, x.to(tl.int64, bitcast=True))
    tl.store(place, bits.to(x.dtype, bitcast=True), mask=live)


@inlined
def _store(place: tl.tensor, real: tl.tensor, imag: tl.tensor, live: tl.tensor) -> None:
    _store_part(place, real, live)
    _store_part(place + 1, imag, live)


@inlined
def _times(real: tl.tensor, imag: tl.tensor, real2: tl.tensor, imag2: tl.tensor, live: tl.tensor) -> tl.tensor:
    """The product of two complex numbers in the live lanes, and the first of them in the others."""
    return tl.where(live, real * real2 - imag * imag2, real), tl.where(live, real * imag2 + imag * real2, imag)


@Kernel
def multiply_in_order(
    dst: tl.tensor,
    dst_step: "Extent",
    keeps: tl.int64,
    src: tl.tensor,
    src_step: "Extent",
    width: "Extent",
    status: tl.tensor,
    keys: tl.tensor,
    groups: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    LEAVE_OUT: tl.constexpr,
    HASHED: tl.constexpr,
    LINES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Multiply each group's rows one after another. One lane walks each column, and no other touches what it writes.

    The compiler may give a lane's two walks to different threads, so a barrier stands between them.
    """
    slot, start, count, column = tile_of_groups(groups, starts, ends, status, width, LINES, COLUMNS)
    is_inside, column = (column < width)[None, :], 2 * column[None, :]
    is_hit = (count > 0)[:, None] & is_inside
    place = dst + segment_of(slot, count > 0, keys, HASHED)[:, None] * dst_step + column
    real, imag = _load(place, only_if(is_hit, keeps))
    steps, step = tl.max(count), tl.full([], 0, tl.int64)
    while step < steps:
        row = tl.load(order + start + step, mask=step < count, other=0)[:, None]
        live = (step < count)[:, None] & is_inside
        real2, imag2 = _load(src + row * src_step + column, live)
        if LEAVE_OUT:
            _store(dst + row * dst_step + column, real, imag, live)
        real, imag = _times(real, imag, real2, imag2, live)
        if not LEAVE_OUT:
            # 1 + 0i times an infinite part would make a NaN.
            is_first = only_if(live, 1 - step - keeps)
            real, imag = tl.where(is_first, real2, real), tl.where(is_first, imag2, imag)
        step += 1
    if LEAVE_OUT:
        tl.debug_barrier()
        real, imag = tl.full(real.shape, 1, real.dtype), tl.zeros_like(imag)
        while step > 0:
            step -= 1
            row = tl.load(order + start + step, mask=step < count, other=0)[:, None]
            live = (step < count)[:, None] & is_inside
            real2, imag2 = _load(dst + row * dst_step + column, live)
            real2, imag2 = _times(real2, imag2, real, imag, live)
            _store(dst + row * dst_step + column, real2, imag2, live)
            real2, imag2 = _load(src + row * src_step + column, live)
            real, imag = _times(real, imag, real2, imag2, live)
    else:
        _store(place, real, imag, is_hit)
