"""How a scatter into a destination of any strides becomes the rows that the kernels take."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from samebits.kernels.codes import Negative


class Rows(NamedTuple):
    """A scatter as `reduce_rows` takes it. The arrays are NumPy's on the CPU, and tensors on a device."""

    # A view of the caller's destination.
    dst: Any
    ids: Any
    src: Any
    negative: Negative


class Term(NamedTuple):
    """An index that gives the coordinate on one axis of the destination. It has the rank of the source."""

    axis: int
    shape: Sequence[int]
    strides: Sequence[int]


class Layout(NamedTuple):
    """How a scatter becomes rows. Source row `r`, a position in the shape `leading`, goes to the destination row
    `sum(r * steps) + sum(term[corner][r] * term_steps)`.
    """

    corner: tuple[slice | int | None, ...]
    leading: tuple[int, ...]
    steps: list[int]
    term_steps: list[int]
    # Whether the one term is itself the ids.
    is_direct: bool
    # The destination as a matrix, whose rows are `row_step` elements apart.
    segments: int
    width: int
    row_step: int


def lay_out(
    sizes: Sequence[int],
    strides: Sequence[int],
    shape: tuple[int, ...],
    follows: Sequence[int | None],
    terms: list[Term],
) -> Layout:
    """The layout for a destination of these sizes and strides, in elements, and a source of this shape.

    Axis i of the source runs along axis `follows[i]` of the destination, or along none.
    """
    steps = [0 if axis is None else strides[axis] for axis in follows]

    # Trailing axes that no index varies over, and that are adjacent in the destination, make up a row.
    rank, width = len(shape), 1
    may_widen = not _may_overlap_itself(sizes, strides)
    while rank and (
        shape[rank - 1] == 1
        or (may_widen and steps[rank - 1] == width and all(_is_constant(term, rank - 1) for term in terms))
    ):
        rank -= 1
        width *= shape[rank]
    # With no axis left, there is one row.
    corner = (slice(None),) * rank + (0,) * (len(shape) - rank) if rank else (*(0,) * len(shape), None)
    leading = tuple(shape[:rank]) or (1,)
    steps = [step if size > 1 else 0 for step, size in zip(steps[:rank] or [0], leading, strict=True)]
    limits = [sizes[term.axis] for term in terms]
    term_steps = [strides[term.axis] if sizes[term.axis] > 1 else 0 for term in terms]
    if len(terms) == 1 and may_widen and not any(steps) and terms[0].shape[:rank] == shape[:rank]:
        return Layout(corner, leading, steps, term_steps, True, limits[0], width, max(term_steps[0], width))

    unit = math.gcd(*steps, *term_steps) or width
    last = sum((size - 1) * step for size, step in zip((*leading, *limits), (*steps, *term_steps), strict=True))
    steps, term_steps = [step // unit for step in steps], [step // unit for step in term_steps]
    return Layout(corner, leading, steps, term_steps, False, last // unit + 1, width, unit)


def _is_constant(term: Term, axis: int) -> bool:
    return term.shape[axis] == 1 or term.strides[axis] == 0


def _may_overlap_itself(sizes: Sequence[int], strides: Sequence[int]) -> bool:
    reach = 1
    for stride, size in sorted(zip(strides, sizes, strict=True)):
        if size > 1 and stride < reach:
            return True
        reach += stride * (size - 1)
    return False
