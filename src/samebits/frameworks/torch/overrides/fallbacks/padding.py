"""The gradients of reflection and replication padding: each element's exact sum, rounded once."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.fallbacks.arguments import require, require_gradient, require_planes
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import reduce_rows


def pad_backward(grad: Tensor, x: Tensor, padding: Sequence[int], *, kind: str, rank: int) -> Tensor:
    op = f"{kind}_pad{rank}d_backward"
    require(len(padding) == 2 * rank, op, f"padding must hold {2 * rank} numbers, but it is {list(padding)}")
    require_planes(op, x, rank)
    # `padding` starts from the last axis.
    axes = list(zip(x.shape[-rank:], padding[-2::-2], padding[::-2], strict=True))
    require_gradient(op, grad, x, [before + size + after for size, before, after in axes])
    ids = torch.zeros((), dtype=torch.int64, device=x.device)
    for size, before, after in axes:
        at = torch.arange(-before, size + after, device=x.device)
        if kind == "reflection":
            require(
                max(before, after) < size,
                op,
                f"padding must be less than the size it pads, but it is ({before}, {after}) for a size of {size}",
            )
            at = size - 1 - (size - 1 - at.abs()).abs()
        ids = ids[..., None] * size + at.clamp(0, size - 1)
    # Every plane has the same ids, so the planes are the columns.
    sums = reduce_rows(ids.flatten(), grad.flatten(-rank).flatten(0, -2).T, math.prod(x.shape[-rank:]))
    return sums.T.clone(memory_format=torch.contiguous_format).view(x.shape)
