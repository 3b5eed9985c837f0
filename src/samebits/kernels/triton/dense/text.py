"""Writes a kernel's text: its parameters, and where each operand's elements lie.

Axes come in named groups, such as the rows and the columns of a tile. A kernel sets one index for each group, and
`Text.walk` takes that apart into the group's axes.
"""

import linecache
import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
import triton.language as tl
from xxhash import xxh3_64_hexdigest

from samebits.kernels.triton.dense import elements
from samebits.kernels.triton.dense.operands import Axis, View, needs_wide_indices
from samebits.kernels.triton.launch import Kernel

_DOUBLE, _BITS = struct.Struct("d"), struct.Struct("q")


class Pattern(NamedTuple):
    """All that a kernel's text depends on, of its operands."""

    real: torch.dtype
    # None stands for a number.
    types: tuple[torch.dtype | None, ...]
    # For each group, its name, and for each of its axes which operands move along it.
    groups: tuple[tuple[str, tuple[tuple[bool, ...], ...]], ...]
    is_wide: bool


def describe(real: torch.dtype, views: Sequence[View], groups: Mapping[str, list[Axis]]) -> tuple[Pattern, list[Any]]:
    """A call's pattern, and the values of the parameters that `Text` gives that pattern."""
    values: list[Any] = []
    for base, offset, _, _ in views:
        values += (base, offset) if isinstance(base, torch.Tensor) else _BITS.unpack(_DOUBLE.pack(base))
    counts = []
    for axes in groups.values():
        counts.append(count_of(axes))
        values.append(counts[-1])
        for at, axis in enumerate(axes):
            values += [axis.size] * (at > 0) + [stride for stride in axis.strides if stride]
    moves = tuple((name, tuple(tuple(map(bool, axis.strides)) for axis in axes)) for name, axes in groups.items())
    return Pattern(real, tuple(view.dtype for view in views), moves, needs_wide_indices(views, counts)), values


def count_of(axes: Sequence[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def name_of(dtype: torch.dtype | None) -> str:
    return str(dtype).removeprefix("torch.")


class Text:
    def __init__(self, pattern: Pattern) -> None:
        self._pattern, self._groups = pattern, dict(pattern.groups)
        self.real, self.index = f"tl.{name_of(pattern.real)}", "tl.int64" if pattern.is_wide else "tl.int32"
        self.indent = 1
        # The groups whose index never passes their end.
        self.always_inside: set[str] = set()
        self._lines: list[str] = []
        self.parameters: list[str] = []
        for at, dtype in enumerate(pattern.types):
            self.parameters += [f"base{at}", f"offset{at}"] if dtype else [f"number{at}: tl.int64"]
        for name, axes in pattern.groups:
            self.parameters.append(f"{name}_count")
            for axis, moves in enumerate(axes):
                self.parameters += [f"{name}_size{axis}"] * (axis > 0)
                self.parameters += [f"{name}_stride{axis}_{at}" for at, is_moved in enumerate(moves) if is_moved]

    def add(self, *lines: str) -> None:
        self._lines += ["    " * self.indent + line for line in lines]

    def span(self, start: str, length: int, shape: str) -> str:
        """An index that counts from `start`, along the axis of the tile that `shape` selects."""
        return f"({start} + tl.arange(0, {length}).to({self.index})){shape}"

    def walk(self, group: str, index: str, label: str | None = None) -> None:
        """Set a group's index, and each operand's place along it. A `label` names a second walk of the same group."""
        label, axes = label or group, self._groups[group]
        self.add(f"{label} = {index}", f"{label}_is_inside = {label} < {group}_count")
        rest = label
        for axis in range(len(axes) - 1, 0, -1):
            self.add(
                f"{label}{axis} = {rest} % {group}_size{axis}", f"{label}_rest{axis} = {rest} // {group}_size{axis}"
            )
            rest = f"{label}_rest{axis}"
        for at in range(len(self._pattern.types)):
            terms = [
                f"{f'{label}{axis}' if axis else rest} * {group}_stride{axis}_{at}"
                for axis, moves in enumerate(axes)
                if moves[at]
            ]
            if self._pattern.types[at]:
                self.add(f"{label}_place{at} = {' + '.join(terms) or f'{label} * 0'}")

    def moves(self, operand: int, group: str) -> bool:
        return any(moves[operand] for moves in self._groups[group])

    def _address(self, operand: int, labels: Sequence[str]) -> tuple[str, str]:
        dtype = name_of(self._pattern.types[operand])
        places = "".join(f" + {label}_place{operand}" for label in labels)
        mask = " & ".join(f"{label}_is_inside" for label in labels if label not in self.always_inside)
        return f"pointer_to(base{operand}, '{dtype}') + offset{operand}{places}", mask

    def load(self, operand: int, labels: Sequence[str], also: str = "") -> str:
        """An operand's elements in the working type, and zeros outside it."""
        if (dtype := self._pattern.types[operand]) is None:
            return f"number_of(number{operand}, {self.real})"
        address, mask = self._address(operand, labels)
        options = f", mask={mask}{also}, other=0" if mask else ""
        return f"widened(tl.load({address}{options}), '{name_of(dtype)}', {self.real})"

    def store(self, operand: int, labels: Sequence[str], value: str) -> None:
        address, mask = self._address(operand, labels)
        self.add(f"tl.store({address}, narrowed({value}, '{name_of(self._pattern.types[operand])}'), mask={mask})")

    def kernel(self, name: str, **names: object) -> Kernel:
        """The kernel that has been written. `names` are the functions that it calls."""
        source = "\n".join([f"def {name}({', '.join(self.parameters)}):", *self._lines, ""])
        # Triton reads a function's source, and `inspect` finds it here.
        file = f"<samebits kernel {xxh3_64_hexdigest(source.encode())}>"
        linecache.cache[file] = len(source), None, source.splitlines(True), file
        helpers = {key: getattr(elements, key) for key in ("pointer_to", "widened", "number_of", "narrowed")}
        scope: dict[str, Any] = {"__name__": __name__, "tl": tl, **helpers, **names}
        exec(compile(source, file, "exec"), scope)
        return Kernel(scope[name])
