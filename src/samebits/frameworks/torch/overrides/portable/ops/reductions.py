"""Sums, means, variances, norms and extremes. Every sum is exact, and starts from +0."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.arguments import axis_of
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import FLOATS, REAL
from samebits.frameworks.torch.overrides.portable.records import Entry, covers

# None or an empty list stands for every axis.
Axes = Sequence[int] | None


def count_of(x: Tensor, axes: Axes) -> int:
    """How many terms each result has."""
    shape = x.shape
    return math.prod([shape[axis] for axis in axes] if axes and shape else shape)


@covers("sum", "sum.dim_IntList", entry=Entry.DIRECT)
def sum_(x: Tensor, axes: Axes = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Any:
    if dtype is None and (total := core.sum("copy", None, axes or None, keepdim, x)) is not None:
        return total
    with internals.without_torch_function():
        wanted = dtype or x.dtype
        if not core.is_ordinary(x) or x.is_complex() or wanted not in FLOATS:
            return None
        return core.sum("copy", wanted, axes or None, keepdim, x.to(wanted))


@covers("mean", "mean.dim", entry=Entry.DIRECT)
def mean(x: Tensor, axes: Axes = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Any:
    with internals.without_torch_function():
        wanted = dtype or x.dtype
        if wanted not in FLOATS or core.kinds((x,)) & core.HAS_OTHERS:
            return None
        terms = x if wanted is x.dtype else x.to(torch.promote_types(wanted, torch.float32))
        if (total := core.sum("copy", REAL, axes or None, keepdim, terms)) is None:
            return None
        return core.map("divide", total if wanted is total.dtype else wanted, total, count_of(x, axes))


@covers("nansum")
def nansum(x: Tensor, axes: Axes = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Any:
    return core.sum("zero_for_nan", REAL, axes or None, keepdim, x.to(dtype or x.dtype))


@covers("trace")
def trace(x: Tensor) -> Any:
    return core.sum("copy", REAL, None, False, x.diagonal())


@covers("cumsum", entry=Entry.DIRECT)
def cumsum(x: Tensor, axis: int, *, dtype: torch.dtype | None = None) -> Any:
    with internals.without_torch_function():
        wanted, along = dtype or x.dtype, axis_of(axis, x.dim())
        if along is None or not core.is_ordinary(x) or x.is_complex():
            return None
        if wanted not in FLOATS:
            return None
        return core.scan(wanted, x.to(wanted), along) if x.dim() else core.map("add", wanted, x.to(wanted), 0)


def _extreme(x: Tensor, axes: Axes, keepdim: bool, is_least: bool) -> Any:
    with internals.without_torch_function():
        if not core.is_ordinary(x) or (not x.numel() and not (axes and all(x.shape[axis] for axis in axes))):
            return None
        if x.dtype not in FLOATS:
            return None
        found = core.maximum("negate" if is_least else "copy", x.dtype, axes or None, keepdim, x)
        return core.map("negate", found, found) if is_least and found is not None else found


@covers("amax", "max", entry=Entry.DIRECT)
def amax(x: Tensor, axes: Axes = None, keepdim: bool = False) -> Any:
    return _extreme(x, axes, keepdim, is_least=False)


@covers("amin", "min", entry=Entry.DIRECT)
def amin(x: Tensor, axes: Axes = None, keepdim: bool = False) -> Any:
    return _extreme(x, axes, keepdim, is_least=True)


@covers("aminmax")
def aminmax(x: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Any:
    axes = None if dim is None else [dim]
    return amin(x, axes, keepdim), amax(x, axes, keepdim)


def _spread(formula: str, x: Tensor, axes: Axes, correction: float | None, keepdim: bool) -> tuple[Tensor, Tensor]:
    count = count_of(x, axes)
    centre = core.sum("copy", REAL, axes or None, True, x)
    core.map("divide", centre, centre, count)
    squares, rest = core.sum("deviations", [REAL, REAL], axes or None, keepdim, x, centre)
    freedom = max(count - (1 if correction is None else correction), 0)
    return core.map(formula, squares, squares, rest, count, freedom), centre


@covers("var.correction")
def var(x: Tensor, axes: Axes = None, *, correction: float | None = None, keepdim: bool = False) -> Any:
    return _spread("variance", x, axes, correction, keepdim)[0]


@covers("std.correction")
def std(x: Tensor, axes: Axes = None, *, correction: float | None = None, keepdim: bool = False) -> Any:
    return _spread("standard_deviation", x, axes, correction, keepdim)[0]


@covers("var_mean.correction")
def var_mean(x: Tensor, axes: Axes = None, *, correction: float | None = None, keepdim: bool = False) -> Any:
    spread, centre = _spread("variance", x, axes, correction, keepdim)
    return spread, centre.view(spread.shape)


@covers("std_mean.correction")
def std_mean(x: Tensor, axes: Axes = None, *, correction: float | None = None, keepdim: bool = False) -> Any:
    spread, centre = _spread("standard_deviation", x, axes, correction, keepdim)
    return spread, centre.view(spread.shape)


def _power_sum(x: Tensor, order: float, axes: Axes, keepdim: bool) -> Any:
    if formula := {0: "is_nonzero", 1: "magnitude", 2: "square"}.get(order):  # type: ignore[call-overload]
        return core.sum(formula, REAL, axes or None, keepdim, x)
    return core.sum("pow", REAL, axes or None, keepdim, core.map("magnitude", REAL, x), order)


@covers("linalg_vector_norm", entry=Entry.CHECKED)
def vector_norm(
    x: Tensor, order: float = 2, axes: Axes = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Any:
    own = x.dtype
    wanted = dtype or own
    if own not in FLOATS or torch.promote_types(own, wanted) is not wanted or isinstance(order, complex):
        return None
    x = x.double() if wanted is torch.float64 else x
    if math.isinf(order):
        return _extreme(core.map("magnitude", wanted, x), axes, keepdim, is_least=order < 0)
    if (total := _power_sum(x, order, axes, keepdim)) is None or (order < 0 and not count_of(x, axes)):
        return None
    if order in (0, 1, 2):
        return core.map("sqrt" if order == 2 else "copy", total if wanted is total.dtype else wanted, total)
    return core.map("pow", wanted, total, 1 / order)


@covers("linalg__powsum")
def power_sum(
    x: Tensor, order: float = 2, axes: Axes = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Any:
    return _power_sum(x.to(dtype or x.dtype), order, axes, keepdim)


@covers("norm.Scalar", "norm.ScalarOpt_dim")
def norm(x: Tensor, order: float | None = 2, axes: Axes = None, keepdim: bool = False) -> Any:
    return vector_norm(x, 2 if order is None else order, axes, keepdim)


@covers("norm.ScalarOpt_dtype", "norm.ScalarOpt_dim_dtype")
def norm_as(x: Tensor, order: float | None, axes: Axes = None, keepdim: bool = False, *, dtype: torch.dtype) -> Any:
    return norm(x.to(dtype), order, axes, keepdim)
