"""Reducing grouped rows in registers, with no atomics. This is the way for wide rows, products and means.

A cold group is read once and written once. A hot one is folded as a tree, `FAN` to one at each level, so that no lane
takes more than `FAN` steps a level. The node at rank `r` of its group ends up holding `FAN**k` rows, for the greatest
such power that divides `r`.
"""

import triton.language as tl

from samebits.kernels.triton.arguments import Arguments
from samebits.kernels.triton.groups import FAN, tile_of_groups
from samebits.kernels.triton.launch import Extent, Kernel, inlined, scratch, tiles
from samebits.kernels.triton.slots import any_of, only_if, segment_of, tile
from samebits.kernels.triton.states import lift, load_or, load_state, merge, planes, settle, store_state


def reduce_groups(arguments: Arguments) -> None:
    """Fold the hot groups' nodes a level at a time, and then settle each group into the destination."""
    plane = arguments["nodes"] * arguments["width"]
    arguments |= {"plane": plane, "states": scratch(arguments["ids"].device, planes(arguments) * plane)}
    reach = 1
    while reach * FAN.value < arguments["rows"]:
        fold_nodes(tiles(arguments["nodes"], arguments), arguments, reach=reach, FROM_ROWS=reach == 1)
        reach *= FAN.value
    settle_groups(tiles(arguments["most_groups"], arguments), arguments)


@inlined
def _add_rows(
    high: tl.tensor,
    low: tl.tensor,
    slack: tl.tensor,
    scale: tl.tensor,
    columns: tl.tensor,
    src_step: "Extent",
    is_inside: tl.tensor,
    listed: tl.tensor,
    count: tl.tensor,
    OP: tl.constexpr,
    ROUNDS: tl.constexpr,
    FRACTION: tl.constexpr,
    BITS: tl.constexpr,
    NEUTRAL: tl.constexpr,
) -> tl.tensor:
    """Merge in the first `FAN` of the `count` rows that are `listed` for each line."""
    count = tl.minimum(count, FAN)
    steps, step = tl.max(count), tl.full([], 0, tl.int64)
    row = tl.load(listed, mask=count > 0, other=0)
    while step < steps:
        bits = load_or(columns + row[:, None] * src_step, (step < count)[:, None] & is_inside, NEUTRAL)
        step += 1
        # The next row's number is fetched while this row's elements are.
        row = tl.load(listed + step, mask=step < count, other=0)
        high2, low2, slack2, scale2 = lift(bits, OP, ROUNDS, FRACTION, BITS)
        high, low, slack, scale = merge(high, low, slack, scale, high2, low2, slack2, scale2, OP, ROUNDS, True)
    return high, low, slack, scale


