"""The kinds of argument that TensorFlow's ops have and the segment ops do not."""

import math
import numbers
import reprlib
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from samebits.arrays.adapter import Array
from samebits.arrays.lookup import adapter_of
from samebits.kernels.reductions import MEMORY
from samebits.ops._arguments import Arguments, clash

_PYTHON = bool, int, float, complex, list, tuple


def working_type(kind: str) -> str:
    """16-bit values are computed on in float32."""
    return "float32" if kind in ("float16", "bfloat16") else kind


class Call(Arguments):
    def run(self, function: Callable[..., Any], *arrays: Array, **settings: Any) -> Any:
        """`function(*arrays, adapter=..., **settings)`, which checks nothing more."""
        return self.adapter.dense.fused(function, *arrays, adapter=self.adapter, **settings)

    def alike(self, *, floating: bool = False, **values: Any) -> list[Array]:
        """Arrays of one type. Python's numbers and lists take that of the arrays, or else the framework's usual one."""
        names = sorted(values, key=lambda name: type(values[name]) in _PYTHON)
        first = self.array(names[0], values[names[0]])
        if type(values[names[0]]) in _PYTHON:
            kinds = {self.adapter.type_name(self.array(name, values[name])) for name in names}
            if any("complex" in kind for kind in kinds):
                first = self.adapter.astype(first, "complex64" if self._usual == "float32" else "complex128")
            elif floating or any("float" in kind for kind in kinds):
                first = self.adapter.astype(first, self._usual)
            elif kinds != {"bool"}:
                first = self.adapter.astype(first, "int64")
        if floating and "float" not in (kind := self.adapter.type_name(first)):
            raise TypeError(f"{self.op}: {names[0]} must have a floating type, but its type is {kind}")
        return [first if name == names[0] else self.like(name, x, first, names[0]) for name, x in values.items()]

    @property
    def _usual(self) -> str:
        return self.adapter.dense.default_float

    def real(self, name: str, value: Any, kind: str) -> Array:
        """Any real numbers, cast to a floating type."""
        array = self.array(name, value)
        if "complex" in (found := self.adapter.type_name(array)):
            raise TypeError(f"{self.op}: {name} must hold real numbers, but its type is {found}")
        return self.adapter.astype(array, kind)

    def has_rank(self, name: str, array: Array, axes: str) -> None:
        if array.ndim != axes.count(",") + 1:
            raise ValueError(f"{self.op}: {name} must have the axes [{axes}], but it has shape {tuple(array.shape)}")

    def broadcastable(self, **arrays: Array) -> None:
        shapes = [(name, tuple(array.shape)) for name, array in arrays.items()]
        for at, (name, shape) in enumerate(shapes):
            for other, its in shapes[:at]:
                if any(clash(a, b) and clash(b, a) for a, b in zip(shape[::-1], its[::-1], strict=False)):
                    raise ValueError(f"{self.op}: {other} has shape {its} and {name} {shape}, which do not broadcast")

    def fits(self, name: str, shape: Sequence[int], like: Array) -> None:
        """Refuses a result that could only end with the system killing the process."""
        count = math.prod([max(size, 1) for size in shape if type(size) is int])
        bits = "".join([char for char in self.adapter.type_name(like) if char.isdigit()]) or "8"
        if count >= 2**59 if 0 in shape else count * int(bits) // 8 > MEMORY:
            raise ValueError(
                f"{self.op}: {name} calls for an array of shape {tuple(shape)}, too large for this machine"
            )

    def fixed(self, name: str, value: Any) -> int:
        """An integer that is known now."""
        found = self.integer(name, self.contents(name, value))
        if not isinstance(found, int):
            raise TypeError(f"{self.op}: {name} must be known while tracing, but it is {value!r}")
        return found

    def integers(self, name: str, value: Any, length: int | None = None, least: int | None = None) -> tuple[int, ...]:
        """From a list or a vector."""
        items = self._items(name, value, "integers")
        if length is not None and len(items) != length:
            raise ValueError(f"{self.op}: {name} must hold {length} integers, but it is {reprlib.repr(items)}")
        found = tuple(self.fixed(f"{name}[{at}]", item) for at, item in enumerate(items))
        for at, item in enumerate(found):
            if least is not None and item < least:
                raise ValueError(f"{self.op}: {name}[{at}] is {item}, but must be at least {least}")
        return found

    def pairs(self, name: str, value: Any, length: int, each: str) -> tuple[tuple[int, int], ...]:
        """Widths before and after."""
        rows = self._items(name, value, "pairs")
        if len(rows) != length:
            raise ValueError(f"{self.op}: {name} needs {length} pairs, one for {each}, but it is {reprlib.repr(rows)}")
        found = [self.integers(f"{name}[{at}]", row, 2, 0) for at, row in enumerate(rows)]
        return tuple((before, after) for before, after in found)

    def axes(self, name: str, value: Any, array: Array, of: str) -> tuple[int, ...]:
        """Distinct, and counted from the front. One may stand alone."""
        value = self.contents(name, value)
        given = self.integers(name, value) if isinstance(value, (list, tuple, range)) else (self.fixed(name, value),)
        for axis in given:
            if not -array.ndim <= axis < array.ndim:
                raise IndexError(f"{self.op}: {name} names axis {axis}, but {of} has shape {tuple(array.shape)}")
        found = tuple(axis % array.ndim for axis in given)
        if len(set(found)) < len(found):
            raise ValueError(f"{self.op}: {name} is {list(given)}, which names an axis twice")
        return found

    def number(self, name: str, value: Any) -> float:
        value = self.contents(name, value)
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or value != value:
            raise TypeError(f"{self.op}: {name} must be a number, but it is {reprlib.repr(value)}")
        return float(value)

    def flag(self, name: str, value: Any) -> bool:
        value = self.contents(name, value)
        if not isinstance(value, int) or value not in (0, 1):
            raise TypeError(f"{self.op}: {name} must be True or False, but it is {reprlib.repr(value)}")
        return bool(value)

    def word(self, name: str, value: Any, words: Collection[str]) -> str:
        """One of `words`, in either case."""
        for word in words:
            if isinstance(value, str) and value.lower() == word.lower():
                return word
        raise ValueError(f"{self.op}: {name} must be one of {', '.join(words)}, but it is {reprlib.repr(value)}")

    def _items(self, name: str, value: Any, what: str) -> Sequence[Any]:
        value = self.contents(name, value)
        if not isinstance(value, (list, tuple, range)):
            raise TypeError(f"{self.op}: {name} must be a list of {what}, but it is {reprlib.repr(value)}")
        return value

    def contents(self, name: str, value: Any) -> Any:
        """Python's lists and numbers in place of an array."""
        if isinstance(value, _PYTHON) and type(value) is not np.float64:
            return value
        if type(value).__name__ == "TensorShape":
            return value.as_list()
        if not isinstance(value, np.generic) and not adapter_of(value).owns(value):
            return value
        own = Arguments(self.op, value)
        if (listed := own.adapter.dense.listed(own.array(name, value))) is None:
            raise TypeError(f"{self.op}: {name} must be known while tracing, but it is {value!r}")
        return listed
