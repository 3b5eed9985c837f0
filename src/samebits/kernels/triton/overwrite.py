"""Overwriting, where the last row with each id wins."""

import triton.language as tl

from samebits.kernels.triton.arguments import Arguments
from samebits.kernels.triton.launch import Extent, Kernel, blocks, tiles, zeros
from samebits.kernels.triton.slots import BAD, only_if, segment_of, slot_of, span, tile


def overwrite(arguments: Arguments) -> None:
    """Copy into each destination row that is hit the last source row with its id."""
    (winners,) = zeros(arguments["ids"].device, arguments["slots"])
    elect_rows(blocks(arguments["rows"], arguments["TILE"]), arguments, winners=winners)
    copy_winners(tiles(arguments["slots"], arguments), arguments, winners=winners)


@Kernel
def elect_rows(
    ids: tl.tensor,
    rows: tl.int64,
    segments: tl.int64,
    wrap: tl.int64,
    drops: tl.int64,
    status: tl.tensor,
    keys: tl.tensor,
    slots: tl.int64,
    winners: tl.tensor,
    HASHED: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Each slot gets its last row, counted from 1, by an atomic maximum, which is the same in any order.

    Programs start roughly in order, so the last rows go first. In a hot slot the others then see that they have lost,
    and need no atomic. A stale read shows too small a number, and only costs one.
    """
    row = rows - 1 - span(TILE)
    slot, live = slot_of(ids, row, row >= 0, segments, wrap, drops, status, keys, slots, HASHED)
    live &= tl.load(winners + slot, mask=live, other=0, volatile=True) <= row
    tl.atomic_max(winners + slot, row + 1, mask=live, sem="relaxed")


@Kernel
def copy_winners(
    dst: tl.tensor,
    dst_step: "Extent",
    src: tl.tensor,
    src_step: "Extent",
    src_column_step: "Extent",
    width: "Extent",
    status: tl.tensor,
    keys: tl.tensor,
    slots: tl.int64,
    winners: tl.tensor,
    HASHED: tl.constexpr,
    LINES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Copy each slot's last row. One lane writes each element of `dst`, which shares no memory with `src`."""
    slot, column = tile(width, LINES, COLUMNS)
    row = tl.load(winners + slot, mask=only_if(slot < slots, 1 - tl.load(status + BAD)), other=0) - 1
    live = (row >= 0)[:, None] & (column < width)[None, :]
    bits = tl.load(src + row[:, None] * src_step + column[None, :] * src_column_step, mask=live)
    tl.store(dst + segment_of(slot, row >= 0, keys, HASHED)[:, None] * dst_step + column[None, :], bits, mask=live)
