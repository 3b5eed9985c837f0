"""The steps that fallbacks share, each with the same bits on every device."""

import math

import torch
from torch import Tensor

from samebits.frameworks.torch.backends.devices import reduce_now
from samebits.kernels.reductions import Reduce


def reduce_rows(ids: Tensor, src: Tensor, segments: int, reduction: str = "sum", base: Tensor | None = None) -> Tensor:
    """Reduce rows exactly, by ids that are known to be below `segments`. Negative ones are dropped."""
    if not src.numel() or not segments:
        return src.new_zeros(segments, src.shape[1]) if base is None else base
    return reduce_now(base, ids, src, segments, Reduce(reduction), trusted=True)


def widened(x: Tensor) -> Tensor:
    """`x` in the type that it is computed in, which for 16 bits is float32."""
    return x.float() if x.itemsize < 4 else x


def rounded(x: Tensor, dtype: torch.dtype, layout: torch.memory_format = torch.contiguous_format) -> Tensor:
    """A new tensor, whose NaNs are all the quiet one with its sign clear: devices differ in the NaNs they make."""
    if dtype.itemsize < 4:
        x = x.float()
    x = x.to(dtype, memory_format=layout, copy=True)
    return x.masked_fill_(x.isnan(), math.nan)


def layout_of(x: Tensor, rank: int) -> torch.memory_format:
    """The layout that kernels with `rank` spatial axes pass on. Compiled graphs assert it."""
    layout = {(2, 4): torch.channels_last, (3, 5): torch.channels_last_3d}.get((rank, x.dim()))
    return layout if layout and torch.ops.aten.is_strides_like_format(x, layout) else torch.contiguous_format


def sum_in_pairs(x: Tensor) -> Tensor:
    """The sum over the last axis, which is not empty, in an order that only its length decides. Overwrites `x`."""
    length = x.shape[-1]
    while length > 1:
        half = length // 2
        length -= half
        x[..., :half].add_(x[..., length : length + half])
    return x[..., 0]
