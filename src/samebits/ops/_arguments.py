"""Checks and conversions of what users pass. Every error names the op, the argument and the value."""

import functools
import operator
import reprlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from samebits.arrays.adapter import Adapter, Array
from samebits.arrays.keras_objects import plain
from samebits.arrays.lookup import adapter_of
from samebits.kernels.codes import DTYPES, TYPE_NAMES
from samebits.kernels.cpu.arithmetic import cast

_Op = TypeVar("_Op", bound=Callable[..., Any])


def public(op: _Op) -> _Op:
    """Lets an op take Keras's variables and JAX's refs, and hand back TensorFlow's own tensors."""

    @functools.wraps(op)
    def call(*args: Any, **kwargs: Any) -> Any:
        if "keras" in sys.modules or "jax" in sys.modules:
            args, kwargs = tuple(plain(x) for x in args), {name: plain(x) for name, x in kwargs.items()}
        result = op(*args, **kwargs)
        if isinstance(result, tuple):
            return type(result)(*(_released(x) for x in result))
        return _released(result)

    # AutoGraph takes this to mean that it must not rewrite the function.
    call.autograph_info__ = None  # type: ignore[attr-defined]
    return call  # type: ignore[return-value]


def _released(array: Array) -> Array:
    return array.tensor if type(array).__name__ == "Operand" else array


def differ(a: Sequence[int], b: Sequence[int]) -> bool:
    """Of two shapes. Sizes that only a running graph knows are checked then."""
    return a != b and (len(a) != len(b) or any(x != y for x, y in zip(a, b, strict=True)))


def clash(a: int, b: int) -> bool:
    """Whether an axis of size `a` cannot be broadcast to `b`. A running graph tells that by itself."""
    return "Size" not in (type(a).__name__, type(b).__name__) and a not in (1, b)


class Arguments:
    """Reads the arguments of one call of `op`, as arrays of the first framework found among `values`."""

    def __init__(self, op: str, *values: object) -> None:
        self.op = op
        self.adapter: Adapter = adapter_of(*values)
        self._first: Array | None = None

    def array(self, name: str, value: Any) -> Array:
        """An array of a type in the contract, on the device of the first one read."""
        if isinstance(value, (int, list, tuple)) and self.adapter.is_compiling():
            value = self.adapter.xp.asarray(value)
        owner = self.adapter if self.adapter.owns(value) else adapter_of(value)
        array = value if owner.owns(value) else self._from_python(name, value)
        if (kind := owner.type_name(array)) not in TYPE_NAMES:
            raise TypeError(f"{self.op}: {name} must hold numbers or bools of a supported type, but its type is {kind}")
        if not owner.is_dense(array):
            raise TypeError(f"{self.op}: {name} is sparse, ragged or nested, but must be a dense array")
        array = owner.taken(array, self.op, name)
        if owner is not self.adapter:
            try:
                array = self.adapter.from_numpy(owner.to_numpy(array))
            except ValueError as error:
                raise ValueError(f"{self.op}: {name} cannot be converted: {error}") from None
        if self._first is None:
            self._first = array
            return array
        return self.adapter.beside(array, self._first)

    def like(self, name: str, value: Any, other: Array, other_name: str = "input") -> Array:
        """An array of `other`'s type. Python's numbers and lists are cast to it, if it can hold them."""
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

    def ordered(self, name: str, array: Array) -> None:
        if "complex" in (kind := self.adapter.type_name(array)):
            raise TypeError(f"{self.op}: {name} has type {kind}, and complex numbers have no order")

    def index(self, name: str, value: Any) -> Array:
        """An int32 or int64 array."""
        index = self.array(name, value)
        kind = self.adapter.type_name(index)
        if kind in ("int32", "int64"):
            return index
        is_empty_list = isinstance(value, (list, tuple)) and 0 in index.shape
        if "int" not in kind and not is_empty_list:
            raise TypeError(f"{self.op}: {name} must hold integers, but its type is {kind}")
        wide = self.adapter.astype(index, "int64")
        if kind == "uint64" and self.adapter.is_concrete(wide) and 0 not in wide.shape and wide.min() < 0:
            raise IndexError(
                f"{self.op}: {name} holds {int(self.adapter.to_numpy(wide.min())) + 2**64}, which is out of range"
            )
        return wide

    def integer(self, name: str, value: Any) -> Any:
        # A compiler's symbolic size stays symbolic.
        value = value if type(value) is int else self.adapter.size_from(value)
        if type(value) is int or (type(value).__name__ in ("SymInt", "Size", "_DimExpr")):
            return value
        if not adapter_of(value).is_concrete(value):
            raise TypeError(f"{self.op}: {name} must be an integer that is known while tracing, but it is {value!r}")
        try:
            if "bool" not in str(getattr(value, "dtype", type(value))):
                return operator.index(value)
        except TypeError:
            pass
        raise TypeError(f"{self.op}: {name} must be an integer, but it is {reprlib.repr(value)}")

    def count(self, name: str, value: Any) -> int:
        count: int = self.integer(name, value)
        if type(count) is int and not 0 <= count < 2**59:
            raise ValueError(
                f"{self.op}: {name} is {count}, {'but it cannot be negative' if count < 0 else 'which is too large'}"
            )
        return count

    def axis(self, dim: Any, array: Array) -> int:
        """`dim` counted from the front. A scalar has one axis."""
        dim, rank = self.integer("dim", dim), max(array.ndim, 1)
        if not -rank <= dim < rank:
            raise IndexError(f"{self.op}: dim is {dim}, but input has shape {tuple(array.shape)}")
        return int(dim % rank)

    def _from_python(self, name: str, value: Any) -> Array:
        if isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"{self.op}: {name} is a masked array, whose mask would be ignored; pass {name}.filled()")
        try:
            array = np.asarray(value)
        except ValueError:
            raise ValueError(f"{self.op}: {name} is ragged: {reprlib.repr(value)}") from None
        except (TypeError, RuntimeError) as error:
            raise TypeError(f"{self.op}: {name} cannot be read as an array ({error}): {reprlib.repr(value)}") from None
        if array.dtype.kind in "OSU":
            raise TypeError(f"{self.op}: {name} must be an array of numbers or bools, but it is {reprlib.repr(value)}")
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _can_hold(type_name: str, value: Any) -> bool:
    """Floating types may round a number. Whole types may not change it."""
    if "complex" in type_name or isinstance(value, complex):
        return "complex" in type_name
    if "float" in type_name:
        return True
    bits = 1 if type_name == "bool" else int(type_name.removeprefix("u").removeprefix("int"))
    low = -(1 << bits - 1) if type_name.startswith("int") else 0
    return bool(low <= value < low + (1 << bits) and value == int(value))
