"""Checks and conversions of the kinds of argument that TensorFlow's ops have, and the segment ops do not."""

import math
import numbers
import reprlib
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from samebits.arrays.adapter import Array
from samebits.arrays.lookup import adapter_of
from samebits.arrays.sizes import shapes_clash
from samebits.kernels.reductions import MEMORY
from samebits.ops._arguments import TOO_MANY_ELEMENTS, Arguments

_PYTHON_TYPES = bool, int, float, complex, list, tuple

# The widths before and after each of some axes.
Widths = tuple[tuple[int, int], ...]


def working_type(kind: str) -> str:
    """Return the type in which values of a type are computed: float32 for the 16-bit floats, and else their own."""
    return "float32" if kind in ("float16", "bfloat16") else kind


class TfArguments(Arguments):
    """A reader of the arguments of one call of an op in `samebits.tfops`."""

    def run(self, function: Callable[..., Array], *arrays: Array, **settings: object) -> Array:
        """Return `function(*arrays, adapter=..., **settings)`, which computes the op and checks nothing more.

        JAX compiles the function, and its name then shows in programs and traces.
        """
        return self.adapter.dense.fused(function, *arrays, adapter=self.adapter, **settings)

    def arrays_of_one_type(self, *, floating: bool = False, **values: object) -> list[Array]:
        """Read arrays that must share a type, which with `floating` must be a floating one.

        Python's numbers and lists take the type of the arrays among them, or else the framework's default.
        """
        # The first array decides the type, if there is one.
        names = sorted(values, key=lambda name: type(values[name]) in _PYTHON_TYPES)
        first = self.array(names[0], values[names[0]])
        if type(values[names[0]]) in _PYTHON_TYPES:
            default_float = self.adapter.dense.default_float
            kinds = {self.adapter.type_name(self.array(name, values[name])) for name in names}
            if any("complex" in kind for kind in kinds):
                first = self.adapter.astype(first, "complex64" if default_float == "float32" else "complex128")
            elif floating or any("float" in kind for kind in kinds):
                first = self.adapter.astype(first, default_float)
            elif kinds != {"bool"}:
                first = self.adapter.astype(first, "int64")
        if floating and "float" not in (kind := self.adapter.type_name(first)):
            raise TypeError(f"{self.op}: {names[0]} must have a floating type, but its type is {kind}")
        return [first if name == names[0] else self.array_like(name, x, first, names[0]) for name, x in values.items()]

    def real_array(self, name: str, value: object, kind: str) -> Array:
        """Read an array of any real numbers, and cast it to the floating type `kind`."""
        array = self.array(name, value)
        if "complex" in (found := self.adapter.type_name(array)):
            raise TypeError(f"{self.op}: {name} must hold real numbers, but its type is {found}")
        return self.adapter.astype(array, kind)

    def check_rank(self, name: str, array: Array, axes: str) -> None:
        """Check that an array has as many axes as `axes` names, with commas between them."""
        if array.ndim != axes.count(",") + 1:
            raise ValueError(f"{self.op}: {name} must have the axes [{axes}], but it has shape {tuple(array.shape)}")

    def check_broadcastable(self, **arrays: Array) -> None:
        shapes = [(name, tuple(array.shape)) for name, array in arrays.items()]
        for at, (name, shape) in enumerate(shapes):
            for other, its in shapes[:at]:
                if shapes_clash(shape, its):
                    raise ValueError(f"{self.op}: {other} has shape {its} and {name} {shape}, which do not broadcast")

    def check_result_size(self, name: str, shape: Sequence[int], like: Array) -> None:
        """Refuse a result of this shape and of `like`'s type, if the system would kill the process for its size."""
        count = math.prod([max(size, 1) for size in shape if type(size) is int])
        bits = "".join([char for char in self.adapter.type_name(like) if char.isdigit()]) or "8"
        # An empty array takes no memory, but its strides must not overflow.
        is_too_large = count >= TOO_MANY_ELEMENTS if 0 in shape else count * int(bits) // 8 > MEMORY
        if is_too_large:
            raise ValueError(
                f"{self.op}: {name} calls for an array of shape {tuple(shape)}, too large for this machine"
            )

    def static_integer(self, name: str, value: object) -> int:
        """Read an integer that is known now, and not only when a graph runs."""
        found = self.integer(name, self.as_python(name, value))
        if not isinstance(found, int):
            raise TypeError(f"{self.op}: {name} must be known while tracing, but it is {value!r}")
        return found

    def integers(
        self, name: str, value: object, length: int | None = None, least: int | None = None
    ) -> tuple[int, ...]:
        """Read a list or a vector of static integers: `length` of them, none below `least`."""
        items = self._items(name, value, "integers")
        if length is not None and len(items) != length:
            raise ValueError(f"{self.op}: {name} must hold {length} integers, but it is {reprlib.repr(items)}")
        found = tuple(self.static_integer(f"{name}[{at}]", item) for at, item in enumerate(items))
        for at, item in enumerate(found):
            if least is not None and item < least:
                raise ValueError(f"{self.op}: {name}[{at}] is {item}, but must be at least {least}")
        return found

    def pairs(self, name: str, value: object, length: int, each: str) -> Widths:
        """Read `length` pairs of widths. `each` says, in an error, what a pair is for."""
        rows = self._items(name, value, "pairs")
        if len(rows) != length:
            raise ValueError(f"{self.op}: {name} needs {length} pairs, one for {each}, but it is {reprlib.repr(rows)}")
        found = [self.integers(f"{name}[{at}]", row, 2, 0) for at, row in enumerate(rows)]
        return tuple((before, after) for before, after in found)

    def axes(self, name: str, value: object, array: Array, of: str) -> tuple[int, ...]:
        """Read one axis or several distinct ones, counted from the front. `of` names the array in an error."""
        value = self.as_python(name, value)
        given = (
            self.integers(name, value)
            if isinstance(value, (list, tuple, range))
            else (self.static_integer(name, value),)
        )
        for axis in given:
            if not -array.ndim <= axis < array.ndim:
                raise IndexError(f"{self.op}: {name} names axis {axis}, but {of} has shape {tuple(array.shape)}")
        found = tuple(axis % array.ndim for axis in given)
        if len(set(found)) < len(found):
            raise ValueError(f"{self.op}: {name} is {list(given)}, which names an axis twice")
        return found

    def number(self, name: str, value: object) -> float:
        """Read a real number that is not NaN."""
        value = self.as_python(name, value)
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or value != value:
            raise TypeError(f"{self.op}: {name} must be a number, but it is {reprlib.repr(value)}")
        return float(value)

    def flag(self, name: str, value: object) -> bool:
        """Read a bool, or 0 or 1."""
        value = self.as_python(name, value)
        if not isinstance(value, int) or value not in (0, 1):
            raise TypeError(f"{self.op}: {name} must be True or False, but it is {reprlib.repr(value)}")
        return bool(value)

    def one_of(self, name: str, value: object, words: Collection[str]) -> str:
        """Read one of `words`, in upper or lower case."""
        for word in words:
            if isinstance(value, str) and value.lower() == word.lower():
                return word
        raise ValueError(f"{self.op}: {name} must be one of {', '.join(words)}, but it is {reprlib.repr(value)}")

    def _items(self, name: str, value: object, what: str) -> Sequence[object]:
        value = self.as_python(name, value)
        if not isinstance(value, (list, tuple, range)):
            raise TypeError(f"{self.op}: {name} must be a list of {what}, but it is {reprlib.repr(value)}")
        return value

    def as_python(self, name: str, value: Any) -> object:
        """Return an array's values as Python's lists and numbers. Any other value stays as it is."""
        if isinstance(value, _PYTHON_TYPES) and type(value) is not np.float64:
            return value
        if type(value).__name__ == "TensorShape":
            return value.as_list()
        if not isinstance(value, np.generic) and not adapter_of(value).owns(value):
            return value
        # The value may belong to another framework than the op's arrays.
        own = Arguments(self.op, value)
        if (listed := own.adapter.dense.to_list(own.array(name, value))) is None:
            raise TypeError(f"{self.op}: {name} must be known while tracing, but it is {value!r}")
        return listed
