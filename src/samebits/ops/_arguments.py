"""Checks and conversions of what users pass. Every error names the op, the argument and the value."""

import operator
import reprlib
from typing import Any

import numpy as np

from samebits.arrays.adapter import Adapter, Array
from samebits.arrays.lookup import adapter_of
from samebits.arrays.sizes import is_symbolic_size
from samebits.kernels.codes import DTYPES, TYPE_NAMES, Buffer
from samebits.kernels.cpu.arithmetic import cast

# No array can have this many elements: at 16 bytes each, its size would overflow an int64.
TOO_MANY_ELEMENTS = 2**59


class Arguments:
    """A reader of the arguments of one call of `op`, which gives arrays of the first framework among `values`."""

    def __init__(self, op: str, *values: object) -> None:
        self.op = op
        self.adapter: Adapter = adapter_of(*values)
        self._first: Array | None = None

    def array(self, name: str, value: object) -> Array:
        """Read a dense array of a supported type, and put it on the device of the first array that was read."""
        if isinstance(value, (int, list, tuple)) and self.adapter.is_compiling():
            value = self.adapter.xp.asarray(value)
        owner = self.adapter if self.adapter.owns(value) else adapter_of(value)
        array = value if owner.owns(value) else self._from_python(name, value)
        if (kind := owner.type_name(array)) not in TYPE_NAMES:
            raise TypeError(f"{self.op}: {name} must hold numbers or bools of a supported type, but its type is {kind}")
        if not owner.is_dense(array):
            raise TypeError(f"{self.op}: {name} is sparse, ragged or nested, but must be a dense array")
        array = owner.as_operand(array, self.op, name)
        if owner is not self.adapter:
            try:
                array = self.adapter.from_numpy(owner.to_numpy(array))
            except ValueError as error:
                raise ValueError(f"{self.op}: {name} cannot be converted: {error}") from None
        if self._first is None:
            self._first = array
            return array
        return self.adapter.to_device_of(array, self._first)

    def array_like(self, name: str, value: Any, other: Array, other_name: str = "input") -> Array:
        """Read an array of `other`'s type. Python's numbers and lists are cast to that type, if it can hold them."""
        wanted = self.adapter.type_name(other)
        if type(value) in (bool, int, float, complex):
            if _can_hold(wanted, value):
                return self.adapter.scalar(value, wanted, other)
            raise TypeError(f"{self.op}: {name} is {value}, which {other_name}'s type, {wanted}, cannot hold")
        array = self.array(name, value)
        kind = self.adapter.type_name(array)
        if kind == wanted:
            return array
        if type(value) in (list, tuple) and self.adapter.is_compiling():
            return self.adapter.astype(array, wanted)
        if type(value) in (list, tuple) and all(_can_hold(wanted, x) for x in np.array(value, object).flat):
            return self.array(name, cast(value, DTYPES[wanted]))
        raise TypeError(f"{self.op}: {name} has type {kind}, but {other_name} has type {wanted}")

    def check_ordered(self, name: str, array: Array) -> None:
        """Refuse an array whose elements cannot be compared."""
        if "complex" in (kind := self.adapter.type_name(array)):
            raise TypeError(f"{self.op}: {name} has type {kind}, and complex numbers have no order")

    def index(self, name: str, value: object) -> Array:
        """Read an array of integers, as int32 or int64."""
        index = self.array(name, value)
        kind = self.adapter.type_name(index)
        if kind in ("int32", "int64"):
            return index
        is_empty_list = isinstance(value, (list, tuple)) and 0 in index.shape
        if "int" not in kind and not is_empty_list:
            raise TypeError(f"{self.op}: {name} must hold integers, but its type is {kind}")
        wide = self.adapter.astype(index, "int64")
        if kind == "uint64" and self.adapter.is_concrete(wide) and 0 not in wide.shape and wide.min() < 0:
            wrapped = int(self.adapter.to_numpy(wide.min()))
            raise IndexError(f"{self.op}: {name} holds {wrapped + 2**64}, which is out of range")
        return wide

    def integer(self, name: str, value: Any) -> int:
        """Read an integer. A compiler's symbolic size, which acts as one, stays symbolic."""
        if type(value) is int:
            return value
        value = self.adapter.size_from(value)
        if type(value) is int or is_symbolic_size(value):
            size: int = value
            return size
        if not adapter_of(value).is_concrete(value):
            raise TypeError(f"{self.op}: {name} must be an integer that is known while tracing, but it is {value!r}")
        try:
            if "bool" not in str(getattr(value, "dtype", type(value))):
                return operator.index(value)
        except TypeError:
            pass
        raise TypeError(f"{self.op}: {name} must be an integer, but it is {reprlib.repr(value)}")

    def count(self, name: str, value: object) -> int:
        """Read an integer that can be the size of an axis."""
        count = self.integer(name, value)
        if type(count) is int and not 0 <= count < TOO_MANY_ELEMENTS:
            fault = "but it cannot be negative" if count < 0 else "which is too large"
            raise ValueError(f"{self.op}: {name} is {count}, {fault}")
        return count

    def axis(self, dim: object, array: Array) -> int:
        """Read `dim` as an axis of the array, counted from the front. A scalar has one axis."""
        dim, rank = self.integer("dim", dim), max(array.ndim, 1)
        if not -rank <= dim < rank:
            raise IndexError(f"{self.op}: dim is {dim}, but input has shape {tuple(array.shape)}")
        return int(dim % rank)

    def _from_python(self, name: str, value: object) -> Buffer:
        """Convert a value that no adapter owns to a NumPy array in this machine's byte order."""
        if isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"{self.op}: {name} is a masked array, whose mask would be ignored; pass {name}.filled()")
        try:
            array = np.asarray(value)
        except ValueError:
            raise ValueError(f"{self.op}: {name} is ragged: {reprlib.repr(value)}") from None
        except (TypeError, RuntimeError) as error:
            raise TypeError(f"{self.op}: {name} cannot be read as an array ({error}): {reprlib.repr(value)}") from None
        # Before 1.24, NumPy only warns of ragged lists.
        if array.dtype.kind == "O" and any(isinstance(item, (list, tuple)) for item in array.flat):
            raise ValueError(f"{self.op}: {name} is ragged: {reprlib.repr(value)}")
        if array.dtype.kind in "OSU":
            raise TypeError(f"{self.op}: {name} must be an array of numbers or bools, but it is {reprlib.repr(value)}")
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _can_hold(type_name: str, value: int | float | complex) -> bool:
    """Whether a type can hold a number. A floating type may round it, but an integer type may not change it."""
    if "complex" in type_name:
        return True
    if isinstance(value, complex):
        return False
    if "float" in type_name:
        return True
    bits = 1 if type_name == "bool" else int(type_name.removeprefix("u").removeprefix("int"))
    low = -(1 << bits - 1) if type_name.startswith("int") else 0
    return bool(low <= value < low + (1 << bits) and value == int(value))
