"""`grid_sample` and its gradients, a corner at a time. A border of zeros stands for all outside an image."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.fallbacks.arithmetic import reduce_rows, widened
from samebits.frameworks.torch.overrides.fallbacks.grid_taps import Mode, Padding, taps_along
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.records import covers

# With fewer channels, a pixel's row does not fill a vector, and each channel is kept as a plane. That changes no bit.
_FEWEST_IN_A_ROW = 8
Factor = Tensor | float


class _Tap(NamedTuple):
    """Along one axis, one pixel for each sample and point, counted from the border."""

    pixel: Tensor
    weight: Factor
    # The derivative of the weight by the position, in pixels.
    slope: Factor


def _taps(coordinates: Tensor, size: int, mode: int, padding: int, aligns: bool) -> tuple[list[_Tap], Factor]:
    """The taps along one axis, and the derivative of the position by the coordinate."""
    if mode == Mode.BILINEAR:
        low, high, *weights, speed = core.map("linear_taps", [REAL] * 5, coordinates, size, aligns, padding)
        return [_Tap(low, weights[0], -1), _Tap(high, weights[1], 1)], speed
    taps, speed = taps_along(widened(coordinates), size, mode, padding, aligns)
    real = core.real_type(coordinates)
    return [_Tap(*core.map("bordered_tap", [real] * 3, x.pixel, size, x.weight, x.slope)) for x in taps], speed


class _Sampling:
    """One call. Its tensors of pixels and of points have the axes [place, channel], in one of two layouts."""

    def __init__(self, x: Tensor, grid: Tensor, *options: Any) -> None:
        self.x, self.real, self.sizes = x, core.real_type(x), [size + 2 for size in x.shape[2:]]
        self.has_rows = x.shape[1] >= _FEWEST_IN_A_ROW
        # A grid lists its coordinates from the last axis to the first.
        coordinates = grid.flatten(1, -2).unbind(-1)[::-1]
        each = (_taps(at, size, *options) for at, size in zip(coordinates, x.shape[2:], strict=True))
        self.axes, self.speeds = zip(*each, strict=True)

    def empty(self, places: int) -> Tensor:
        return core.empty((places, self.x.shape[1]), self.real, None if self.has_rows else (1, 0))

    def as_images(self, places: Tensor, sizes: Sequence[int]) -> Tensor:
        return places.view(len(self.x), *sizes, -1).movedim(-1, 1)

    def inside(self, pixels: Tensor) -> Tensor:
        return self.as_images(pixels, self.sizes)[(slice(None), slice(None), *[slice(1, -1)] * len(self.sizes))]

    def pixels(self) -> Tensor:
        pixels = self.empty(len(self.x) * math.prod(self.sizes)).zero_()
        core.map("copy", self.inside(pixels), self.x)
        return pixels

    def corners(self) -> Iterator[tuple[tuple[_Tap, ...], Tensor]]:
        """One tap of each axis, and the pixels that they pick."""
        exact = torch.float32 if len(self.x) * math.prod(self.sizes) < 2**24 else torch.float64
        samples = torch.arange(len(self.x), device="cpu")[:, None]
        for corner in itertools.product(*self.axes):
            ids = samples
            for tap, size in zip(corner, self.sizes, strict=True):
                ids = core.map("multiply_add", exact, ids, size, tap.pixel)
            yield corner, ids.reshape(-1).long()

    def read(self, pixels: Tensor, ids: Tensor) -> Tensor:
        if self.has_rows:
            return pixels.index_select(0, ids)
        return pixels.T.gather(1, ids.expand(pixels.shape[1], -1)).T


def _product(first: Factor, *others: Factor) -> Any:
    for other in others:
        first = core.map("multiply", REAL, first, other)
    return first


@covers("grid_sampler_2d", "grid_sampler_3d", "_grid_sampler_2d_cpu_fallback")
def grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Any:
    if mode not in list(Mode) or padding not in list(Padding):
        return None
    if not (out := core.empty((*x.shape[:2], *grid.shape[1:-1]), x.dtype)).numel():
        return out
    sampling = _Sampling(x, grid, mode, padding, align_corners)
    pixels, total = sampling.pixels(), sampling.empty(math.prod(grid.shape[:-1]))
    for number, (corner, ids) in enumerate(sampling.corners()):
        weight = _product(*(tap.weight for tap in corner)).reshape(-1, 1)
        core.map("multiply_add", total, sampling.read(pixels, ids), weight, total if number else 0)
    return core.map("copy", out, sampling.as_images(total, out.shape[2:]))


@covers("grid_sampler_2d_backward", "grid_sampler_3d_backward", "_grid_sampler_2d_cpu_fallback_backward")
def grid_sample_backward(
    grad: Tensor, x: Tensor, grid: Tensor, mode: int, padding: int, aligns: bool, wanted: Sequence[bool] = (True, True)
) -> Any:
    """As in PyTorch, only the input's gradient is None if it is not wanted."""
    of_input, of_grid = x.new_zeros(x.shape) if wanted[0] else None, grid.new_zeros(grid.shape)
    if not grad.numel():
        return of_input, of_grid
    sampling = _Sampling(x, grid, mode, padding, aligns)
    given, count = sampling.empty(math.prod(grid.shape[:-1])), len(x) * math.prod(sampling.sizes)
    core.map("copy", sampling.as_images(given, grad.shape[2:]), grad)
    pixels = sampling.pixels() if wanted[1] and mode != Mode.NEAREST else None
    terms, sums, totals = core.empty(given.shape, given.dtype), None, [0] * len(sampling.axes)
    for corner, ids in sampling.corners():
        if of_input is not None:
            core.map("multiply", terms, given, _product(*(tap.weight for tap in corner)).reshape(-1, 1))
            sums = reduce_rows(ids, terms, count, base=sums)
        if pixels is not None:
            read = sampling.read(pixels, ids)
            dots = core.sum("multiply", REAL, (1,), False, read, given) if x.shape[1] > 1 else _product(read, given)
            for moving, tap in enumerate(corner):
                others = (other.weight for other in corner if other is not tap)
                term = _product(dots.reshape(len(x), -1), *others)
                totals[moving] = core.map("multiply_add", REAL, term, tap.slope, totals[moving])
    if of_input is not None and sums is not None:
        core.map("copy", of_input, sampling.inside(sums))
    if pixels is not None:
        parts = of_grid.flatten(1, -2).unbind(-1)[::-1]
        for part, total, speed in zip(parts, totals, sampling.speeds, strict=True):
            core.map("multiply", part, total, speed)
    return of_input, of_grid
