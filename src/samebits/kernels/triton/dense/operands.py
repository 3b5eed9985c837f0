"""The operands of a call, and its axes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

# Up to here, an index and a tile past it fit 32 bits.
_MOST_NARROW = 2**30


class View(NamedTuple):
    """Elements of a tensor's memory, counted from its first. Or a number, which has no axes."""

    base: Tensor | float
    offset: int = 0
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()

    @staticmethod
    def of(x: Tensor) -> "View":
        return View(x, 0, tuple(x.shape), x.stride())

    @property
    def dtype(self) -> torch.dtype | None:
        return self.base.dtype if isinstance(self.base, Tensor) else None

    def strides_in(self, rank: int) -> tuple[int, ...]:
        """The strides once it is broadcast to so many axes."""
        own = (stride if size > 1 else 0 for size, stride in zip(self.shape, self.strides, strict=True))
        return *(0,) * (rank - len(self.shape)), *own

    def span(self) -> tuple[int, int]:
        """The first and the last element in memory."""
        reach = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return self.offset + sum(min(x, 0) for x in reach), self.offset + sum(max(x, 0) for x in reach)


class Axis(NamedTuple):
    size: int
    # One for each operand.
    strides: tuple[int, ...]


def axes_of(shape: Sequence[int], views: Sequence[View]) -> list[Axis]:
    return list(map(Axis, shape, zip(*(view.strides_in(len(shape)) for view in views), strict=True)))


def merged(axes: Iterable[Axis]) -> list[Axis]:
    """The fewest axes that go through the same elements in the same order."""
    found: list[Axis] = []
    for axis in axes:
        if axis.size == 1:
            continue
        if found and found[-1].strides == tuple(stride * axis.size for stride in axis.strides):
            axis = Axis(found.pop().size * axis.size, axis.strides)
        found.append(axis)
    return found


def in_memory_order(axes: Iterable[Axis], operand: int) -> list[Axis]:
    """Merged, from the outermost in one operand's memory. Only for axes whose order is of no account."""
    return merged(sorted(axes, key=lambda axis: -abs(axis.strides[operand])))


def needs_wide_indices(views: Iterable[View], counts: Iterable[int]) -> bool:
    return max([*counts, *(view.span()[1] for view in views)]) > _MOST_NARROW
