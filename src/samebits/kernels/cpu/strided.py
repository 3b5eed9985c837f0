"""Scatters into a destination of any layout, in place, restated as the rows that the kernels take."""

import functools
from collections.abc import Sequence

import numpy as np

from samebits.kernels import _native
from samebits.kernels.codes import Buffer, Negative
from samebits.kernels.indices import check_range
from samebits.kernels.layout import Layout, Rows, Term, lay_out

_Shape = tuple[int, ...]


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
    described = tuple([(axis, index.shape, index.strides) for axis, index in indices])
    layout = _layout(dst.shape, dst.strides, dst.itemsize, src.shape, tuple(follows), described)
    rows, src = _rows_of(dst, layout.segments, layout.width, layout.row_step), src.reshape(-1, layout.width)
    terms = [index[layout.corner] for _, index in indices]
    if layout.is_direct:
        return Rows(rows, terms[0], src, Negative.WRAP if wrap else Negative.REFUSE)

    ids = np.empty(layout.leading, np.int32 if layout.segments < 2**31 else np.int64)
    terms, limits = [term if term.flags.aligned else term.copy() for term in terms], [dst.shape[a] for a, _ in indices]
    if not _native.combine_indices(ids, layout.steps, terms, limits, layout.term_steps, wrap, threads):
        for term, limit in zip(terms, limits, strict=True):
            check_range(term, limit, wrap)
    return Rows(rows, ids, src, Negative.REFUSE)


def as_flat_rows(dst: Buffer, index: Buffer, src: Buffer, threads: int) -> Rows:
    """Address `dst` by positions in its row-major order, which may be negative."""
    if dst.flags.c_contiguous:
        return Rows(dst.reshape(-1), index, src.reshape(-1), Negative.WRAP)
    check_range(index, dst.size, wrap=True)
    coordinates = np.unravel_index(index.reshape(-1) % dst.size, dst.shape)
    return as_rows(dst, src.reshape(-1), [None], list(enumerate(coordinates)), False, threads)


@functools.lru_cache(1024)
def _layout(
    sizes: _Shape,
    byte_strides: _Shape,
    itemsize: int,
    shape: _Shape,
    follows: tuple[int | None, ...],
    terms: tuple[tuple[int, _Shape, _Shape], ...],
) -> Layout:
    """`lay_out`, remembered: training repeats its calls, and this is a quarter of a small one's time."""
    strides = [stride // itemsize for stride in byte_strides]
    return lay_out(sizes, strides, shape, follows, [Term(*term) for term in terms])


def _rows_of(dst: Buffer, count: int, width: int, step: int) -> Buffer:
    # NumPy's own `as_strided` is slow, and loses the bfloat16 type.
    item = dst.itemsize
    memory = _native.Memory(_native.address_of(dst), ((count - 1) * step + width) * item, dst)
    return np.ndarray((count, width), dst.dtype, memory, 0, (step * item, item))
