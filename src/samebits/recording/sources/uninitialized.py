"""Uninitialized NumPy memory: fills the user's `np.empty` arrays with poison, and notes where they are made.

Poison is a number that differs from run to run, so that a read of it always shows.
"""

import sys
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING

from samebits.base.patches import Patches
from samebits.recording.call_sites import stand_in_caller, users_line
from samebits.recording.sources import removable
from samebits.recording.sources.replay import Replay
from samebits.trace.format import POISONS, ReadingKind, source_name
from samebits.trace.stream import note

if TYPE_CHECKING:
    from samebits.kernels.codes import Buffer

_MOST_BYTES = 1 << 30
_poisoned: "weakref.WeakValueDictionary[int, Buffer]" = weakref.WeakValueDictionary()


def install(patches: Patches, replay: Replay) -> None:
    def allocate(empty: Callable[..., "Buffer"], /, *args: object, **kwargs: object) -> "Buffer":
        array = empty(*args, **kwargs)
        if line := users_line(stand_in_caller()):
            poison = replay.poison_for(source_name(ReadingKind.MEMORY, "numpy.empty", line))
            if _can_fill(array):
                array.fill(_value(array, poison))
                _poisoned[id(array)] = array
                note(ReadingKind.MEMORY, "numpy.empty", line, most=1)
        return array

    def hook_numpy(numpy: ModuleType) -> None:
        for name in ("empty", "empty_like"):
            removable.stand_in(patches, numpy, name, allocate)

    patches.on_import("numpy", hook_numpy)


def _can_fill(array: "Buffer") -> bool:
    # A block too large to fill comes from the system as zeros, and may never be touched.
    return type(array) is sys.modules["numpy"].ndarray and array.dtype.kind in "biufc" and array.nbytes <= _MOST_BYTES


def _value(array: "Buffer", poison: int) -> float:
    """A run's poison for an array's type. Real data is unlikely to hold the one for a wide type."""
    kind, is_narrow = array.dtype.kind, array.itemsize < 4
    if kind == "b":
        return poison % 2
    if kind in "iu":
        return (101 if is_narrow else 9_437_201) + poison
    return (1031 + 2 * poison) / 2**17 if is_narrow else (9_437_201 + 65_538 * poison) / 2**30


def without_poison(array: "Buffer") -> "Buffer":
    """The array itself, or a copy with zeros where it is still uninitialized."""
    import numpy as np

    if not array.size or array.dtype.kind not in "iufc" or not (id(array) in _poisoned or id(array.base) in _poisoned):
        return array
    is_poison = np.isin(array, np.array([_value(array, poison) for poison in range(POISONS)], array.dtype))
    if array.itemsize < 4:
        # A narrow type's poison is an ordinary number, so only a tail of it counts.
        is_poison = np.logical_and.accumulate(is_poison.reshape(-1)[::-1])[::-1].reshape(array.shape)
    return np.where(is_poison, array.dtype.type(0), array) if is_poison.any() else array
