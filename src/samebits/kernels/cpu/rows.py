"""Source rows reduced into destination rows, under the numerical contract."""

import numpy as np

from samebits.kernels import _native
from samebits.kernels.codes import REDUCTIONS, TYPES, Buffer, Negative, Start
from samebits.kernels.cpu.arithmetic import divide_by_counts
from samebits.kernels.indices import BadIndex


def reduce_rows(
    dst: Buffer,
    ids: Buffer,
    src: Buffer,
    reduction: str,
    start: Start,
    negative: Negative,
    threads: int = 0,
    empty: bytes = b"",
    strategy: int = 0,
) -> None:
    """Reduce row r of `src` into row `ids.flat[r]` of `dst`, in place.

    `dst` and `src` are vectors or matrices of one type. Elements of a row of `dst` are adjacent, and it
    shares no memory with the others. `ids` is int32 or int64. Zero threads means OpenMP's own number.
    `reduction` is one of `REDUCTIONS`, or one that `divide_by_counts` knows. `empty` is the element that
    a min or max gives a fresh row that is not hit.
    """
    code = REDUCTIONS.get(reduction)
    if code is None:
        reduce_rows(dst, ids, src, "sum", start, negative, threads)
        divide_by_counts(dst, ids, reduction, start, negative)
        return
    flags = ids.flags
    if not (flags.c_contiguous and flags.aligned):
        ids = ids.copy()
    if src.ndim == 2 and src.strides[1] != src.itemsize:
        src = _with_adjacent_columns(src)
    bad = _native.scatter_rows(dst, ids, src, TYPES[dst.dtype], code, start, negative, threads, empty, strategy)
    if bad >= 0:
        raise BadIndex(ids, bad, len(dst))


def _with_adjacent_columns(rows: Buffer) -> Buffer:
    # The gradient of a sum is one value, broadcast. One row of it is enough.
    if rows.strides[0] == 0:
        return np.broadcast_to(rows[:1].copy(), rows.shape)
    return rows if rows.shape[1] == 1 else np.ascontiguousarray(rows)


def product_of_others(out: Buffer, ids: Buffer, src: Buffer, threads: int = 0) -> None:
    """Set each row of `out` to the product of the other rows of `src` that have its id, or to 0 if it is dropped."""
    out[ids < 0] = 0
    _native.multiply_others(
        out, np.require(ids, requirements=["C", "A"]), np.ascontiguousarray(src), TYPES[src.dtype], threads
    )
