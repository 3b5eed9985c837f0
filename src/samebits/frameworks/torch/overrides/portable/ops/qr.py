"""The QR factorization by Householder's reflections, with LAPACK's signs, a panel of columns at a time."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.records import Entry, covers

# It decides the order of the arithmetic, so it is part of the format.
_PANEL = 32


class _Reflections(NamedTuple):
    """The product I + V T V' of a panel's reflections, for each matrix of a batch."""

    vectors: Tensor
    triangle: Tensor

    def apply(self, x: Tensor, is_transposed: bool) -> None:
        triangle = self.triangle.mT if is_transposed else self.triangle
        core.map("add", x, x, _product(self.vectors, _product(triangle, _product(self.vectors.mT, x))))


def _product(a: Tensor, b: Tensor) -> Any:
    return core.contract(REAL, a, b, 1, 1, 1)


def _factor(panel: Tensor) -> _Reflections:
    """Overwrite the upper triangle of a panel with R's."""
    batch, _, width = panel.shape
    vectors, triangle = (
        core.empty(panel.shape, torch.float32).zero_(),
        core.empty((batch, width, width), torch.float32).zero_(),
    )
    vectors.diagonal(0, 1, 2).fill_(1)
    for j in range(width):
        column, vector = panel[:, j:, j : j + 1], vectors[:, j:, j : j + 1]
        head, tail, weight = column[:, :1], column[:, 1:], triangle[:, j : j + 1, j : j + 1]
        # In these units, no square that matters overflows or underflows.
        unit = core.maximum("binade", REAL, (1,), True, column)
        scaled = core.map("divide", vector[:, 1:], tail, unit)
        squares = core.sum("square", REAL, (1,), True, scaled)
        divisor = core.map("householder", [head, weight, REAL], head, squares, unit)[2]
        core.map("divide", scaled, scaled, divisor)
        if j + 1 < width:
            rest = panel[:, j:, j + 1 :]
            core.map("multiply_add", rest, vector, core.map("multiply", REAL, _product(vector.mT, rest), weight), rest)
    overlaps = _product(vectors.mT, vectors)
    for j in range(1, width):
        earlier = _product(triangle[:, :j, :j], overlaps[:, :j, j : j + 1])
        core.map("multiply", triangle[:, :j, j : j + 1], earlier, triangle[:, j : j + 1, j : j + 1])
    return _Reflections(vectors, triangle)


@covers("linalg_qr", entry=Entry.CHECKED)
def qr(a: Tensor, mode: str = "reduced") -> Any:
    if a.dim() < 2 or a.dtype is not torch.float32 or mode not in ("reduced", "complete", "r"):
        return None
    *batch, rows, columns = a.shape
    count, rank = math.prod(batch), min(rows, columns)
    r = core.empty(a.shape, torch.float32).copy_(a).view(count, rows, columns)
    panels = {}
    for start in range(0, rank if count else 0, _PANEL):
        end = min(start + _PANEL, rank)
        # Rows that are a large power of two apart would share a few lines of the cache.
        panel = core.empty((count, rows - start, end - start), torch.float32).copy_(r[:, start:, start:end])
        panels[start] = _factor(panel)
        r[:, start:, start:end].copy_(panel)
        if end < columns:
            panels[start].apply(r[:, start:, end:], is_transposed=True)
    kept = rows if mode == "complete" else rank
    r = _by_columns(batch, r[:, :kept].triu())
    if mode == "r":
        return core.empty((0,), torch.float32), r
    q = core.empty((count, rows, kept), torch.float32).zero_()
    q.diagonal(0, 1, 2).fill_(1)
    for start in reversed(panels):
        panels[start].apply(q[:, start:, start:], is_transposed=False)
    return _by_columns(batch, q), r


def _by_columns(batch: list[int], matrices: Tensor) -> Tensor:
    """A copy in LAPACK's layout, which PyTorch passes on."""
    shape, axes = (*batch, *matrices.shape[1:]), len(batch)
    return core.empty(shape, torch.float32, (*range(axes), axes + 1, axes)).copy_(matrices.view(shape))