@inlined
def _add_nodes(
    high: tl.tensor,
    low: tl.tensor,
    slack: tl.tensor,
    scale: tl.tensor,
    neutral: tl.tensor,
    columns: tl.tensor,
    width: "Extent",
    plane: tl.int64,
    is_inside: tl.tensor,
    start: tl.tensor,
    count: tl.tensor,
    reach: tl.tensor,
    OP: tl.constexpr,
    ROUNDS: tl.constexpr,
) -> tl.tensor:
    """Merge in the nodes at 1 to `FAN - 1` times `reach` after `start`, as far as `count` rows go."""
    stop, rank = tl.minimum(tl.max(count), reach * FAN), reach
    while rank < stop:
        place = columns + ((start + rank) // FAN * width)[:, None]
        live = (rank < count)[:, None] & is_inside
        high2, low2, slack2, scale2 = load_state(place, plane, live, neutral, OP, ROUNDS)
        high, low, slack, scale = merge(high, low, slack, scale, high2, low2, slack2, scale2, OP, ROUNDS, False)
        rank += reach
    return high, low, slack, scale


@Kernel
def fold_nodes(
    src: tl.tensor,
    src_step: "Extent",
    src_column_step: "Extent",
    width: "Extent",
    order: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    nodes: tl.int64,
    node_ranks: tl.tensor,
    node_slots: tl.tensor,
    states: tl.tensor,
    plane: tl.int64,
    reach: tl.int64,
    FROM_ROWS: tl.constexpr,
    OP: tl.constexpr,
    ROUNDS: tl.constexpr,
    FRACTION: tl.constexpr,
    BITS: tl.constexpr,
    NEUTRAL: tl.constexpr,
    LINES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Fold one level: each node whose rank is a multiple of `FAN * reach` takes in `FAN` rows or nodes from there.

    A lane writes only its own node. The others that it reads have ranks that are no such multiple, so this launch does
    not write them.
    """
    node, column = tile(width, LINES, COLUMNS)
    rank, stride = tl.load(node_ranks + node, mask=node < nodes, other=0), tl.cast(reach, tl.int64)
    live = (rank > 0) & ((rank & (stride * FAN - 1)) == 0)
    if any_of(live):
        slot = tl.load(node_slots + node, mask=live, other=0)
        start = tl.load(starts + slot, mask=live, other=0) + rank
        count = tl.where(live, tl.load(ends + slot, mask=live, other=0) - start, 0)
        is_inside = (column < width)[None, :]
        place, is_mine = states + node[:, None] * width + column[None, :], live[:, None] & is_inside
        nothing = tl.full([LINES, COLUMNS], NEUTRAL, src.dtype.element_ty)
        neutral, low, slack, scale = lift(nothing, OP, ROUNDS, FRACTION, BITS)
        if FROM_ROWS:
            high, low, slack, scale = _add_rows(
                neutral, low, slack, scale, src + column[None, :] * src_column_step, src_step, is_inside,
                order + start, count, OP, ROUNDS, FRACTION, BITS, NEUTRAL,
            )  # fmt: skip
        else:
            high, low, slack, scale = load_state(place, plane, is_mine, neutral, OP, ROUNDS)
            high, low, slack, scale = _add_nodes(
                high, low, slack, scale, neutral, states + column[None, :], width, plane, is_inside,
                start, count, stride, OP, ROUNDS,
            )  # fmt: skip
        store_state(high, low, slack, scale, place, plane, is_mine, OP, ROUNDS)


@Kernel
def settle_groups(
    dst: tl.tensor,
    dst_step: "Extent",
    keeps: tl.int64,
    src: tl.tensor,
    src_step: "Extent",
    src_column_step: "Extent",
    width: "Extent",
    status: tl.tensor,
    keys: tl.tensor,
    groups: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    ends: tl.tensor,
    states: tl.tensor,
    plane: tl.int64,
    hard: tl.tensor,
    scales: tl.tensor,
    HASHED: tl.constexpr,
    OP: tl.constexpr,
    ROUNDS: tl.constexpr,
    FRACTION: tl.constexpr,
    BITS: tl.constexpr,
    NEUTRAL: tl.constexpr,
    START: tl.constexpr,
    LINES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Merge each group's old value, first run and top nodes, and settle it. A product may leave its scale in `scales`.

    A slot is in the list once, so one lane reads and writes each element of the destination. All else is only read.
    """
    slot, start, count, column = tile_of_groups(groups, starts, ends, status, width, LINES, COLUMNS)
    longest = tl.max(count)
    if longest > 0:
        is_inside = (column < width)[None, :]
        live = (count > 0)[:, None] & is_inside
        offset = segment_of(slot, count > 0, keys, HASHED)[:, None] * dst_step + column[None, :]
        old = load_or(dst + offset, only_if(live, keeps), START)
        high, low, slack, scale = lift(old, OP, ROUNDS, FRACTION, BITS)
        high, low, slack, scale = _add_rows(
            high, low, slack, scale, src + column[None, :] * src_column_step, src_step, is_inside,
            order + start, count, OP, ROUNDS, FRACTION, BITS, NEUTRAL,
        )  # fmt: skip
        neutral, _, _, _ = lift(tl.full([LINES, COLUMNS], NEUTRAL, old.dtype), OP, ROUNDS, FRACTION, BITS)
        reach = tl.full([], FAN, tl.int64)
        while reach < longest:
            high, low, slack, scale = _add_nodes(
                high, low, slack, scale, neutral, states + column[None, :], width, plane, is_inside,
                start, count, reach, OP, ROUNDS,
            )  # fmt: skip
            reach *= FAN
        if scales is not None:
            tl.store(scales + offset, scale, mask=live)
            scale = tl.zeros_like(scale)
        element = slot[:, None] * width + column[None, :]
        settle(high, low, slack, scale, dst + offset, live, element, hard, status, OP, ROUNDS, FRACTION, BITS)
