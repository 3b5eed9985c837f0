"""Distances between all pairs of points, from exact sums, and the cross product."""

import math
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.fallbacks.arithmetic import widened
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.records import covers


def _distances(a: Tensor, b: Tensor, p: float) -> Any:
    pairs = a.unsqueeze(-2), b.unsqueeze(-3)
    if p == math.inf and a.shape[-1]:
        return core.maximum("gap", REAL, (-1,), False, *pairs)
    if p == 1:
        return core.sum("gap", REAL, (-1,), False, *pairs)
    if p == 2:
        return core.map("sqrt", REAL, core.sum("squared_difference", REAL, (-1,), False, *pairs))
    total = core.sum("power_of_gap", REAL, (-1,), False, *pairs, p)
    return core.map("pow", total, total, 1 / p) if 0 < p < math.inf else total


def _gradient(grad: Tensor, a: Tensor, b: Tensor, p: float, distances: Tensor) -> Any:
    """With respect to `a`."""
    inputs = grad.unsqueeze(-1), a.unsqueeze(-2), b.unsqueeze(-3)
    if p in (0, 1):
        total = core.sum("manhattan_backward", REAL, (-2,), False, *inputs)
        return total if p else total.zero_()
    if p == 2:
        return core.sum("euclidean_backward", REAL, (-2,), False, *inputs, distances.unsqueeze(-1))
    return core.sum("minkowski_backward", REAL, (-2,), False, *inputs, distances.unsqueeze(-1), p)


@covers("_cdist_forward")
def cdist(a: Tensor, b: Tensor, p: float, compute_mode: int | None) -> Any:
    return _distances(a, b, p)


covers("_cdist_backward")(_gradient)


def _pairs(x: Tensor) -> tuple[Tensor, ...]:
    return torch.triu_indices(len(x), len(x), 1, device=x.device).unbind()


@covers("_pdist_forward")
def pdist(x: Tensor, p: float = 2) -> Any:
    return _distances(x, x, p)[_pairs(x)]


@covers("_pdist_backward")
def pdist_backward(grad: Tensor, x: Tensor, p: float, distances: Tensor) -> Any:
    rows, columns = _pairs(x)
    squares = x.new_zeros(2, len(x), len(x))
    squares[:, rows, columns] = squares[:, columns, rows] = torch.stack([grad, distances])
    return _gradient(squares[0], x, x, p, squares[1])


@covers("linalg_cross")
def cross(a: Tensor, b: Tensor, *, dim: int = -1) -> Any:
    a, b = widened(a), widened(b)
    return a.roll(-1, dim) * b.roll(1, dim) - a.roll(1, dim) * b.roll(-1, dim)
