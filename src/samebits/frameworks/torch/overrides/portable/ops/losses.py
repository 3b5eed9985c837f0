"""Losses that compare each element with its own target. Each is a formula, whose values are summed exactly."""

from typing import Any

from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.records import covers

# PyTorch's numbers for how a loss is reduced.
NONE, MEAN, SUM = 0, 1, 2


def reduced(formula: str, reduction: int, count: int, *inputs: Tensor | float) -> Any:
    """A formula's `count` values, their mean or their sum, not yet rounded to 16 bits."""
    if reduction == NONE:
        return core.map(formula, REAL, *inputs)
    total = core.sum(formula, REAL, None, False, *inputs)
    return core.map("divide", total, total, count) if reduction == MEAN else total


def _count(x: Tensor, y: Tensor) -> int:
    return x.numel() if x.shape == y.shape else core.map("add", REAL, x, y).numel()


def _loss(formula: str, reduction: int, x: Tensor, y: Tensor, *others: Tensor | float | None) -> Any:
    return reduced(formula, reduction, _count(x, y), x, y, *(1 if other is None else other for other in others))


def _gradient(formula: str, reduction: int, grad: Tensor, x: Tensor, y: Tensor, *others: Tensor | float) -> Any:
    return core.map(formula, REAL, grad, _count(x, y) if reduction == MEAN else 1, x, y, *others)


@covers("mse_loss")
def mse(x: Tensor, y: Tensor, reduction: int = MEAN) -> Any:
    return _loss("squared_difference", reduction, x, y)


@covers("mse_loss_backward", alone=True)
def mse_backward(grad: Tensor, x: Tensor, y: Tensor, reduction: int) -> Any:
    return _gradient("mse_backward", reduction, grad, x, y)


@covers("smooth_l1_loss")
def smooth_l1(x: Tensor, y: Tensor, reduction: int = MEAN, beta: float = 1) -> Any:
    return _loss("smooth_l1", reduction, x, y, beta)


@covers("smooth_l1_loss_backward", alone=True)
def smooth_l1_backward(grad: Tensor, x: Tensor, y: Tensor, reduction: int, beta: float) -> Any:
    return _gradient("smooth_l1_backward", reduction, grad, x, y, beta)


@covers("huber_loss")
def huber(x: Tensor, y: Tensor, reduction: int = MEAN, delta: float = 1) -> Any:
    return _loss("huber", reduction, x, y, delta)


@covers("huber_loss_backward", alone=True)
def huber_backward(grad: Tensor, x: Tensor, y: Tensor, reduction: int, delta: float) -> Any:
    return _gradient("huber_backward", reduction, grad, x, y, delta)


@covers("binary_cross_entropy", alone=True)
def bce(x: Tensor, y: Tensor, weight: Tensor | None = None, reduction: int = MEAN) -> Any:
    # PyTorch squeezes both, so their shapes may differ.
    y = y.reshape(x.shape) if y.numel() == x.numel() else y
    if core.maximum("are_not_probabilities", REAL, None, False, x, y).item() > 0:
        return None
    return _loss("bce", reduction, x, y, weight)


@covers("binary_cross_entropy_backward", alone=True)
def bce_backward(grad: Tensor, x: Tensor, y: Tensor, weight: Tensor | None = None, reduction: int = MEAN) -> Any:
    y = y.reshape(x.shape) if y.numel() == x.numel() else y
    return _gradient("bce_backward", reduction, grad, x, y, 1 if weight is None else weight)


@covers("binary_cross_entropy_with_logits")
def bce_with_logits(
    x: Tensor, y: Tensor, weight: Tensor | None = None, positive_weight: Tensor | None = None, reduction: int = MEAN
) -> Any:
    return _loss("bce_with_logits", reduction, x, y, weight, positive_weight)


@covers("soft_margin_loss", alone=True)
def soft_margin(x: Tensor, y: Tensor, reduction: int = MEAN) -> Any:
    return _loss("soft_margin", reduction, x, y)


@covers("soft_margin_loss_backward", alone=True)
def soft_margin_backward(grad: Tensor, x: Tensor, y: Tensor, reduction: int) -> Any:
    return _gradient("soft_margin_backward", reduction, grad, x, y)
