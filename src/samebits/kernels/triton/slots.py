"""Checking ids, and numbering the destination rows that they hit.

A row's slot is its id, unless the destination is much longer than the source. Then it is the id's place in a hash
table, so that time and memory follow the source.
"""

import triton.language as tl
from torch import Tensor

from samebits.kernels.codes import Negative
from samebits.kernels.triton import launch
from samebits.kernels.triton.arguments import Arguments
from samebits.kernels.triton.launch import Extent, Kernel, blocks, inlined, zeros

# The words of `status`: whether an id is out of range, and how many hard elements, groups and grouped rows there are.
BAD, HARD, GROUPS, PLACED = (tl.constexpr(i) for i in range(4))


def find_slots(ids: Tensor, segments: int, negative: Negative) -> Arguments:
    """Give slots to a contiguous vector of ids, and return the arguments of `slot_of`."""
    rows = len(ids)
    hashed = segments > 2 * rows
    status, keys = zeros(ids.device, 4, 2 * rows if hashed else 2)
    arguments: Arguments = {
        "ids": ids,
        "rows": rows,
        "segments": segments,
        "wrap": segments if negative == Negative.WRAP else 0,
        "drops": int(negative == Negative.DROP),
        "slots": 2 * rows if hashed else segments,
        "status": status,
        "keys": keys,
        "HASHED": hashed,
        "TILE": launch.TILE,
    }
    if hashed:
        enter_ids(blocks(rows, launch.TILE), arguments)
    return arguments


def copies_for(rows: int, counters: int) -> int:
    """How many copies of the counters to deal the rows among, so that few are not fought over. A power of two."""
    most = max(min(64, rows // (32 * counters), (1 << 16) // counters), 1)
    return 1 << (most.bit_length() - 1)


@inlined
def span(TILE: tl.constexpr) -> tl.tensor:
    """This program's part of a vector."""
    return tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)


@inlined
def tile(width: "Extent", LINES: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tensor:
    """This program's lines and columns of a matrix."""
    program, across = tl.program_id(0).to(tl.int64), (width + COLUMNS - 1) // COLUMNS
    return program // across * LINES + tl.arange(0, LINES), program % across * COLUMNS + tl.arange(0, COLUMNS)


@inlined
def any_of(flags: tl.tensor) -> tl.tensor:
    return tl.max(flags.to(tl.int32)) > 0


@inlined
def only_if(flags: tl.tensor, number: tl.tensor) -> tl.tensor:
    """The flags, if a scalar is positive. The interpreter cannot broadcast a scalar's comparison."""
    return flags & (tl.zeros(flags.shape, tl.int64) + number > 0)


@inlined
def _checked(
    ids: tl.tensor,
    row: tl.tensor,
    live: tl.tensor,
    segments: tl.int64,
    wrap: tl.int64,
    drops: tl.int64,
    status: tl.tensor,
) -> tl.tensor:
    """Each row's id, wrapped, and whether it is in range. An id that is refused sets the status `BAD`."""
    segment = tl.load(ids + row, mask=live, other=0).to(tl.int64)
    segment = tl.where(segment < 0, segment + wrap, segment)
    is_bad = live & ((segment >= segments) | only_if(segment < 0, 1 - drops))
    # All who write here write the same, and no kernel that checks also writes to the destination first.
    tl.store(status + BAD + tl.zeros_like(segment), 1, mask=is_bad)
    return segment, live & (segment >= 0) & (segment < segments)


@inlined
def _home(segment: tl.tensor, slots: tl.int64) -> tl.tensor:
    """The place in the hash table at which an id's probing starts."""
    mixed = segment.to(tl.uint64) * 0x9E3779B97F4A7C15
    mixed = (mixed ^ (mixed >> 32)) * 0x9E3779B97F4A7C15
    return (mixed >> 24).to(tl.int64) % slots


@Kernel
def enter_ids(
    ids: tl.tensor,
    rows: tl.int64,
    segments: tl.int64,
    wrap: tl.int64,
    drops: tl.int64,
    status: tl.tensor,
    keys: tl.tensor,
    slots: tl.int64,
    TILE: tl.constexpr,
) -> None:
    """Put each id plus one in the table, by linear probing in which the greater key stays and the lesser moves on.

    The only access is an atomic maximum. A word only grows, and a key passes a word only once that holds more, so each
    key ends in exactly one word, with no gap between it and its home. The table is at most half full.
    """
    row = span(TILE)
    segment, is_moving = _checked(ids, row, row < rows, segments, wrap, drops, status)
    key, slot = segment + 1, _home(segment, slots)
    while any_of(is_moving):
        seen = tl.atomic_max(keys + slot, key, mask=is_moving, sem="relaxed")
        is_moving &= (seen != 0) & (seen != key)
        key, slot = tl.minimum(key, seen), tl.where(slot + 1 < slots, slot + 1, 0)


@inlined
def slot_of(
    ids: tl.tensor,
    row: tl.tensor,
    live: tl.tensor,
    segments: tl.int64,
    wrap: tl.int64,
    drops: tl.int64,
    status: tl.tensor,
    keys: tl.tensor,
    slots: tl.int64,
    HASHED: tl.constexpr,
) -> tl.tensor:
    """Each row's slot, and whether it has one."""
    slot, live = _checked(ids, row, live, segments, wrap, drops, status)
    if HASHED:
        key, slot, is_looking = slot + 1, _home(slot, slots), live
        while any_of(is_looking):
            is_looking &= tl.load(keys + slot, mask=is_looking, other=0) != key
            slot = tl.where(is_looking, tl.where(slot + 1 < slots, slot + 1, 0), slot)
    return slot, live


@inlined
def segment_of(slot: tl.tensor, live: tl.tensor, keys: tl.tensor, HASHED: tl.constexpr) -> tl.tensor:
    """The destination row that a slot stands for."""
    if HASHED:
        slot = tl.load(keys + slot, mask=live, other=1) - 1
    return slot
