"""The gradients of `grid_sample`. Points and pixels are rows, and channels are columns."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from operator import mul

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.fallbacks.arguments import (
    require,
    require_floating,
    require_gradient,
    require_same_type,
)
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import reduce_rows, rounded, sum_in_pairs, widened
from samebits.frameworks.torch.overrides.fallbacks.grid_taps import Mode, Padding, Tap, taps_along


def grid_sample_backward(
    grad: Tensor,
    x: Tensor,
    grid: Tensor,
    mode: int,
    padding: int,
    align_corners: bool,
    output_mask: Sequence[bool],
    *,
    rank: int,
) -> tuple[Tensor | None, Tensor]:
    """The gradients of the input and the grid. As in PyTorch, only the first is None if it is not wanted."""
    _check(f"grid_sampler_{rank}d_backward", rank, grad, x, grid, mode, padding)
    if not grad.numel():
        return x.new_zeros(x.shape) if output_mask[0] else None, grid.new_zeros(grid.shape)
    # A grid lists its coordinates from the last axis to the first.
    coordinates = widened(grid).flatten(1, -2).unbind(-1)[::-1]
    axes, speeds = zip(
        *(
            taps_along(at, size, mode, padding, align_corners)
            for at, size in zip(coordinates, x.shape[2:], strict=True)
        ),
        strict=True,
    )
    grad_rows, of_input = _rows(grad), None
    if output_mask[0]:
        sums = _input_gradient(grad_rows, x.shape, axes)
        of_input = rounded(sums.view(len(x), *x.shape[2:], -1).movedim(-1, 1), x.dtype)
    if not output_mask[1] or mode == Mode.NEAREST:
        return of_input, grid.new_zeros(grid.shape)
    by_position = _position_gradients(grad_rows, x, axes)
    of_grid = torch.stack([part * speed for part, speed in zip(by_position, speeds, strict=True)][::-1], dim=-1)
    return of_input, rounded(of_grid.view(grid.shape), grid.dtype)


def cudnn_grid_sample_backward(x: Tensor, grid: Tensor, grad: Tensor) -> tuple[Tensor | None, Tensor]:
    return grid_sample_backward(grad, x, grid, Mode.BILINEAR, Padding.ZEROS, True, (True, True), rank=2)


def _rows(x: Tensor) -> Tensor:
    return widened(x.movedim(1, -1).contiguous()).flatten(0, -2)


def pixel_rows(corner: Sequence[Tap], shape: Sequence[int]) -> Tensor:
    """For each sample and point, the row that one tap of each axis picks, or -1 outside the image."""
    ids = torch.arange(shape[0], device=corner[0].pixel.device)[:, None]
    for tap, size in zip(corner, shape[2:], strict=True):
        ids = ids * size + tap.pixel
    return ids.masked_fill_(reduce(torch.logical_or, (tap.outside for tap in corner)), -1)


def _input_gradient(grad: Tensor, shape: Sequence[int], axes: Sequence[Sequence[Tap]]) -> Tensor:
    """The gradient of each pixel, as rows."""
    # Each line of taps along the last axis is added exactly to the total so far, so at most four are held at once.
    pixels, total = shape[0] * math.prod(shape[2:]), None
    if all(len(taps) == 1 for taps in axes):
        return reduce_rows(pixel_rows([taps[0] for taps in axes], shape).flatten(), grad, pixels)
    for line in itertools.product(*axes[:-1]):
        corners = [(*line, tap) for tap in axes[-1]]
        ids = torch.stack([pixel_rows(corner, shape) for corner in corners]).flatten()
        weights = torch.stack([reduce(mul, (tap.weight for tap in corner)) for corner in corners])  # type: ignore[misc]
        total = reduce_rows(ids, (weights.flatten(1)[..., None] * grad).flatten(0, 1), pixels, base=total)
    assert total is not None
    return total


def _position_gradients(grad: Tensor, x: Tensor, axes: Sequence[Sequence[Tap]]) -> list[Tensor]:
    pixels, totals = _rows(x), [grad.new_zeros(taps[0].pixel.shape) for taps in axes]
    for corner in itertools.product(*axes):
        ids = pixel_rows(corner, x.shape)
        dot = sum_in_pairs(pixels.index_select(0, ids.clamp(min=0).flatten()).mul_(grad)).view(ids.shape)
        for moving, total in enumerate(totals):
            term = dot
            for axis, tap in enumerate(corner):
                term = term * (tap.slope if axis == moving else tap.weight)
            # Masked, not multiplied by zero: the row read in place of one outside may hold a NaN.
            total.add_(term.masked_fill_(ids < 0, 0))
    return totals


def _check(op: str, rank: int, grad: Tensor, x: Tensor, grid: Tensor, mode: int, padding: int) -> None:
    require_floating(op, x)
    require(
        x.dim() == grid.dim() == rank + 2 and len(grid) == len(x) and grid.shape[-1] == rank,
        op,
        f"the input and the grid must have {rank + 2} dimensions and one batch size, and the grid {rank} "
        f"coordinates, but their shapes are {list(x.shape)} and {list(grid.shape)}",
    )
    require_same_type(op, "the grid", grid, x)
    require_gradient(op, grad, x, grid.shape[1:-1])
    require(mode in list(Mode) and padding in list(Padding), op, f"there is no mode {mode} with padding mode {padding}")
    require(mode != Mode.BICUBIC or rank == 2, op, "bicubic interpolation needs an input of 4 dimensions")
