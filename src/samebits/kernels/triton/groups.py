"""A counting sort by atomics: the rows of each slot side by side, in no particular order.

Slot `s` has the rows `order[starts[s] : ends[s]]`, and `groups` lists the slots that have any. The order, and where
each group lies, change from run to run. Only reductions that do not mind may use them.
"""

import triton.language as tl

from samebits.kernels.triton.arguments import Arguments
from samebits.kernels.triton.launch import Extent, Kernel, blocks, inlined, scratch, zeros
from samebits.kernels.triton.slots import BAD, GROUPS, HARD, PLACED, copies_for, only_if, slot_of, span, tile

# A group is cut into runs of this many rows. Each run but its first is a node of tree.py.
FAN = tl.constexpr(32)


def group_rows(arguments: Arguments, only_if_hard: bool = False) -> None:
    """Group the rows by slot, and add the groups to `arguments`. There are none if an id is bad."""
    rows, slots, device = arguments["rows"], arguments["slots"], arguments["ids"].device
    copies, nodes = copies_for(rows, slots), blocks(rows, FAN.value)
    starts, node_ranks = zeros(device, copies * slots, nodes)
    most_groups = min(rows, slots)
    # One allocation holds five vectors, each of which starts at a multiple of 16 bytes.
    padded = [size + size % 2 for size in (rows, rows, slots, most_groups, nodes)]
    ranks, order, ends, groups, node_slots = scratch(device, sum(padded)).split_with_sizes(padded)
    arguments |= {
        "order": order,
        "starts": starts,
        "ends": ends,
        "groups": groups,
        "most_groups": most_groups,
        "copies": copies,
        "ranks": ranks,
        "least_hard": int(only_if_hard),
        "nodes": nodes,
        "node_slots": node_slots,
        "node_ranks": node_ranks,
    }
    rank_rows(blocks(rows, arguments["TILE"]), arguments)
    allot_groups(blocks(slots, arguments["TILE"]), arguments)
    place_rows(blocks(rows, arguments["TILE"]), arguments)


@Kernel
def rank_rows(
    ids: tl.tensor,
    rows: tl.int64,
    segments: tl.int64,
    wrap: tl.int64,
    drops: tl.int64,
    status: tl.tensor,
    keys: tl.tensor,
    slots: tl.int64,
    starts: tl.tensor,
    copies: tl.int64,
    ranks: tl.tensor,
    least_hard: tl.int64,
    HASHED: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Count each slot's rows in `starts`. The atomic hands every row of one counter a rank that no other gets."""
    row = span(TILE)
    live = only_if(row < rows, tl.load(status + HARD) + 1 - least_hard)
    slot, live = slot_of(ids, row, live, segments, wrap, drops, status, keys, slots, HASHED)
    rank = tl.atomic_add(starts + (row & (copies - 1)) * slots + slot, 1, mask=live, sem="relaxed")
    tl.store(ranks + row, rank, mask=live)


@Kernel
def allot_groups(
    starts: tl.tensor,
    ends: tl.tensor,
    groups: tl.tensor,
    status: tl.tensor,
    slots: tl.int64,
    copies: tl.int64,
    TILE: tl.constexpr,
) -> None:
    """Turn the counts into starts. A slot belongs to one lane, and two atomics give each program ranges of its own."""
    slot = span(TILE)
    live = only_if(slot < slots, 1 - tl.load(status + BAD))
    count, copy = tl.zeros([TILE], tl.int64), tl.full([], 0, tl.int64)
    while copy < copies:
        count += tl.load(starts + copy * slots + slot, mask=live, other=0)
        copy += 1
    live &= count > 0
    hits = live.to(tl.int64)
    group = tl.atomic_add(status + GROUPS, tl.sum(hits), sem="relaxed") + tl.cumsum(hits, 0) - 1
    tl.store(groups + group, slot, mask=live)
    start = tl.atomic_add(status + PLACED, tl.sum(count), sem="relaxed") + tl.cumsum(count, 0)
    tl.store(ends + slot, start, mask=live)
    while copy > 0:
        copy -= 1
        start -= tl.load(starts + copy * slots + slot, mask=live, other=0)
        tl.store(starts + copy * slots + slot, start, mask=live)


@Kernel
def place_rows(
    ids: tl.tensor,
    rows: tl.int64,
    segments: tl.int64,
    wrap: tl.int64,
    drops: tl.int64,
    status: tl.tensor,
    keys: tl.tensor,
    slots: tl.int64,
    starts: tl.tensor,
    copies: tl.int64,
    ranks: tl.tensor,
    order: tl.tensor,
    node_ranks: tl.tensor,
    node_slots: tl.tensor,
    HASHED: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Write each row to its position in `order`, and note the nodes that begin there.

    No two rows have one position. Nodes begin at least `FAN` positions apart, so no two have one number.
    """
    row = span(TILE)
    live = only_if(row < rows, tl.load(status + GROUPS))
    slot, live = slot_of(ids, row, live, segments, wrap, drops, status, keys, slots, HASHED)
    position = tl.load(starts + (row & (copies - 1)) * slots + slot, mask=live, other=0)
    position += tl.load(ranks + row, mask=live, other=0)
    tl.store(order + position, row, mask=live)
    rank = position - tl.load(starts + slot, mask=live, other=0)
    begins_node = live & (rank > 0) & (rank % FAN == 0)
    tl.store(node_ranks + position // FAN, rank, mask=begins_node)
    tl.store(node_slots + position // FAN, slot, mask=begins_node)


@inlined
def tile_of_groups(
    groups: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    status: tl.tensor,
    width: "Extent",
    LINES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    """This program's slots, with their starts and sizes, and its columns. Lines past the last group have size 0."""
    group, column = tile(width, LINES, COLUMNS)
    live = group < tl.load(status + GROUPS)
    slot = tl.load(groups + group, mask=live, other=0)
    start = tl.load(starts + slot, mask=live, other=0)
    return slot, start, tl.load(ends + slot, mask=live, other=0) - start, column
