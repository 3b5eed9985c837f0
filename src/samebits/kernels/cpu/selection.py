"""`kthvalue` and the medians: which element of each row is the answer."""

import numpy as np

from samebits.kernels import _native
from samebits.kernels.codes import TYPES, Buffer

_NANS = {"kthvalue": 0, "median": 1, "nanmedian": 2}


def select(rows: Buffer, op: str, k: int, threads: int = 0) -> Buffer:
    """The position along the last axis of the k-th smallest value, counting from 1. Among equal values, the first."""
    length = rows.shape[-1]
    positions = np.empty(rows.shape[:-1], np.int64)
    rank = k - 1 if op == "kthvalue" else (length - 1) // 2
    _native.select(
        positions, np.ascontiguousarray(rows).reshape(-1, length), TYPES[rows.dtype], rank, _NANS[op], threads
    )
    return positions
