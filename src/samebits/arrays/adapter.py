"""The Protocol through which an op works on any framework's arrays."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from samebits.kernels.codes import Buffer
from samebits.kernels.reductions import Reduce

if TYPE_CHECKING:
    from samebits.arrays.dense import Dense

# A `numpy.ndarray`, `torch.Tensor`, `jax.Array` or TensorFlow tensor. This layer cannot import those types, and each
# adapter narrows the alias to its own.
Array: TypeAlias = Any


class Adapter(Protocol):
    """What an op may ask of a framework's arrays. An adapter subclasses it to inherit the defaults."""

    # The framework's module, or an object like it, for the functions that all spell alike, such as `where`.
    xp: Any
    dense: "Dense"
    # Whether `index_step` may give -1 for an index out of range, as it must where nothing can be raised.
    masks_bad_indices: bool = False

    @abstractmethod
    def owns(self, value: object) -> bool:
        """Whether the value is one of this framework's arrays."""

    @abstractmethod
    def type_name(self, array: Array) -> str:
        """Return NumPy's name for the element type, or the framework's own if NumPy has none."""

    def is_dense(self, array: Array) -> bool:
        """Whether the array is neither sparse, ragged nor nested."""
        return True

    def is_concrete(self, array: Array) -> bool:
        """Whether the array has values now, and is not part of a program that is being built."""
        return True

    def as_operand(self, array: Array, op: str, argument: str) -> Array:
        """Return a user's array in the form that the ops work on. `op` and `argument` name it in errors."""
        return array

    def size_from(self, value: object) -> object:
        """Return the size that a tensor holds, which may be known only when a graph runs. Other values stay."""
        return value

    @abstractmethod
    def to_numpy(self, array: Array) -> Buffer: ...

    @abstractmethod
    def from_numpy(self, array: Buffer) -> Array: ...

    def fingerprint_parts(self, array: Array, name: str) -> tuple[str, Buffer] | dict[str, object]:
        """Return what a fingerprint covers: the type's name and the elements, or a composite array's named parts."""
        return self.type_name(array), self.to_numpy(array)

    @abstractmethod
    def astype(self, array: Array, type_name: str) -> Array: ...

    @abstractmethod
    def arange(self, count: int, like: Array) -> Array:
        """Return the int64 numbers from 0 up to `count`, on the device of `like`."""

    @abstractmethod
    def scalar(self, value: complex, type_name: str, like: Array) -> Array:
        """Return a number as an array with no axes, on the device of `like`."""

    @abstractmethod
    def moveaxis(self, array: Array, source: int | tuple[int, ...], destination: int | tuple[int, ...]) -> Array: ...

    def to_device_of(self, array: Array, like: Array) -> Array:
        """Return `array` on the device of `like`."""
        return array

    def contiguous(self, array: Array) -> Array:
        return array

    def is_constant_along(self, array: Array, axis: int) -> bool:
        """Whether the array is known, without reading it, to be broadcast along an axis."""
        return False

    def size_for(self, ids: Array, least: int, most: int | None, op: str, argument: str) -> int:
        """Return one more than the largest of `ids`, which are not negative, but from `least` to `most`."""
        size = least if 0 in ids.shape else max(self.size_after(ids.max()), least)
        return size if most is None else min(size, most)

    def size_after(self, largest: Array) -> int:
        """Return the size of an axis whose last index is the scalar `largest`."""
        return int(largest) + 1

    def is_compiling(self) -> bool:
        """Whether a compiler is reading this call, in which case NumPy cannot be used."""
        return False

    def needs_gradient(self, array: Array) -> bool:
        """Whether a derivative with respect to the array may be asked for."""
        return False

    @abstractmethod
    def reduce_rows(self, base: Array | None, ids: Array, src: Array, segments: int, how: Reduce) -> Array:
        """Return a new matrix: row r of `src` reduced into row `ids.flat[r]` of `base`, or of empty segments."""

    @abstractmethod
    def take_rows(self, rows: Array, ids: Array, some_negative: bool = False) -> Array:
        """Return row `ids[r]` for each r, or zeros where that is negative. The gradient is an exact sum."""

    @abstractmethod
    def product_of_others(self, ids: Array, src: Array, segments: int) -> Array:
        """Return, for each row, the product of the other rows with its id. Only gradients need it."""

    @abstractmethod
    def index_step(self, step: str, x: Array, numbers: Sequence[int], op: str, argument: str = "") -> Array:
        """Check or find indices, as `index_step` in kernels/cpu/primitives.py describes. It has no gradient."""
