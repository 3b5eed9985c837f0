"""The element types, and the integers that stand for native/runtime/types.hpp's enumerations."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Buffer = NDArray[Any]
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Memo(dict[_Key, _Value]):
    """A table that is filled as it is read."""

    def __init__(self, find: Callable[[_Key], _Value]) -> None:
        self._find = find

    def __missing__(self, key: _Key) -> _Value:
        return self.setdefault(key, self._find(key))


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

# How a destination row starts: unwritten, from its old value, or from the identity if it is hit.
FRESH, KEEP, RESET = range(3)

# What a negative id means.
REFUSE, DROP, WRAP = range(3)


def is_float(dtype: np.dtype[Any]) -> bool:
    return TYPES[dtype] < 4


def is_inexact(dtype: np.dtype[Any]) -> bool:
    return TYPES[dtype] < 6
