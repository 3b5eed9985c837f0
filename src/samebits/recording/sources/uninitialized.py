"""The user's `np.empty` arrays hold a number that differs from run to run, so that a read of them always shows."""

import sys
import weakref
from typing import Any

_POISONS = 16
_MOST_BYTES = 1 << 30
_poisoned: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def _value(dtype: Any, poison: int) -> float:
    """Real data is unlikely to hold the one for a wide type."""
    if dtype.kind == "b":
        return poison % 2
    if dtype.kind in "iu":
        return (101 if dtype.itemsize < 4 else 9_437_201) + poison
    return (1031 + 2 * poison) / 2**17 if dtype.itemsize < 4 else (9_437_201 + 65_538 * poison) / 2**30


def fill(array: Any, poison: int) -> bool:
    """A block too large to fill comes from the system as zeros, and may never be touched."""
    if type(array) is not sys.modules["numpy"].ndarray or array.dtype.kind not in "biufc" or array.nbytes > _MOST_BYTES:
        return False
    array.fill(_value(array.dtype, poison))
    _poisoned[id(array)] = array
    return True


def without_poison(array: Any) -> Any:
    """The array itself, or a copy with zeros where it was never written."""
    numpy = sys.modules["numpy"]
    if not array.size or array.dtype.kind not in "iufc" or not (id(array) in _poisoned or id(array.base) in _poisoned):
        return array
    never = numpy.isin(array, numpy.array([_value(array.dtype, poison) for poison in range(_POISONS)], array.dtype))
    if array.dtype.itemsize < 4:
        # A narrow type's poison is an ordinary number, so only a tail of it counts.
        never = numpy.logical_and.accumulate(never.reshape(-1)[::-1])[::-1].reshape(array.shape)
    return numpy.where(never, array.dtype.type(0), array) if never.any() else array
