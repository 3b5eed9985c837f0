"""The negative log likelihood, which ends every cross entropy. An ignored target adds an exact zero to both sums."""

import math
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import FLOATS, REAL
from samebits.frameworks.torch.overrides.portable.ops.losses import MEAN, NONE, SUM
from samebits.frameworks.torch.overrides.portable.records import Entry, covers

# Up to here, float32 holds every class and every count.
_MOST = 2**24


def _fits(rank: int, x: Tensor, target: Tensor, weight: Tensor | None) -> bool:
    """Whether this is a valid call of ours on a batch, but for the targets' values."""
    shape = x.shape
    if len(shape) != rank or x.dtype not in FLOATS or not core.is_ordinary(x) or not core.is_ordinary(target):
        return False
    if target.shape != (shape[0], *shape[2:]) or not 0 < shape[1] <= _MOST:
        return False
    if target.dtype is not torch.int64 and (target.dtype is not torch.uint8 or rank != 2):
        return False
    return weight is None or (core.is_ordinary(weight) and weight.dtype is x.dtype and weight.shape == shape[1:2])


def _forward(rank: int, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int) -> Any:
    with internals.without_torch_function():
        if rank == 2 and x.dim() == 1 and target.dim() <= 1:
            return _forward_alone(x, target, weight, reduction, ignored)
        if not _fits(rank, x, target, weight):
            return None
        total_weight = core.sum("is_counted", core.real_type(x), None, False, target, x.shape[1] - 1, ignored)
        if math.isnan(count := total_weight.item()):
            return None
        classes = (target if target.dtype is torch.int64 else target.long()).unsqueeze(1)
        if weight is None and count == target.numel() < _MOST:
            losses = x.gather(1, classes)
        else:
            is_ignored = classes == ignored
            classes = classes.masked_fill(is_ignored, 0)
            losses = x.gather(1, classes)
            if weight is not None:
                weights = weight.take(classes).masked_fill_(is_ignored, 0)
                losses = core.map("multiply", REAL, losses, weights)
                total_weight = core.sum("copy", REAL, None, False, weights)
            losses.masked_fill_(is_ignored, -0.0)
        if reduction == NONE:
            return core.map("negate", core.empty(target.shape, x.dtype), losses.squeeze(1)), x.new_zeros(())
        total = core.sum("negate", REAL, None, False, losses)
        if reduction == MEAN:
            core.map("divide", total, total, total_weight)
        return (total, total_weight) if core.is_wide(x) else (total.to(x.dtype), total_weight.to(x.dtype))


def _forward_alone(x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int) -> Any:
    """One sample without a batch, whose loss is a scalar whatever the reduction."""
    return _forward(2, x[None], target.reshape(-1), weight, SUM if reduction == NONE else reduction, ignored)


@lru_cache(16)
def _positions(classes: int, rank: int, device: torch.device) -> Tensor:
    return torch.arange(classes, device=device).float().view(classes, *[1] * (rank - 2))


def _backward(
    rank: int,
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
    total_weight: Tensor,
) -> Any:
    with internals.without_torch_function():
        if rank == 2 and x.dim() == 1 and target.dim() <= 1:
            arguments = weight, SUM if reduction == NONE else reduction, ignored, total_weight
            result = _backward(2, grad, x[None], target.reshape(-1), *arguments)
            return None if result is None else result[0].clone()
        is_shaped = grad.shape == target.shape if reduction == NONE else grad.numel() == total_weight.numel() == 1
        if not is_shaped or grad.dtype is not x.dtype or not _fits(rank, x, target, weight):
            return None
        if reduction == NONE:
            grad = grad.unsqueeze(1)
        elif reduction == MEAN:
            # float16 cannot hold the count of a large batch.
            total = total_weight if core.is_wide(x) else _total_weight(x, target, weight, ignored)
            grad = core.map("divide", REAL, grad, total)
        positions = _positions(x.shape[1], rank, x.device)
        weights = 1 if weight is None else weight.view(positions.shape)
        out = core.empty(x.shape, x.dtype)
        return core.map("nll_backward", out, grad, weights, positions, target.unsqueeze(1), ignored)


def _total_weight(x: Tensor, target: Tensor, weight: Tensor | None, ignored: int) -> Any:
    if weight is None:
        return core.sum("is_counted", REAL, None, False, target, x.shape[1] - 1, ignored)
    classes = target.long()
    return core.sum("copy", REAL, None, False, weight[classes[classes != ignored]])


for _name, _rank in (("nll_loss", 2), ("nll_loss2d", 4)):
    covers(f"{_name}_forward", entry=Entry.DIRECT)(partial(_forward, _rank))
    covers(f"{_name}_backward", entry=Entry.DIRECT)(partial(_backward, _rank))
