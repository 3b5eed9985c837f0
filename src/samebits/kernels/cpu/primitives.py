"""The few array-to-array steps that every public op is built from, with their errors worded for users."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from samebits.kernels.codes import DROP, FRESH, KEEP, RESET, Buffer, is_float
from samebits.kernels.cpu.arithmetic import scaled
from samebits.kernels.cpu.rows import BadIndex, reduce_rows, subscript
from samebits.kernels.cpu.selection import select
from samebits.kernels.cpu.strided import check_range
from samebits.kernels.repeats import first_repeat, repeat_error

MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

SELECTIONS = ("kthvalue", "median", "nanmedian")


class Reduce(NamedTuple):
    """How rows are reduced. It holds only strings and numbers, so that compilers can carry it."""

    reduction: str
    # For messages such as "op: segment_ids[17] is 9, but num_segments is 8".
    op: str = ""
    limit: str = "num_segments"
    include_self: bool = True
    # What the min or max of an empty segment is: 0, or the type's finite limit.
    empty_is_zero: bool = False
    alpha: complex = 1


def check_fits(segments: int, row_bytes: int, how: Reduce) -> None:
    """Refuse an output that could only end with the system killing the process."""
    if segments * row_bytes > MEMORY:
        raise ValueError(
            f"{how.op}: {how.limit} is {segments}, which is too large: the result would take "
            f"{segments * row_bytes:,} bytes, and this machine has {MEMORY:,}"
        )


def reduce_into(out: Buffer, base: Buffer | None, ids: Buffer, src: Buffer, how: Reduce, threads: int) -> None:
    """Fill the matrix `out` with `base`, or with empty segments, and the rows of `src` reduced into it.

    Rows with a negative id are dropped.
    """
    start, empty = FRESH, empty_element(out.dtype, how) if base is None else b""
    if base is not None:
        out[...] = base
        start = KEEP if how.include_self else RESET
    try:
        reduce_rows(
            out, ids, src if how.alpha == 1 else scaled(src, how.alpha), how.reduction, start, DROP, threads, empty
        )
    except BadIndex as bad:
        raise id_error(bad, how) from None


def check_ids(ids: Buffer, segments: int, how: Reduce) -> None:
    if ids.size and int(ids.max()) >= segments:
        raise id_error(BadIndex(ids, int(np.argmax(ids >= segments)), segments), how)


def id_error(bad: BadIndex, how: Reduce) -> IndexError:
    return IndexError(f"{how.op}: segment_ids{bad.position} is {bad.value}, but {how.limit} is {bad.limit}")


def empty_element(dtype: np.dtype[Any], how: Reduce) -> bytes:
    """What an empty segment holds, or nothing if that is the reduction's identity."""
    if how.reduction not in ("min", "max") or not (how.empty_is_zero or is_float(dtype)):
        return b""
    if how.empty_is_zero:
        return bytes(dtype.itemsize)
    # The pattern just below an infinity's.
    return bytes(np.array([np.inf if how.reduction == "min" else -np.inf], dtype).view(f"u{dtype.itemsize}") - 1)


def index_step(step: str, x: Buffer, numbers: Sequence[int], op: str, argument: str, threads: int) -> Buffer:
    """A new int64 array from `x`. It has the shape of `x`, less the last axis for the `SELECTIONS`.

    - "within", "wrapped": `x`, checked against the size `numbers[0]`. The second lets -1 mean the last.
    - "natural", "sorted": `x`, checked to have nothing negative. The second checks that it never falls.
    - "unique": `x`, checked to have no repeats. It holds flat positions in an array of shape `numbers`.
    - "kthvalue", "median", "nanmedian": the answer's position along the last axis, with k in `numbers[0]`.
    """
    if step in SELECTIONS:
        return select(x, step, numbers[0], threads)
    index = x.astype(np.int64, order="C")
    if step in ("within", "wrapped"):
        try:
            check_range(index, numbers[0], step == "wrapped")
        except BadIndex as bad:
            raise IndexError(
                f"{op}: {argument}{bad.position} is {bad.value}, which is out of range for a size of {bad.limit}"
            ) from None
        np.add(index, numbers[0], out=index, where=index < 0)
    elif step == "unique":
        if repeat := first_repeat(index):
            place = [int(i) for i in np.unravel_index(index.flat[repeat[0]], numbers)]
            raise repeat_error(op, place, *(subscript(at, index.shape) for at in repeat))
    elif index.size and index.min() < 0:
        at = int(np.argmax(index < 0))
        raise ValueError(f"{op}: {argument}{subscript(at, index.shape)} is {index.flat[at]}, but it cannot be negative")
    elif step == "sorted" and (falls := index[1:] < index[:-1]).any():
        at = int(np.argmax(falls)) + 1
        raise ValueError(
            f"{op}: {argument} must be sorted, but {argument}[{at}] is {index[at]}, after {index[at - 1]}; "
            f"use unsorted_{op}"
        )
    return index
