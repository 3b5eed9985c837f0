"""The element types, and the integers that stand for native/runtime/types.hpp's enumerations."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samebits.base.memo import Memo

Buffer = NDArray[Any]


def _dtype(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    # This import takes most of a second, which a process with no bfloat16 array is spared.
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


TYPE_NAMES = (
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128", "bool"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
)
DTYPES = Memo(_dtype)
NAMES: dict[np.dtype[Any], str] = Memo(str)
TYPES: dict[np.dtype[Any], int] = Memo(lambda dtype: TYPE_NAMES.index(str(dtype)))

REDUCTIONS = {"sum": 0, "prod": 1, "min": 2, "max": 3, "overwrite": 4}
STRATEGIES = {"automatic": 0, "table": 1, "buckets": 2, "groups": 3}


class Start(IntEnum):
    """What a destination row holds before its source rows are reduced into it."""

    # Nothing yet: every row is written, whether or not an id hits it.
    FRESH = 0
    # Its old value, which counts as a contribution.
    KEEP = 1
    # The reduction's identity if an id hits it. The other rows keep their bits.
    RESET = 2


class Negative(IntEnum):
    """What a negative id means."""

    REFUSE = 0
    DROP = 1
    # It counts from the end.
    WRAP = 2


def is_float(dtype: np.dtype[Any]) -> bool:
    return TYPES[dtype] < 4


def is_inexact(dtype: np.dtype[Any]) -> bool:
    return TYPES[dtype] < 6
