"""`grid_sample`, which reads the pixels that its gradient in `fallbacks` credits."""

import itertools
import math
from functools import partial, reduce
from operator import mul
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.fallbacks.arithmetic import widened
from samebits.frameworks.torch.overrides.fallbacks.grid_sampling import grid_sample_backward, pixel_rows
from samebits.frameworks.torch.overrides.fallbacks.grid_taps import Mode, Padding, taps_along
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.records import covers


@covers("grid_sampler_2d", "grid_sampler_3d", "_grid_sampler_2d_cpu_fallback")
def grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Any:
    (samples, channels, *sizes), points = x.shape, grid.shape[1:-1]
    out = core.empty((samples, channels, *points), x.dtype)
    if mode not in list(Mode) or padding not in list(Padding):
        return None
    if not out.numel():
        return out
    # A grid lists its coordinates from the last axis to the first.
    coordinates = widened(grid).flatten(1, -2).unbind(-1)[::-1]
    axes = [taps_along(at, size, mode, padding, align_corners)[0] for at, size in zip(coordinates, sizes, strict=True)]
    # One row for each pixel, after a row of zeros that stands for any outside the image.
    pixels = core.empty((1 + samples * math.prod(sizes), channels), core.real_type(x))
    core.map("copy", pixels[0], 0)
    core.map("copy", pixels[1:].view(samples, *sizes, channels), x.movedim(1, -1))
    read, total = (core.empty((samples * math.prod(points), channels), pixels.dtype) for _ in range(2))
    for number, corner in enumerate(itertools.product(*axes)):
        ids = pixel_rows(corner, x.shape).flatten()
        torch.index_select(pixels, 0, ids + 1, out=read)
        weight: Any = reduce(mul, (tap.weight for tap in corner))
        if isinstance(weight, Tensor):
            weight = weight.flatten().masked_fill(ids < 0, 0)[:, None]
        core.map("multiply_add", total, read, weight, total if number else 0)
    return core.map("copy", out, total.view(samples, *points, channels).movedim(-1, 1))


@covers("_grid_sampler_2d_cpu_fallback_backward")
def plain_grid_sample_backward(grad: Tensor, x: Tensor, grid: Tensor, mode: int, padding: int, aligns: bool) -> Any:
    return grid_sample_backward(grad, x, grid, mode, padding, aligns, (True, True), rank=2)


for _rank in (2, 3):
    covers(f"grid_sampler_{_rank}d_backward")(partial(grid_sample_backward, rank=_rank))
