"""Scatters into a destination of any layout, in place, restated as the rows that the core takes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from samebits.kernels import _native
from samebits.kernels.codes import REFUSE, WRAP, Buffer
from samebits.kernels.cpu.rows import BadIndex


class Rows(NamedTuple):
    """The first four arguments of `reduce_rows`, less the reduction, on the host or a device. `dst` is a view."""

    dst: Any
    ids: Any
    src: Any
    negative: int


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
    """For a destination of these sizes and strides, in elements, and a source of this shape. See `as_rows`."""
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


def as_rows(
    dst: Buffer,
    src: Buffer,
    follows: Sequence[int | None],
    indices: Sequence[tuple[int, Buffer]],
    wrap: bool,
    threads: int,
) -> Rows:
    """Address `dst` for each element of `src`. Neither is empty, and no stride of `dst` is negative.

    Axis i of `src` runs along axis `follows[i]` of `dst`, or along none. Each `(axis, index)` gives the
    coordinate on another axis of `dst`; an index has the rank of `src`, and broadcasts against it.
    """
    strides = [stride // dst.itemsize for stride in dst.strides]
    layout = lay_out(dst.shape, strides, src.shape, follows, [Term(a, i.shape, i.strides) for a, i in indices])
    rows, src = _rows_of(dst, layout.segments, layout.width, layout.row_step), src.reshape(-1, layout.width)
    terms = [index[layout.corner] for _, index in indices]
    if layout.is_direct:
        return Rows(rows, terms[0], src, WRAP if wrap else REFUSE)

    ids = np.empty(layout.leading, np.int32 if layout.segments < 2**31 else np.int64)
    terms, limits = [term if term.flags.aligned else term.copy() for term in terms], [dst.shape[a] for a, _ in indices]
    if not _native.combine_indices(ids, layout.steps, terms, limits, layout.term_steps, wrap, threads):
        for term, limit in zip(terms, limits, strict=True):
            check_range(term, limit, wrap)
    return Rows(rows, ids, src, REFUSE)


def as_flat_rows(dst: Buffer, index: Buffer, src: Buffer, threads: int) -> Rows:
    """Address `dst` by positions in its row-major order, which may be negative."""
    if dst.flags.c_contiguous:
        return Rows(dst.reshape(-1), index, src.reshape(-1), WRAP)
    check_range(index, dst.size, wrap=True)
    coordinates = np.unravel_index(index.reshape(-1) % dst.size, dst.shape)
    return as_rows(dst, src.reshape(-1), [None], list(enumerate(coordinates)), False, threads)


def check_range(index: Buffer, limit: int, wrap: bool) -> None:
    least = -limit if wrap else 0
    if index.size and (int(index.min()) < least or int(index.max()) >= limit):
        wide = index.astype(np.int64)
        raise BadIndex(index, int(np.argmax((wide < least) | (wide >= limit))), limit)


def _rows_of(dst: Buffer, count: int, width: int, step: int) -> Buffer:
    # NumPy's own `as_strided` is slow, and loses the bfloat16 type.
    item = dst.itemsize
    memory = _native.Memory(_native.address_of(dst), ((count - 1) * step + width) * item, dst)
    return np.ndarray((count, width), dst.dtype, memory, 0, (step * item, item))


def _is_constant(term: Term, axis: int) -> bool:
    return term.shape[axis] == 1 or term.strides[axis] == 0


def _may_overlap_itself(sizes: Sequence[int], strides: Sequence[int]) -> bool:
    reach = 1
    for stride, size in sorted(zip(strides, sizes, strict=True)):
        if size > 1 and stride < reach:
            return True
        reach += stride * (size - 1)
    return False
