"""Softmax and its logarithm. A masked score adds an exact zero to the denominator, wherever it stands."""

from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.records import Entry, covers


def probabilities(out: Tensor, x: Tensor, axis: int, is_safe: bool) -> Any:
    """Softmax into `out`, which may be `x`. If `is_safe`, a row of nothing but -inf gives zeros."""
    if (top := core.maximum("copy", REAL, (axis,), True, x)) is None:
        return None
    if is_safe:
        core.map("zero_for_minus_infinity", top, top)
    powers = core.map("exp_of_difference", out if core.is_wide(out) else REAL, x, top)
    total = core.sum("copy", top, (axis,), True, powers)
    return core.map("multiply", out, powers, core.map("reciprocal_or_zero", total, total))


@covers("_softmax", entry=Entry.CHECKED)
def softmax(x: Tensor, axis: int, half_to_float: bool) -> Any:
    return None if half_to_float else probabilities(core.empty(x.shape, x.dtype), x, axis, is_safe=False)


@covers("_log_softmax", entry=Entry.CHECKED)
def log_softmax(x: Tensor, axis: int, half_to_float: bool) -> Any:
    if half_to_float or (top := core.maximum("copy", REAL, (axis,), True, x)) is None:
        return None
    total = core.sum("exp_of_difference", REAL, (axis,), True, x, top)
    return core.map("subtract_both", core.empty(x.shape, x.dtype), x, top, core.map("log", total, total))


@covers("_softmax_backward_data", entry=Entry.CHECKED)
def softmax_backward(grad: Tensor, y: Tensor, axis: int, dtype: torch.dtype) -> Any:
    if grad.shape != y.shape or (total := core.sum("multiply", REAL, (axis,), True, grad, y)) is None:
        return None
    return core.map("softmax_backward", core.empty(y.shape, grad.dtype), grad, y, total)


@covers("_log_softmax_backward_data", entry=Entry.CHECKED)
def log_softmax_backward(grad: Tensor, y: Tensor, axis: int, dtype: torch.dtype) -> Any:
    if grad.shape != y.shape or (total := core.sum("copy", REAL, (axis,), True, grad)) is None:
        return None
    return core.map("log_softmax_backward", core.empty(y.shape, grad.dtype), grad, y, total)


@covers("logsumexp", entry=Entry.CHECKED)
def logsumexp(x: Tensor, axes: list[int], keepdim: bool = False) -> Any:
    if (top := core.maximum("copy", REAL, axes or None, True, x)) is None:
        return None
    total = core.sum("exp_of_difference", REAL, axes or None, True, x, top)
    result = core.map("add_log", x.dtype, top, total)
    return result if keepdim else result.squeeze(axes or list(range(x.dim())))
