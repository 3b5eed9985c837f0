"""The arguments that the kernels of one reduction share. Each kernel takes those that its parameters name.

Every value is a tensor, None, or a plain `int`, `bool` or `str`, and never an enum, which Triton may not take. Names in
capitals are `tl.constexpr`: a kernel is compiled again for each of their values.
"""

from typing import TypedDict

from torch import Tensor


class Arguments(TypedDict, total=False):
    """Each step of a reduction adds its own, for the steps after it."""

    # From `slots.find_slots`: the ids, how many there are, and how many rows the destination has.
    ids: Tensor
    rows: int
    segments: int
    # What is added to a negative id, and 1 if an id that is still negative is dropped, or 0 if it is bad.
    wrap: int
    drops: int
    # How many slots there are, and whether they are places in the hash table `keys`.
    slots: int
    HASHED: bool
    keys: Tensor
    # The words that `slots.BAD` and its fellows number.
    status: Tensor

    # From `launch.tiling`: a row's length, and the elements of one program, as a vector and as a matrix.
    width: int
    TILE: int
    LINES: int
    COLUMNS: int

    # From `states.describe`: the reduction, and whether it rounds, as a sum or product of floats does.
    OP: str
    ROUNDS: bool
    # An element's size, and its fraction bits. `FRACTION` is 0 for a signed integer, and -1 for an unsigned one.
    BITS: int
    FRACTION: int
    # The bits of the element that changes no result, and of the result of no elements.
    NEUTRAL: int
    START: int

    # From `rows.prepare`: the two matrices, and their strides in elements.
    dst: Tensor
    dst_step: int
    src: Tensor
    src_step: int
    src_column_step: int
    # 1 if the destination's old value counts as a contribution, else 0.
    keeps: int
    # The list of hard elements, if the reduction rounds.
    hard: Tensor | None
    # From `rows.reduce_rows`: where a product of doubles leaves its exponents, if they are wanted apart.
    scales: Tensor | None

    # From `groups.group_rows`, whose module says what these three are.
    order: Tensor
    starts: Tensor
    ends: Tensor
    # The slots that have rows, and the most that there can be.
    groups: Tensor
    most_groups: int
    # How many counters each slot has, and each row's rank among the rows of its counter.
    copies: int
    ranks: Tensor
    # Rows are grouped only if there are at least this many hard elements.
    least_hard: int
    # The most nodes that there can be, and each node's slot and rank in its group.
    nodes: int
    node_slots: Tensor
    node_ranks: Tensor

    # From `tree.reduce_groups`: the nodes' states, whose parts lie `plane` words apart.
    states: Tensor
    plane: int
