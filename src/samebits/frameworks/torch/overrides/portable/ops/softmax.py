"""Softmax and its logarithm. A masked score adds an exact zero to the denominator, wherever it stands."""

from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.destinations import can_receive, deliver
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


def _result_for(x: Tensor, half_to_float: bool) -> Tensor | None:
    """Only on a GPU does PyTorch leave the cast to the op."""
    return None if half_to_float and x.is_cpu else core.empty(x.shape, torch.float32 if half_to_float else x.dtype)


def _gradient_for(grad: Tensor, dtype: torch.dtype) -> Tensor:
    return core.empty(grad.shape, grad.dtype if grad.is_cpu else dtype)


@covers("_softmax", entry=Entry.CHECKED)
def softmax(x: Tensor, axis: int, half_to_float: bool) -> Any:
    return None if (out := _result_for(x, half_to_float)) is None else probabilities(out, x, axis, is_safe=False)


@covers("_log_softmax", entry=Entry.CHECKED)
def log_softmax(x: Tensor, axis: int, half_to_float: bool) -> Any:
    if (out := _result_for(x, half_to_float)) is None or (top := core.maximum("copy", REAL, (axis,), True, x)) is None:
        return None
    total = core.sum("exp_of_difference", REAL, (axis,), True, x, top)
    return core.map("subtract_both", out, x, top, core.map("log", total, total))


@covers("_softmax_backward_data", entry=Entry.CHECKED)
def softmax_backward(grad: Tensor, y: Tensor, axis: int, dtype: torch.dtype) -> Any:
    if grad.shape != y.shape or (total := core.sum("multiply", REAL, (axis,), True, grad, y)) is None:
        return None
    return core.map("softmax_backward", _gradient_for(grad, dtype), grad, y, total)


@covers("_log_softmax_backward_data", entry=Entry.CHECKED)
def log_softmax_backward(grad: Tensor, y: Tensor, axis: int, dtype: torch.dtype) -> Any:
    if grad.shape != y.shape or (total := core.sum("copy", REAL, (axis,), True, grad)) is None:
        return None
    return core.map("log_softmax_backward", _gradient_for(grad, dtype), grad, y, total)


@covers("logsumexp", entry=Entry.CHECKED)
def logsumexp(x: Tensor, axes: list[int], keepdim: bool = False) -> Any:
    if (top := core.maximum("copy", REAL, axes or None, True, x)) is None:
        return None
    total = core.sum("exp_of_difference", REAL, axes or None, True, x, top)
    result = core.map("add_log", x.dtype, top, total)
    return result if keepdim else result.squeeze(axes or list(range(x.dim())))


@covers("logsumexp.out", entry=Entry.CHECKED, alone=True)
def logsumexp_into(x: Tensor, axes: list[int], keepdim: bool = False, *, out: Tensor) -> Any:
    """PyTorch composes this form, and in 16 bits would round at each step."""
    is_ours = x.is_floating_point() and can_receive(out, x.dtype)
    return deliver(result, out) if is_ours and (result := logsumexp(x, axes, keepdim)) is not None else None
