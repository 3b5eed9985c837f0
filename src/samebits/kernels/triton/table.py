"""Reducing narrow rows by atomics into a table of states. Sorting them would cost more than their sums."""

import triton.language as tl

from samebits.kernels.triton.arguments import Arguments
from samebits.kernels.triton.floats import bits_of, two_sum
from samebits.kernels.triton.launch import Extent, Kernel, blocks, zeros
from samebits.kernels.triton.slots import BAD, copies_for, only_if, segment_of, slot_of, span
from samebits.kernels.triton.states import lift, load_or, load_state, merge, planes, settle


def reduce_by_table(arguments: Arguments) -> None:
    """Deposit every element in a new table, and then settle the table into the destination."""
    rows, slots, width = arguments["rows"], arguments["slots"], arguments["width"]
    # Copies lie in cache lines of their own.
    size = 16 * blocks(slots * width, 16)
    copies = copies_for(rows, size)
    plane = copies * size
    table, hits = zeros(arguments["ids"].device, planes(arguments) * plane, blocks(slots, 8))
    # These bits are both -0 and the least key.
    empty = -(2**63) if arguments["ROUNDS"] or arguments["OP"] != "sum" else 0
    if empty:
        table[:plane].fill_(empty)
    more = {"table": table, "hits": hits, "size": size, "copies": copies, "plane": plane, "EMPTY": empty}
    deposit(blocks(rows * width, arguments["TILE"]), arguments, **more)
    settle_table(blocks(slots * width, arguments["TILE"]), arguments, **more)


@Kernel
def deposit(
    src: tl.tensor,
    src_step: "Extent",
    src_column_step: "Extent",
    width: "Extent",
    ids: tl.tensor,
    rows: tl.int64,
    segments: tl.int64,
    wrap: tl.int64,
    drops: tl.int64,
    status: tl.tensor,
    keys: tl.tensor,
    slots: tl.int64,
    table: tl.tensor,
    hits: tl.tensor,
    size: tl.int64,
    copies: tl.int64,
    plane: tl.int64,
    EMPTY: tl.constexpr,
    HASHED: tl.constexpr,
    OP: tl.constexpr,
    ROUNDS: tl.constexpr,
    FRACTION: tl.constexpr,
    BITS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Merge each source element into its slot's state. Only atomics touch the table, and the next launch reads it.

    An atomic addition returns the very value that it added to, so the lane can work out exactly what that rounding
    lost, and add that to `low`. What `low` loses goes to `slack`. Whatever the interleaving, the state ends true.
    A word's first visitor finds it empty and marks its slot. All who mark write the same byte.
    """
    element = span(TILE)
    row, column = element // width, element % width
    slot, live = slot_of(ids, row, row < rows, segments, wrap, drops, status, keys, slots, HASHED)
    bits = tl.load(src + row * src_step + column * src_column_step, mask=live, other=0)
    x, _, _, _ = lift(bits, OP, ROUNDS, FRACTION, BITS)
    place = table + (row & (copies - 1)) * size + slot * width + column
    if ROUNDS:
        high = place.to(tl.pointer_type(tl.float64))
        before = tl.atomic_add(high, x, mask=live, sem="relaxed")
        _total, lost = two_sum(before, x)
        spills = live & (lost != 0)
        _total, lost = two_sum(tl.atomic_add(high + plane, lost, mask=spills, sem="relaxed"), lost)
        tl.atomic_add(high + plane + plane, tl.abs(lost), mask=spills & (lost != 0), sem="relaxed")
    elif OP == "sum":
        before = tl.atomic_add(place, x, mask=live, sem="relaxed")
    else:
        before = tl.atomic_max(place, x, mask=live, sem="relaxed")
    tl.store(hits.to(tl.pointer_type(tl.int8)) + slot, 1, mask=live & (bits_of(before) == EMPTY))


@Kernel
def settle_table(
    dst: tl.tensor,
    dst_step: "Extent",
    keeps: tl.int64,
    width: "Extent",
    status: tl.tensor,
    keys: tl.tensor,
    slots: tl.int64,
    table: tl.tensor,
    hits: tl.tensor,
    size: tl.int64,
    copies: tl.int64,
    plane: tl.int64,
    hard: tl.tensor,
    HASHED: tl.constexpr,
    OP: tl.constexpr,
    ROUNDS: tl.constexpr,
    FRACTION: tl.constexpr,
    BITS: tl.constexpr,
    START: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Merge the table's copies into the destination.

    One lane reads and writes each element of the destination, and the table is only read.
    """
    element = span(TILE)
    slot, column = element // width, element % width
    live = only_if(slot < slots, 1 - tl.load(status + BAD))
    live &= tl.load(hits.to(tl.pointer_type(tl.int8)) + slot, mask=live, other=0) != 0
    place = dst + segment_of(slot, live, keys, HASHED) * dst_step + column
    high, low, slack, scale = lift(load_or(place, only_if(live, keeps), START), OP, ROUNDS, FRACTION, BITS)
    copy = tl.full([], 0, tl.int64)
    while copy < copies:
        high2, low2, slack2, scale2 = load_state(table + copy * size + element, plane, live, high, OP, ROUNDS)
        high, low, slack, scale = merge(high, low, slack, scale, high2, low2, slack2, scale2, OP, ROUNDS, False)
        copy += 1
    settle(high, low, slack, scale, place, live, element, hard, status, OP, ROUNDS, FRACTION, BITS)
