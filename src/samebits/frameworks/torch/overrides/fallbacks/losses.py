"""`nll_loss` over images: exact sums of the rounded losses and of the weights, then one division."""

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.fallbacks.arguments import (
    require,
    require_floating,
    require_same_type,
    require_shape,
)
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import reduce_rows, rounded, widened

_NONE, _MEAN = 0, 1


def nll_loss2d_forward(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: int
) -> tuple[Tensor, Tensor]:
    _check(x, target, weight)
    target = target.long()
    ignored, classes = target == ignore_index, x.shape[1]
    if (bad := ((target < 0) | (target >= classes)) & ~ignored).any():
        at = bad.nonzero()[0].tolist()
        raise IndexError(
            f"nll_loss: target{at} is {int(target[tuple(at)])}, which is out of bounds for {classes} classes"
        )
    if classes:
        target = target.masked_fill(ignored, 0)
        losses = -widened(x.gather(1, target[:, None])[:, 0])
        weights = torch.ones_like(losses) if weight is None else widened(weight).flatten()[target]
    else:
        losses = weights = widened(x.new_zeros(target.shape))
    losses = losses * weights
    if reduction == _NONE:
        return rounded(losses.masked_fill_(ignored, 0), x.dtype), x.new_zeros(())
    total, total_weight = reduce_rows(-ignored.flatten().long(), torch.stack([losses, weights], -1).view(-1, 2), 1)[0]
    return rounded(total / total_weight if reduction == _MEAN else total, x.dtype), rounded(total_weight, x.dtype)


def _check(x: Tensor, target: Tensor, weight: Tensor | None) -> None:
    op = "nll_loss"
    require_floating(op, x)
    require(x.dim() == 4, op, f"the input must have 4 dimensions, but its shape is {list(x.shape)}")
    require_shape(op, "the target", target, (len(x), *x.shape[2:]))
    require(target.dtype in (torch.int64, torch.uint8), op, f"the target must be torch.int64, not {target.dtype}")
    if weight is not None:
        require_same_type(op, "weight", weight, x)
        require(
            weight.numel() == x.shape[1],
            op,
            f"weight must have one element for each of the {x.shape[1]} classes, but its shape is {list(weight.shape)}",
        )
