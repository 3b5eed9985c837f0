"""Which inputs `interpolate` reads along one axis, and with what weights.

NumPy computes them here by single IEEE operations, which are the same on every machine.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samebits.frameworks.torch.overrides.portable.bands import Band

Reals = NDArray[np.floating[Any]]


class Axis(NamedTuple):
    size: int
    results: int
    align_corners: bool
    # The user's `scale_factor`, if it is to be used in place of the ratio of the sizes.
    factor: float | None

    @property
    def scale(self) -> float:
        """Inputs for each result."""
        if self.align_corners:
            return (self.size - 1) / (self.results - 1) if self.results > 1 else 0.0
        return 1 / self.factor if self.factor is not None and self.factor > 0 else self.size / self.results

    def positions(self) -> Reals:
        at = np.arange(self.results, dtype=np.float64)[:, None]
        return at * self.scale if self.align_corners else (at + 0.5) * self.scale - 0.5

    def band(self, inputs: NDArray[Any], weights: Reals | float) -> Band:
        """From one row for each result. An input beyond an edge stands for the one at that edge."""
        inside = inputs.clip(0, self.size - 1).astype(np.int64)
        return Band(self.results, self.size, np.arange(self.results)[:, None], inside, weights)


Filter = Callable[[Axis], Band]


@lru_cache(256)
def nearest_inputs(axis: Axis, is_exact: bool) -> NDArray[np.int64]:
    """The input that each result copies. The product is rounded to float32, so that the choice is PyTorch's."""
    at = np.arange(axis.results)
    if not is_exact and axis.results in (axis.size, 2 * axis.size):
        return at * axis.size // axis.results
    positions = ((at + 0.5 * is_exact) * float(np.float32(axis.scale))).astype(np.float32)
    return positions.astype(np.int64).clip(max=axis.size - 1)


@lru_cache(256)
def nearest(axis: Axis, is_exact: bool) -> Band:
    return axis.band(nearest_inputs(axis, is_exact)[:, None], 1.0)


def _triangle(distance: Reals) -> Reals:
    return (1 - distance).clip(min=0)


def _keys(distance: Reals, a: float) -> Reals:
    near = (distance * (a + 2) - (a + 3)) * distance * distance + 1
    far = (distance - 1) * (distance - 2) * (distance - 2) * a
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def _sinc(x: Reals) -> Reals:
    """sin(pi x) / (pi x), by a series about the nearest integer, since libm's sine varies."""
    whole = np.rint(x)
    angle, series = (x - whole) * math.pi, np.ones_like(x)
    for n in range(22, 0, -2):
        series = 1 - series * (angle * angle) / (n * (n + 1))
    return np.where(whole == 0, series, (1 - whole % 2 * 2) * series * (x - whole) / x.clip(min=0.5))


def _lanczos(distance: Reals) -> Reals:
    return np.where(distance < 3, _sinc(distance) * _sinc(distance / 3), 0)


@lru_cache(256)
def linear(axis: Axis) -> Band:
    # PyTorch copies an axis that keeps its size, whatever the factor.
    positions = (axis._replace(factor=None) if axis.size == axis.results else axis).positions().clip(0, axis.size - 1)
    inputs = np.floor(positions) + np.arange(2)
    return axis.band(inputs, _triangle(abs(inputs - positions)))


@lru_cache(256)
def cubic(axis: Axis) -> Band:
    positions = axis.positions()
    inputs = np.floor(positions) + np.arange(-1, 3)
    return axis.band(inputs, _keys(abs(inputs - positions), -0.75))


@lru_cache(256)
def _antialiased(radius: int, shape: Callable[[Reals], Reals], axis: Axis) -> Band:
    """A filter that is stretched when shrinking, and normalized within the image."""
    scale = axis.scale if axis.size != axis.results else 1.0
    stretch, centres = max(scale, 1.0), (np.arange(axis.results)[:, None] + 0.5) * scale
    reach = radius * stretch
    inputs = np.floor(centres - reach + 0.5).clip(min=0) + np.arange(min(2 * math.ceil(reach) + 1, axis.size))
    weights = np.where(inputs < axis.size, shape(abs(inputs - centres + 0.5) / stretch), 0)
    # Unlike `sum`, `cumsum` adds in order.
    totals = weights.cumsum(1)[:, -1:]
    return axis.band(inputs, weights / np.where(totals == 0, 1, totals))


antialiased_linear = partial(_antialiased, 1, _triangle)
antialiased_cubic = partial(_antialiased, 2, partial(_keys, a=-0.5))
antialiased_lanczos = partial(_antialiased, 3, _lanczos)
