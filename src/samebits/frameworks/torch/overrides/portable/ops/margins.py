"""Losses that ask a sample's right classes to beat its other classes by a margin."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.ops.losses import MEAN, NONE, reduced
from samebits.frameworks.torch.overrides.portable.records import covers


def _are_within(target: Tensor, low: int, classes: int) -> bool:
    return bool(((target >= low) & (target < classes)).all())


def _mean_or_sum(losses: Tensor, reduction: int, shape: Sequence[int]) -> Any:
    return losses.view(shape) if reduction == NONE else reduced("copy", reduction, losses.numel(), losses)


def _share(grad: Tensor, rows: Tensor, reduction: int) -> Any:
    """The gradient of one hinge, in each sample."""
    return core.map("divide", REAL, grad.reshape(-1, 1), rows.numel() if reduction == MEAN else rows.shape[1])


def _hinges(rows: Tensor, classes: Tensor, margin: float) -> Any:
    is_rival = torch.arange(rows.shape[1], device=rows.device) != classes
    return core.map("hinge", REAL, rows, rows.gather(1, classes), margin, is_rival)


@covers("multi_margin_loss")
def multi_margin(
    x: Tensor, target: Tensor, p: int = 1, margin: float = 1, weight: Tensor | None = None, reduction: int = MEAN
) -> Any:
    rows, classes = torch.atleast_2d(x), target.reshape(-1, 1)
    if not _are_within(target, 0, rows.shape[1]):
        return None
    totals = core.sum("copy" if p == 1 else "square", REAL, (1,), True, _hinges(rows, classes, margin))
    losses = core.map("product_over", REAL, totals, 1 if weight is None else weight[classes], rows.shape[1])
    return _mean_or_sum(losses, reduction, [len(rows)] if target.dim() else [])


@covers("multi_margin_loss_backward")
def multi_margin_backward(
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    p: int,
    margin: float,
    weight: Tensor | None = None,
    reduction: int = MEAN,
) -> Any:
    rows, classes = torch.atleast_2d(x), target.reshape(-1, 1)
    hinges = _hinges(rows, classes, margin)
    slopes = core.map("is_nonzero", REAL, hinges) if p == 1 else hinges * 2
    slopes.scatter_(1, classes, core.sum("negate", REAL, (1,), True, slopes))
    weights = 1 if weight is None else weight[classes]
    return core.map("multiply_both", REAL, slopes, weights, _share(grad, rows, reduction)).view(x.shape)


def _pairs(rows: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each sample's labels; which classes are among them; and the hinge of each label with each class."""
    labels = target.reshape(rows.shape)
    is_listed = (labels < 0).cumsum(1) == 0
    longest = int(is_listed.any(0).count_nonzero())
    labels, is_listed = labels[:, :longest].clamp(min=0), is_listed[:, :longest, None]
    is_label = ((labels[..., None] == torch.arange(rows.shape[1], device=rows.device)) & is_listed).any(1)
    is_rival = is_listed & ~is_label[:, None]
    return labels, is_label, core.map("hinge", REAL, rows[:, None], rows.gather(1, labels)[..., None], 1, is_rival)


@covers("multilabel_margin_loss_forward")
def multilabel_margin(x: Tensor, target: Tensor, reduction: int) -> Any:
    rows = torch.atleast_2d(x)
    if not _are_within(target, -1, rows.shape[1]):
        return None
    _, is_label, hinges = _pairs(rows, target)
    losses = core.sum("copy", REAL, (1, 2), False, hinges) / rows.shape[1]
    return _mean_or_sum(losses, reduction, x.shape[:-1]), is_label.view(target.shape)


@covers("multilabel_margin_loss_backward")
def multilabel_margin_backward(grad: Tensor, x: Tensor, target: Tensor, reduction: int, is_label: Tensor) -> Any:
    rows = torch.atleast_2d(x)
    labels, _, hinges = _pairs(rows, target)
    as_rival, as_label = (core.sum("is_nonzero", REAL, (axis,), False, hinges) for axis in (1, 2))
    return (as_rival.scatter_add(1, labels, -as_label) * _share(grad, rows, reduction)).view(x.shape)
