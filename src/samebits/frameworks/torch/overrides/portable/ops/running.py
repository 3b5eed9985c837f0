"""Products of many elements, running products, and running sums of probabilities."""

from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.arguments import axis_of
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import reduce_rows
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import FLOATS, REAL
from samebits.frameworks.torch.overrides.portable.records import Entry, covers

_CUMPROD = internals.operator_named("aten::cumprod")


def _factors(x: Tensor, dtype: torch.dtype | None) -> Tensor | None:
    is_ours = core.is_ordinary(x) and not x.is_complex() and (dtype or x.dtype) in FLOATS
    return x.to(dtype or x.dtype) if is_ours else None


@covers("prod", "prod.dim_int", entry=Entry.DIRECT)
def prod(x: Tensor, axis: int | None = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Any:
    with internals.without_torch_function():
        if (factors := _factors(x, dtype)) is None or (axis is not None and axis_of(axis, x.dim()) is None):
            return None
        is_whole = axis is None or not x.dim()
        rows = factors.reshape(-1) if is_whole else factors.movedim(axis or 0, 0)
        if not rows.numel():
            result = rows.new_ones(rows.shape[1:])
        else:
            ids = rows.new_zeros(len(rows), dtype=torch.int64)
            result = reduce_rows(ids, rows.reshape(len(rows), -1), 1, "prod").view(rows.shape[1:])
        return (result.unsqueeze(axis or 0) if keepdim and not is_whole else result).clone()


@covers("cumprod", entry=Entry.DIRECT)
def cumprod(x: Tensor, axis: int, *, dtype: torch.dtype | None = None) -> Any:
    """PyTorch's kernel for float64 multiplies from first to last, which no compiler may fuse or reorder."""
    with internals.without_torch_function():
        if (factors := _factors(x, dtype)) is None:
            return None
        products = internals.call_backend(_CUMPROD, (x,), (factors.double(), axis), {})
        return products if factors.dtype is torch.float64 else products.float().to(factors.dtype)


@covers("logcumsumexp", "_logcumsumexp")
def logcumsumexp(x: Tensor, axis: int) -> Any:
    """Hillis and Steele's scan, in which an element's steps depend on its position alone."""
    totals = core.map("copy", REAL, x)
    line, gap = torch.atleast_1d(totals).movedim(axis, 0), 1
    while gap < len(line):
        line[gap:] = core.map("logaddexp", REAL, line[:-gap], line[gap:])
        gap *= 2
    return totals
