"""The primitives of `kernels/_dense.pyi` on one device, with the same rules for their arguments.

An input on the CPU is copied to the device, as a table of weights is. One with no axes goes as a number.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends.memory import check_has_memory
from samebits.frameworks.torch.overrides.portable.values import FLOATS, INTEGERS, REAL, is_ordinary
from samebits.kernels._native import dense
from samebits.kernels.portable.formulas import DOUBLE_FORMULAS
from samebits.kernels.triton.dense import draws, products
from samebits.kernels.triton.dense.maps import map_formula
from samebits.kernels.triton.dense.operands import View
from samebits.kernels.triton.dense.reductions import reduce_formula
from samebits.kernels.triton.launch import new_tensor

_TYPES = FLOATS | INTEGERS


def _view_of(value: Any) -> View | None:
    """None for what no kernel reads."""
    if isinstance(value, int | float):
        return View(float(value))
    x = value[0] if type(value) is tuple else value
    if not isinstance(x, Tensor) or not is_ordinary(x) or x.dtype not in _TYPES:
        return None
    check_has_memory(x)
    if x is value:
        return View.of(x)
    view = View(x, value[1], tuple(value[2]), tuple(value[3]))
    if math.prod(view.shape) and not (x.numel() and view.span()[0] >= 0 and view.span()[1] <= View.of(x).span()[1]):
        raise ValueError("a window reaches outside its tensor")
    return view


def _views_of(values: Sequence[Any]) -> list[View] | None:
    views = [view for view in map(_view_of, values) if view is not None]
    return views if len(views) == len(values) else None


def _must_read(values: Sequence[Any]) -> list[View]:
    if (views := _views_of(values)) is None:
        raise ValueError("a portable kernel takes strided tensors of real types")
    return views


def _broadcast(views: Iterable[View]) -> tuple[int, ...] | None:
    shape = []
    for sizes in zip_longest(*(view.shape[::-1] for view in views), fillvalue=1):
        if len(others := set(sizes) - {1}) > 1:
            return None
        shape.append(others.pop() if others else 1)
    return tuple(shape[::-1])


def _real_type(views: Iterable[View]) -> torch.dtype:
    return torch.float64 if any(view.dtype is torch.float64 for view in views) else torch.float32


def _is_expanded(view: View) -> bool:
    return 0 not in view.shape and any(size > 1 and not step for size, step in zip(*view[2:], strict=True))


def _order_of(views: Sequence[View], shape: Sequence[int]) -> list[int]:
    """A result's axes from the outermost, by PyTorch's rule: the first input that tells two axes apart decides."""
    strides = [view.strides_in(len(shape)) for view in views if view.shape]
    order = list(reversed(range(len(shape))))
    for moving in range(1, len(order)):
        for other in reversed(range(moving)):
            pairs = ((own[order[other]], own[order[moving]]) for own in strides)
            inner, outer = next(((a, b) for a, b in pairs if a and b and a != b), (0, 0))
            if inner < outer:
                break
            if inner:
                order[other], order[moving], moving = order[moving], order[other], other
    return order[::-1]


def _may_write(out: View, x: View) -> bool:
    """Whether `out` can be written element by element while `x` is read."""
    if not (isinstance(out.base, Tensor) and isinstance(x.base, Tensor)) or out.base.device != x.base.device:
        return True
    low, high = (internals.address_of(out.base) + at * out.base.itemsize for at in out.span())
    first, last = (internals.address_of(x.base) + at * x.base.itemsize for at in x.span())
    if 0 in out.shape or last < low or high < first:
        return True
    return low == first and out.dtype is x.dtype and out.strides_in(len(out.shape)) == x.strides_in(len(out.shape))


class Primitives:
    def __init__(self, device: torch.device) -> None:
        self.device = device

    def _here(self, views: Iterable[View]) -> list[View]:
        return [self._moved(x) if isinstance(x.base, Tensor) and x.base.device != self.device else x for x in views]

    def _moved(self, view: View) -> View:
        x = view.base
        assert isinstance(x, Tensor)
        if not x.is_cpu:
            raise RuntimeError(f"Expected all tensors to be on the same device, but found {self.device} and {x.device}")
        # A double does not hold every int64.
        if not view.shape and x.numel() == 1 and x.dtype is not torch.int64:
            return View(float(x.item()))
        memory = x.as_strided((View.of(x).span()[1] + 1 if x.numel() else 0,), (1,))
        return view._replace(base=memory.to(self.device))

    def _destination(
        self, wanted: Any, before: Sequence[View], shape: Sequence[int], order: Sequence[int] | None
    ) -> tuple[Any, View]:
        if (view := _view_of(wanted)) is None:
            wanted = self.empty(shape, _real_type(before) if wanted is REAL else wanted, order)
            view = View.of(wanted)
        is_here = isinstance(view.base, Tensor) and view.base.device == self.device
        if not is_here or _is_expanded(view) or (view.dtype not in FLOATS and view.dtype is not torch.bool):
            raise ValueError("a destination cannot be written")
        return wanted, view

    def _destinations(
        self, formula: str, outs: Any, inputs: list[View], shape: Sequence[int], order: Sequence[int] | None
    ) -> tuple[Any, list[View]]:
        is_alone, made, views = len(DOUBLE_FORMULAS[formula].outputs) == 1, [], list[View]()
        for wanted in [outs] if is_alone else outs:
            result, view = self._destination(wanted, [*inputs, *views], shape, order)
            made.append(result)
            views.append(view)
        return made[0] if is_alone else made, views

    def empty(self, shape: Sequence[int], dtype: torch.dtype = torch.float32, order: Any = None, /) -> Tensor:
        return new_tensor(self.device, shape, dtype, order)

    def apply(self, formula: str, out: Any, /, *inputs: Any, takes_integers: bool = False) -> Any:
        if (views := _views_of(inputs)) is None or (shape := _broadcast(views)) is None:
            return None
        # Numbers, and beside a tensor with axes the tensors with none, do not bear on the result's type.
        types = {x.dtype for x in views if x.dtype and (x.shape or not shape)} - (INTEGERS if takes_integers else set())
        if len(types) != 1 or (dtype := types.pop()) not in FLOATS:
            return None
        out = self.empty(shape, dtype, _order_of(views, shape)) if out is None else out
        if (target := _view_of(out)) is None or (target.dtype, target.shape, out.device) != (dtype, shape, self.device):
            return None
        if _is_expanded(target) or not all(_may_write(target, x) for x in views):
            return None
        map_formula(formula, _real_type([target]), [target], self._here(views))
        return out

    def apply_mixed(self, formula: str, out: Any, /, *inputs: Any) -> Any:
        return self.apply(formula, out, *inputs, takes_integers=True)

    def map(self, formula: str, outs: Any, /, *inputs: Any) -> Any:
        # An optimizer keeps its count of steps on the CPU.
        if isinstance(outs, Tensor) and outs.is_cpu and outs.device != self.device:
            return dense.map(formula, outs, *inputs)
        if (shape := _broadcast(views := _must_read(inputs))) is None:
            raise ValueError("a formula's inputs do not broadcast")
        made, targets = self._destinations(formula, outs, views, shape, _order_of(views, shape))
        if any(x.shape != _broadcast([*views, *targets]) for x in targets):
            raise ValueError("a destination has the wrong shape")
        map_formula(formula, _real_type([*views, *targets]), targets, self._here(views))
        return made

    def _reduce(self, is_sum: bool, formula: str, outs: Any, axes: Any, keeps_axes: bool, inputs: Sequence[Any]) -> Any:
        if outs is None and ((first := _view_of(inputs[0])) is None or (outs := first.dtype) not in FLOATS):
            return None
        if (shape := _broadcast(views := _must_read(inputs))) is None:
            raise ValueError("a formula's inputs do not broadcast")
        rank = max(len(shape), 1)
        given = list(range(rank) if axes is None else axes)
        if len(reduced := {axis % rank for axis in given if -rank <= axis < rank}) < len(given):
            return None
        whole = tuple(1 if axis in reduced else size for axis, size in enumerate(shape))
        kept = [axis for axis in range(len(shape)) if keeps_axes or axis not in reduced]
        made, targets = self._destinations(formula, outs, views, own := tuple(whole[axis] for axis in kept), None)
        if any(x.shape != own for x in targets):
            raise ValueError("a destination has the wrong shape")
        for at, x in enumerate(targets):
            strides = dict(zip(kept, x.strides, strict=True))
            targets[at] = x._replace(shape=whole, strides=tuple(strides.get(axis, 0) for axis in range(len(shape))))
        reduce_formula(formula, _real_type([*views, *targets]), is_sum, shape, targets, self._here(views))
        return made

    def sum(self, formula: str, outs: Any, axes: Iterable[int] | None, keeps_axes: bool, /, *inputs: Any) -> Any:
        return self._reduce(True, formula, outs, axes, keeps_axes, inputs)

    def maximum(self, formula: str, outs: Any, axes: Iterable[int] | None, keeps_axes: bool, /, *inputs: Any) -> Any:
        return self._reduce(False, formula, outs, axes, keeps_axes, inputs)

    def matmul(self, rank: int, a: Any, b: Any, addend: Any = None, /) -> Any:
        views = _views_of([a, b] if addend is None else [a, b, addend])
        if views is None or len({x.dtype for x in views}) > 1 or views[0].dtype not in FLOATS:
            return None
        if len(views[1].shape) != rank or _shape_of_product(views, (rank - 2, 1, 1)) is None:
            return None
        return self.contract(views[0].dtype, a, b, rank - 2, 1, 1, addend)

    def contract(
        self, out: Any, a: Any, b: Any, batch: int, m: int, k: int, addend: Any = None, continues: bool = False
    ) -> Any:
        views = _must_read([a, b] if addend is None else [a, b, addend])
        if (shape := _shape_of_product(views, (batch, m, k))) is None:
            raise ValueError("the shapes of a product do not agree")
        out, target = self._destination(out, views, shape, None)
        if target.shape != shape:
            raise ValueError("a destination has the wrong shape")
        real, (left, right, *rest) = _real_type([*views, target]), self._here(views)
        products.contract(real, target, left, right, (batch, m, k), rest[0] if rest else None, continues)
        return out

    def scan(self, dtype: Any, x: Tensor, axis: int, /) -> Any:
        """It has no kernel on a device."""
        return dense.scan(dtype, x.cpu(), axis).to(self.device)

    def uniform(self, shape: Sequence[int], key: int, stream: int = 0, first: int = 0) -> Tensor:
        draws.fill_uniform(out := self.empty(shape), key, stream, first)
        return out


def _shape_of_product(views: Sequence[View], ranks: tuple[int, int, int]) -> tuple[int, ...] | None:
    (batch, m, k), a, b = ranks, views[0].shape, views[1].shape
    if len(a) != batch + m + k or b[: batch + k] != a[:batch] + a[batch + m :]:
        return None
    shape = a[: batch + m] + b[batch + k :]
    return shape if _broadcast([View(0.0, 0, shape), *views[2:]]) == shape else None
