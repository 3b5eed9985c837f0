"""Max pooling and unpooling. PyTorch's kernels do the comparing, and `safe.py` gives them the calls declined here."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.fallbacks import unpooling
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import layout_of, widened
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import FLOATS, REAL
from samebits.frameworks.torch.overrides.portable.records import Entry, covers
from samebits.frameworks.torch.overrides.portable.stock import Stock

# Fewer channels do not fill a vector, and fewer elements do not repay the copies.
_FEWEST_CHANNELS, _FEWEST_ELEMENTS = 8, 8192


def _laid_out(x: Tensor, is_channels_last: bool) -> Tensor:
    out = core.empty(x.shape, x.dtype, (0, *range(2, x.dim()), 1) if is_channels_last else None)
    if out.stride() == x.stride():
        return x
    return core.map("copy", out, x) if x.dtype in FLOATS else out.copy_(x)


def max_pool(stock: Stock, rank: int, x: Tensor, *options: Any) -> Any:
    """PyTorch's kernel is vectorized only for channels last, and so much quicker there that copying pays."""
    with internals.without_torch_function():
        if not core.is_ordinary(x) or x.is_quantized or x.dim() != rank + 2:
            return None
        is_given_last = layout_of(x, rank) is not torch.contiguous_format
        repays = x.shape[1] >= _FEWEST_CHANNELS and x.numel() >= _FEWEST_ELEMENTS
        # On a GPU, only the kernel for channels first has the CPU's rule for a window that holds only the least value.
        is_last = x.is_cpu and x.dtype in FLOATS and (is_given_last or repays)
        results = stock.run([x], (_laid_out(x, is_last), *options), {})
        # With three axes and channels last, it gives a wrong index for a window that holds only the least value.
        if rank == 3 and is_last and (results[0] == -math.inf).any():
            results = stock.run([x], (_laid_out(x, False), *options), {})
        return tuple(_laid_out(result, is_given_last) for result in results)


def max_pool_backward(stock: Stock, grad: Tensor, x: Tensor, *others: Any) -> Any:
    """PyTorch's kernel adds in the order of the results, which serves once it does so in float32."""
    if grad.dtype is not x.dtype or (core.is_wide(x) and x.is_cpu):
        return None
    if x.is_cuda:
        grad, wide, places = (y.contiguous() for y in (widened(grad), widened(x), others[-1]))
        return torch.empty_like(x).copy_(stock.run([x], (grad, wide, *others[:-1], places), {}))
    wide = stock.run([x], (core.map("copy", REAL, grad), core.map("copy", REAL, x), *others), {})
    return core.map("copy", x.dtype, wide)


for _rank in (2, 3):
    _op = f"max_pool{_rank}d_with_indices"
    covers(_op, entry=Entry.DIRECT)(partial(max_pool, Stock(f"aten::{_op}"), _rank))
    for _name in (_op, f"adaptive_max_pool{_rank}d", f"fractional_max_pool{_rank}d"):
        covers(f"{_name}_backward", entry=Entry.CHECKED)(partial(max_pool_backward, Stock(f"aten::{_name}_backward")))
covers("max_unpool2d", entry=Entry.CHECKED)(unpooling.max_unpool2d)
covers("max_unpool3d", entry=Entry.CHECKED)(unpooling.max_unpool3d)
