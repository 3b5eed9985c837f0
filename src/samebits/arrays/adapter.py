"""What an op may ask of a framework."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from samebits.arrays.dense import Dense
from samebits.kernels.codes import Buffer
from samebits.kernels.reductions import Reduce

Array = Any


class Adapter(ABC):
    # The framework's module, for the functions that all spell alike, such as `broadcast_to` and `where`.
    xp: Any
    dense: Dense
    # Whether `index_step` may give -1 for an index out of range, as it must where nothing can be raised.
    drops_strays = False

    @abstractmethod
    def owns(self, value: object) -> bool: ...

    @abstractmethod
    def type_name(self, array: Array) -> str:
        """NumPy's name for the element type, if it has one."""

    def is_dense(self, array: Array) -> bool:
        return True

    def is_concrete(self, array: Array) -> bool:
        """Whether the array has values now, and is not part of a program that is being built."""
        return True

    def taken(self, array: Array, op: str, argument: str) -> Array:
        """The form in which the ops work on one of the framework's arrays."""
        return array

    def size_from(self, value: Any) -> Any:
        """A size that may be known only when a graph runs, if `value` is a tensor that holds one."""
        return value

    @abstractmethod
    def to_numpy(self, array: Array) -> Buffer: ...

    @abstractmethod
    def from_numpy(self, array: Buffer) -> Array: ...

    def contents(self, array: Array, name: str) -> tuple[str, Buffer] | dict[str, object]:
        """For a fingerprint: the type's name and the elements, or the named parts of an array that is not dense."""
        return self.type_name(array), self.to_numpy(array)

    @abstractmethod
    def astype(self, array: Array, type_name: str) -> Array: ...

    @abstractmethod
    def arange(self, count: int, like: Array) -> Array:
        """int64, on the device of `like`."""

    @abstractmethod
    def scalar(self, value: complex, type_name: str, like: Array) -> Array: ...

    @abstractmethod
    def moveaxis(self, array: Array, source: Any, destination: Any) -> Array: ...

    def beside(self, array: Array, like: Array) -> Array:
        """`array` on the device of `like`."""
        return array

    def contiguous(self, array: Array) -> Array:
        return array

    def is_constant_along(self, array: Array, axis: int) -> bool:
        """Whether the array is known, without reading it, to be broadcast along an axis."""
        return False

    def size_for(self, ids: Array, least: int, most: int | None, op: str, argument: str) -> int:
        """One more than the largest of `ids`, which are not negative, but from `least` to `most`."""
        size = least if 0 in ids.shape else max(self.size_after(ids.max()), least)
        return size if most is None else min(size, most)

    def size_after(self, largest: Array) -> int:
        return int(largest) + 1

    def is_compiling(self) -> bool:
        """Whether a compiler is reading this call, in which case NumPy cannot be used."""
        return False

    def needs_gradient(self, array: Array) -> bool:
        return False

    @abstractmethod
    def reduce_rows(self, base: Array | None, ids: Array, src: Array, segments: int, how: Reduce) -> Array:
        """A new matrix: row r of `src` reduced into row `ids.flat[r]` of `base`, or of empty segments."""

    @abstractmethod
    def take_rows(self, rows: Array, ids: Array, some_negative: bool = False) -> Array:
        """Row `ids[r]` for each r, or zeros where that is negative. The gradient is an exact sum."""

    def product_of_others(self, ids: Array, src: Array, segments: int) -> Array:
        """For each row, the product of the other rows with its id. Only gradients need it."""
        raise NotImplementedError

    @abstractmethod
    def index_step(self, step: str, x: Array, numbers: Sequence[int], op: str, argument: str = "") -> Array:
        """See `primitives.index_step`. It has no gradient."""
