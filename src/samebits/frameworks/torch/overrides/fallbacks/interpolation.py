"""The gradients of `interpolate`. Positions and weights are computed in the type that the forward kernel uses."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.fallbacks.arguments import require, require_floating, require_shape
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import layout_of, rounded, sum_in_pairs, widened
from samebits.frameworks.torch.overrides.fallbacks.cubics import cubic_weight, cubic_weights
from samebits.frameworks.torch.overrides.fallbacks.separable import Taps, spread, window_ids


class Axis(NamedTuple):
    # 0, 1, 2 ... for each output.
    outputs: Tensor
    size: int
    # Inputs for each output, already rounded to the type of `outputs`, which is `real`.
    scale: float
    real: type[np.float32] | type[np.float64]
    align_corners: bool

    def positions(self) -> Tensor:
        return self.outputs * self.scale if self.align_corners else (self.outputs + 0.5) * self.scale - 0.5

    def neighbours(self, positions: Tensor, first: int, stop: int) -> tuple[Tensor, Tensor]:
        """The inputs around each position, with edges repeated, and how far it lies past the one at or below it."""
        below = positions.floor().clamp(max=self.size - 1)
        ids = below.long()[:, None] + torch.arange(first, stop, device=positions.device)
        return ids.clamp(0, self.size - 1), (positions - below).clamp(0, 1)


# The ids and weights of `Taps`.
Filter = Callable[[Axis], tuple[Tensor, Tensor]]


def _linear(axis: Axis) -> tuple[Tensor, Tensor]:
    ids, offset = axis.neighbours(axis.positions().clamp(min=0), 0, 2)
    return ids, torch.stack([1 - offset, offset], dim=1)


def _cubic(axis: Axis) -> tuple[Tensor, Tensor]:
    ids, offset = axis.neighbours(axis.positions(), -1, 3)
    return ids, torch.stack(cubic_weights(offset), dim=1)


def _antialiased(radius: int, axis: Axis) -> tuple[Tensor, Tensor]:
    """A triangle of radius 1 or a cubic of radius 2, stretched when shrinking, and normalized within the image."""
    stretch = max(axis.scale, 1.0)
    support, centres = radius * stretch, (axis.outputs + 0.5) * axis.scale
    starts = (centres - support + 0.5).long().clamp(min=0)
    ends = (centres + support + 0.5).long().clamp(max=axis.size)
    ids = window_ids(starts, ends, min(2 * math.ceil(support) + 1, axis.size))
    distance = ((ids.to(centres.dtype) - centres[:, None] + 0.5) * float(axis.real(1 / stretch))).abs()
    if radius == 1:
        weights = 1 - distance
    else:
        weights = torch.where(distance < 1, cubic_weight(distance, True, -0.5), cubic_weight(distance, False, -0.5))
    weights.masked_fill_((distance >= radius) | (ids < 0), 0)
    totals = sum_in_pairs(weights.clone())[:, None]
    return ids, weights / totals.masked_fill(totals == 0, 1)


_FILTERS: dict[str, Filter] = {
    "linear": _linear,
    "cubic": _cubic,
    "antialiased linear": partial(_antialiased, 1),
    "antialiased cubic": partial(_antialiased, 2),
}


def interpolate_backward(
    grad: Tensor,
    output_size: Sequence[int],
    input_size: Sequence[int],
    align_corners: bool,
    *factors: float | None,
    name: str,
    rank: int,
    kind: str,
    keeps_layout: bool,
) -> Tensor:
    op, taps_of = name, _FILTERS[kind]
    require_floating(op, grad)
    require(
        len(output_size) == rank and len(input_size) == rank + 2 and min(*output_size, *input_size[2:]) > 0,
        op,
        f"expected {rank} positive spatial sizes, but input_size is {list(input_size)} "
        f"and output_size is {list(output_size)}",
    )
    require_shape(op, "grad_output", grad, (*input_size[:2], *output_size))
    layout = layout_of(grad, rank) if keeps_layout else torch.contiguous_format
    # CUDA's forward kernels copy when no size changes, whatever the factors. Otherwise they resample every axis.
    if list(output_size) == list(input_size[2:]):
        return rounded(grad, grad.dtype, layout)
    wide, axes = widened(grad), []
    real = np.float64 if wide.dtype == torch.float64 else np.float32
    for axis, outputs, size, factor in zip(
        range(-rank, 0), output_size, input_size[2:], (*factors, *[None] * rank), strict=False
    ):
        scale = _scale(real, size, outputs, align_corners, factor)
        if outputs != size or scale != 1:
            at = torch.arange(outputs, device=grad.device).to(wide.dtype)
            axes.append(Taps(axis, size, *taps_of(Axis(at, size, scale, real, align_corners))))
    return rounded(spread(wide, axes), grad.dtype, layout)


def _scale(
    real: type[np.float32] | type[np.float64], size: int, outputs: int, align_corners: bool, factor: float | None
) -> float:
    if align_corners:
        return float(real(size - 1) / real(outputs - 1)) if outputs > 1 else 0.0
    return float(real(1 / factor) if factor is not None and factor > 0 else real(size) / real(outputs))
