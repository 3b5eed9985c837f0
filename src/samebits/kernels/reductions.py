"""How rows are to be reduced, and the errors of a reduction, worded for users. Every device shares these."""

import os
from typing import Any, NamedTuple

import numpy as np

from samebits.kernels.codes import Buffer, is_float
from samebits.kernels.indices import BadIndex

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


def check_ids(ids: Buffer, segments: int, how: Reduce) -> None:
    """Raise for the first id that is too large. Negative ones are dropped, and so allowed."""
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
