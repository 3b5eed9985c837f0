"""Sorting and what follows from it. Values that compare equal, and NaNs, keep the order of their positions."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.arguments import axis_of
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import FLOATS, INTEGERS
from samebits.frameworks.torch.overrides.portable.records import Entry, covers

# A stable sort has one right answer, so PyTorch's serves. NaN is above every number, and -0 equals +0.
_SORT, _TOPK = internals.operator_named("aten::sort.stable"), internals.operator_named("aten::topk")
_TYPES = FLOATS | INTEGERS


def _is_ours(x: Tensor) -> bool:
    return core.is_ordinary(x) and x.dtype in _TYPES


@covers("sort.stable", entry=Entry.DIRECT)
def sort(x: Tensor, *, stable: bool | None = True, dim: int = -1, descending: bool = False) -> Any:
    with internals.without_torch_function():
        options = {"stable": True, "dim": dim, "descending": descending}
        if not _is_ours(x):
            return None
        if x.is_cpu or not x.is_floating_point() or not x.dim():
            return internals.call_backend(_SORT, (x,), (x,), options)
        # A GPU sorts by bits, in which the signs of zeros and NaNs would count.
        keys = x.masked_fill(x == 0, 0).masked_fill_(x.isnan(), math.nan)
        places = internals.call_backend(_SORT, (x,), (keys,), options)[1]
        return x.gather(dim, places), places


@covers("sort", entry=Entry.DIRECT)
def sort_by_position(x: Tensor, axis: int = -1, descending: bool = False) -> Any:
    return sort(x, dim=axis, descending=descending)


@covers("topk", entry=Entry.DIRECT)
def topk(x: Tensor, k: int, axis: int = -1, largest: bool = True, is_sorted: bool = True) -> Any:
    """The first k of the stable sort. PyTorch's own choice is that one unless values tie."""
    with internals.without_torch_function():
        if not _is_ours(x):
            return None

        def best(count: int) -> Any:
            return internals.call_backend(_TOPK, (x,), (x, count, axis, largest, True), {})

        if not x.dim() or not x.numel() or axis_of(axis, x.dim()) is None or not 0 < k <= x.shape[axis]:
            return best(k)
        count = min(k + 1, x.shape[axis])
        values, places = best(count)
        earlier, later = values.narrow(axis, 0, count - 1), values.narrow(axis, 1, count - 1)
        if not (earlier > later if largest else earlier < later).all():
            last = values.narrow(axis, k - 1, 1)
            beaten = (x < last if largest else x > last).count_nonzero(axis)
            if (rivals := x.shape[axis] - int(beaten.min())) > count:
                places = best(rivals)[1]
            places = sort(places, dim=axis)[0]
            values, order = sort(x.gather(axis, places), dim=axis, descending=largest)
            places = places.gather(axis, order)
        return values.narrow_copy(axis, 0, k), places.narrow_copy(axis, 0, k)


@covers("mode", entry=Entry.DIRECT)
def mode(x: Tensor, axis: int = -1, keepdim: bool = False) -> Any:
    """The least of the most frequent values, at its first position."""
    with internals.without_torch_function():
        if not _is_ours(x) or axis_of(axis, x.dim()) is None or (x.dim() and not x.shape[axis]):
            return None
        if not x.dim():
            return x.clone(), torch.zeros_like(x, dtype=torch.int64)
        values, places = sort(x.movedim(axis, -1))
        starts = torch.ones_like(values, dtype=torch.bool)
        starts[..., 1:] = values[..., 1:] != values[..., :-1]
        positions = torch.arange(x.shape[axis], device=x.device)
        run_starts = (positions * starts).cummax(-1).values
        first = run_starts.gather(-1, (positions - run_starts).argmax(-1, keepdim=True))
        found = (each.gather(-1, first).movedim(-1, axis) for each in (values, places))
        return tuple((each if keepdim else each.squeeze(axis)).contiguous() for each in found)


def _unique(op: str, x: Tensor, *options: Any) -> Any:
    """PyTorch's own, once no two values are equal but different: a zero comes out positive."""
    with internals.without_torch_function():
        # Its sort of slices has no order for a NaN.
        if not _is_ours(x) or (op == "unique_dim" and x.isnan().any()):
            return None
        x = x.masked_fill(x == 0, 0) if x.is_floating_point() else x
        return internals.call_backend(internals.operator_named(f"aten::{op}"), (x,), (x, *options), {})


for _op in ("_unique", "_unique2", "unique_dim"):
    covers(_op, entry=Entry.DIRECT, alone=True)(partial(_unique, _op))
