"""Which pixels `grid_sample` reads along one axis, with what weights, and how those change with the grid."""

from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.fallbacks.cubics import cubic_slopes, cubic_weights


class Mode(IntEnum):
    """PyTorch's numbers for how pixels are mixed."""

    BILINEAR = 0
    NEAREST = 1
    BICUBIC = 2


class Padding(IntEnum):
    """PyTorch's numbers for what lies outside the image."""

    ZEROS = 0
    BORDER = 1
    REFLECTION = 2


class Tap(NamedTuple):
    """One pixel for each point of the grid."""

    # Meaningless where the pixel is `outside`.
    pixel: Tensor
    outside: Tensor
    weight: Tensor | float
    # The derivative of the weight by the position, in pixels.
    slope: Tensor | float


def taps_along(
    coordinates: Tensor, size: int, mode: int, padding: int, align_corners: bool
) -> tuple[list[Tap], Tensor | float]:
    """The taps, and the derivative of the position by the coordinate. A position that is not finite reads nothing."""
    positions = (coordinates + 1) * 0.5 * (size - 1) if align_corners else _fused(coordinates + 1, size) * 0.5
    speed = (size - align_corners) / 2
    if mode == Mode.BICUBIC:
        # Padding applies to each of the four pixels here, and to the position in the other modes.
        below = positions.floor()
        offset = positions - below
        below = below.masked_fill(offset.isnan(), torch.nan)
        return [
            _tap(_padded(below + step, size, padding, align_corners)[0], size, weight, slope)
            for step, weight, slope in zip(range(-1, 3), cubic_weights(offset), cubic_slopes(offset), strict=True)
        ], speed
    positions, direction = _padded(positions, size, padding, align_corners)
    if mode == Mode.NEAREST:
        return [_tap(positions.round(), size, 1.0, 0.0)], 0.0
    below = positions.floor()
    above = below + 1
    return [_tap(below, size, above - positions, -1.0), _tap(above, size, positions - below, 1.0)], direction * speed


def _fused(x: Tensor, size: int) -> Tensor:
    """`x * size - 1` rounded once, as the forward kernel's fused multiply-add gives it.

    A second rounding would move a position that lies between two pixels, and "nearest" would credit the wrong one.
    """
    if x.dtype is torch.float32:
        return (x.double() * size - 1).float()
    high = x.float().double()
    low = (x - high).nan_to_num(0, 0, 0)
    return (high * size - 1 + low * size).to(x.dtype)


def _padded(positions: Tensor, size: int, padding: int, align_corners: bool) -> tuple[Tensor, Tensor | float]:
    """Positions brought into the image, and their derivatives: 1, -1 where mirrored, or 0 where held at an edge."""
    if padding == Padding.ZEROS:
        return positions, 1.0
    direction = torch.ones_like(positions)
    edge, span = (0.0, size - 1) if align_corners else (-0.5, size)
    if padding == Padding.REFLECTION and span:
        from_edge = positions - edge
        within = from_edge.abs().fmod(2 * span)
        returning = within >= span
        positions = torch.where(returning, 2 * span - within, within) + edge
        direction.masked_fill_(returning != (from_edge < 0), -1)
    direction.masked_fill_((positions <= 0) | (positions >= size - 1), 0)
    return positions.clamp(0, size - 1), direction


def _tap(pixel: Tensor, size: int, weight: Tensor | float, slope: Tensor | float) -> Tap:
    # Devices disagree on the integer for a float that is out of range.
    index = pixel.nan_to_num(-1).clamp(-1, 2 * size).long()
    return Tap(index, (index < 0) | (index >= size), weight, slope)
