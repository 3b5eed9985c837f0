"""The two ops of `GradScaler`."""

import math
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import FLOATS, REAL
from samebits.frameworks.torch.overrides.portable.records import DONE, Entry, covers


def _are_single(*tensors: Tensor) -> bool:
    return all(x.dtype is torch.float32 and x.numel() == 1 for x in tensors)


@covers("_amp_foreach_non_finite_check_and_unscale_", entry=Entry.CHECKED, alone=True)
def unscale_(grads: list[Tensor], found: Tensor, inverse: Tensor) -> Any:
    if not _are_single(found, inverse) or not all(grad.dtype in FLOATS for grad in grads):
        return None
    for grad in grads:
        if not core.maximum("magnitude", REAL, None, False, grad).item() < math.inf:
            found.fill_(1)
        core.map("multiply", grad, grad, inverse.view(()))
    return DONE


@covers("_amp_update_scale_", entry=Entry.CHECKED, alone=True)
def update_scale_(scale: Tensor, streak: Tensor, found: Tensor, growth: float, backoff: float, interval: int) -> Any:
    if not _are_single(scale, found) or streak.dtype is not torch.int32 or streak.numel() != 1:
        return None
    if found.item():
        streak.zero_()
        return core.map("multiply", scale, scale, backoff)
    if streak.add_(1).item() == interval:
        streak.zero_()
        if math.isfinite((grown := core.map("multiply", REAL, scale, growth)).item()):
            scale.copy_(grown)
    return scale
