"""The few array-to-array steps that every public op is built from, with their errors worded for users."""

from collections.abc import Sequence

import numpy as np

from samebits.kernels.codes import Buffer, Negative, Start
from samebits.kernels.cpu.arithmetic import scaled
from samebits.kernels.cpu.rows import reduce_rows
from samebits.kernels.cpu.selection import select
from samebits.kernels.indices import BadIndex, check_range, subscript
from samebits.kernels.reductions import SELECTIONS, Reduce, empty_element, id_error
from samebits.kernels.repeats import first_repeat, repeat_error


def reduce_into(out: Buffer, base: Buffer | None, ids: Buffer, src: Buffer, how: Reduce, threads: int) -> None:
    """Fill the matrix `out` with `base`, or with empty segments, and the rows of `src` reduced into it.

    Rows with a negative id are dropped.
    """
    start, empty = Start.FRESH, empty_element(out.dtype, how) if base is None else b""
    if base is not None:
        out[...] = base
        start = Start.KEEP if how.include_self else Start.RESET
    try:
        reduce_rows(
            out,
            ids,
            src if how.alpha == 1 else scaled(src, how.alpha),
            how.reduction,
            start,
            Negative.DROP,
            threads,
            empty,
        )
    except BadIndex as bad:
        raise id_error(bad, how) from None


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
