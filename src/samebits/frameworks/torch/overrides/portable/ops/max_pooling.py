"""Max pooling and unpooling. `safe.py` lets PyTorch's kernels take the calls that these decline."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.fallbacks import unpooling
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.records import Entry, covers

# Fewer channels do not fill a vector, and fewer elements do not repay the copies.
_FEWEST_CHANNELS, _FEWEST_ELEMENTS = 8, 8192


def max_pool(op: str, rank: int, x: Tensor, *options: Any) -> Any:
    """PyTorch's kernel is vectorized only for channels last, and so much quicker there that copying pays."""
    if x.dim() != rank + 2 or x.shape[1] < _FEWEST_CHANNELS or x.numel() < _FEWEST_ELEMENTS or core.image_order(x):
        return None
    turned = core.empty(x.shape, x.dtype, (0, *range(2, x.dim()), 1))
    if not core.image_order(turned):
        return None
    maxima, indices = getattr(torch.ops.aten, op)(core.map("copy", turned, x), *options)
    straight = core.map("copy", core.empty(maxima.shape, x.dtype), maxima)
    return straight, core.empty(indices.shape, indices.dtype).copy_(indices)


def max_pool_backward(op: str, grad: Tensor, x: Tensor, *others: Any) -> Any:
    """PyTorch's kernel adds in the order of the results, which serves once it does so in float32."""
    if x.dtype is REAL or grad.dtype is not x.dtype:
        return None
    wide = getattr(torch.ops.aten, op)(core.map("copy", REAL, grad), core.map("copy", REAL, x), *others)
    return core.map("copy", x.dtype, wide)


for _rank in (2, 3):
    _op = f"max_pool{_rank}d_with_indices"
    covers(_op, entry=Entry.CHECKED)(partial(max_pool, _op, _rank))
    for _op in (f"max_pool{_rank}d_with_indices", f"adaptive_max_pool{_rank}d", f"fractional_max_pool{_rank}d"):
        covers(f"{_op}_backward", entry=Entry.CHECKED)(partial(max_pool_backward, f"{_op}_backward"))
covers("max_unpool2d", entry=Entry.CHECKED)(unpooling.max_unpool2d)
covers("max_unpool3d", entry=Entry.CHECKED)(unpooling.max_unpool3d)
