"""Linear maps along the axes of a tensor, in which each result reads a few inputs: pooling, resizing, their gradients.

A result is one chain of FMAs from zero over its inputs in ascending order, plus zero. An input with a weight of zero is
left out.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL

# A longer product is cut into several chains.
_LONGEST_CHAIN = 8192
# How many results one product gives. Few are taken whole.
_BLOCK, _FEW = 16, 48


class _Block(NamedTuple):
    """A rectangle of a band's matrix, zeros included."""

    first_result: int
    first_input: int
    weights: Tensor
    continues: bool


class Band:
    """A sparse matrix from `size` inputs to `count` results."""

    def __init__(self, count: int, size: int, results: ArrayLike, inputs: ArrayLike, weights: ArrayLike) -> None:
        """The last three broadcast. Weights for one place are added in order in float64, and rounded when used."""
        results, inputs, weights = (x.ravel() for x in np.broadcast_arrays(results, inputs, weights))
        places, which = np.unique(results * size + inputs, return_inverse=True)
        merged = np.bincount(which, weights, len(places))
        self.count, self.size, self._weights = count, size, merged[merged != 0]
        self._blocks: dict[tuple[torch.dtype, torch.device], list[_Block]] = {}
        self._results, self._inputs = np.divmod(places[merged != 0], size)

    @cached_property
    def transposed(self) -> "Band":
        return Band(self.size, self.count, self._inputs, self._results, self._weights)

    @cached_property
    def is_identity(self) -> bool:
        is_diagonal = self.count == self.size == len(self._weights) and (self._results == self._inputs).all()
        return bool(is_diagonal and (self._weights == 1).all())

    def by_blocks(self, x: Tensor, before: int, after: int, out: Tensor) -> None:
        """Map the middle axis of `x`, whose memory has the shape [before, size, after], into the memory of `out`.

        It multiplies by weights of zero too. That changes no bit, unless one meets an infinity or NaN and gives a NaN.
        """
        wide = out if self.size <= _LONGEST_CHAIN or core.is_wide(out) else core.map("copy", REAL, out)
        if (kind := (core.real_type(x), x.device)) not in self._blocks:
            self._blocks[kind] = self._cut_into_blocks(*kind)
        for block in self._blocks[kind]:
            self._multiply(block, x, before, after, wide)
        if wide is not out:
            core.map("copy", out, wide)

    def by_taps(self, x: Tensor, before: int, after: int, out: Tensor) -> None:
        """Likewise, but slowly, and with no product by a weight of zero."""
        x = x.as_strided((before, self.size, after), (self.size * after, after, 1))
        total = core.empty((before, self.count, after), core.real_type(x)).zero_()
        taps = np.arange(len(self._results)) - np.searchsorted(self._results, self._results)
        for tap in range(taps.max(initial=-1) + 1):
            results, inputs, weights = (
                torch.from_numpy(values[taps == tap]).to(x.device)
                for values in (self._results, self._inputs, self._weights)
            )
            terms = x.index_select(1, inputs), weights[:, None].to(total.dtype), total.index_select(1, results)
            total.index_copy_(1, results, core.map("multiply_add", REAL, *terms))
        core.map("add", (out, 0, total.shape, total.stride()), total, 0)

    def _multiply(self, block: _Block, x: Tensor, before: int, after: int, out: Tensor) -> None:
        count, span = block.weights.shape
        source, target = block.first_input * after, block.first_result * after
        x_step, out_step = self.size * after, self.count * after
        if after < 4:
            core.contract(
                (out, target, (after, before, count), (1, out_step, after)),
                (x, source, (after, before, span), (1, x_step, after)),
                (block.weights, 0, (after, span, count), (0, 1, span)),
                *(1, 1, 1, None, block.continues),
            )
        else:
            core.contract(
                (out, target, (before, count, after), (out_step, after, 1)),
                (block.weights, 0, (before, count, span), (0, span, 1)),
                (x, source, (before, span, after), (x_step, after, 1)),
                *(1, 1, 1, None, block.continues),
            )

    def _cut_into_blocks(self, real: torch.dtype, device: torch.device) -> list[_Block]:
        length = _FEW if self.count <= _FEW else _BLOCK
        firsts, blocks = range(0, self.count, length), []
        bounds = np.searchsorted(self._results, [*firsts, self.count])
        for first, begin, end in zip(firsts, bounds, bounds[1:], strict=False):
            inputs = self._inputs[begin:end]
            low, high = (int(inputs.min()), int(inputs.max()) + 1) if end > begin else (0, 1)
            weights = np.zeros((min(length, self.count - first), high - low))
            weights[self._results[begin:end] - first, inputs - low] = self._weights[begin:end]
            for at in range(0, high - low, _LONGEST_CHAIN):
                part = torch.from_numpy(weights[:, at : at + _LONGEST_CHAIN].copy()).to(device, real)
                blocks.append(_Block(first, low + at, part, at > 0))
        return blocks


_Way = Callable[[Band, Tensor, int, int, Tensor], None]


def transform(x: Tensor, bands: Sequence[Band], dtype: torch.dtype) -> Tensor:
    """Map the last axes of `x` by one band each, from the last axis to the first."""
    return _in_turn(x, [(-1 - back, band) for back, band in enumerate(reversed(bands))], dtype)


def transform_back(grad: Tensor, bands: Sequence[Band], dtype: torch.dtype) -> Tensor:
    """The gradient of `transform`: the transposed bands, from the first axis to the last."""
    return _in_turn(grad, [(axis, band.transposed) for axis, band in enumerate(bands, -len(bands))], dtype)


def _in_turn(x: Tensor, steps: list[tuple[int, Band]], dtype: torch.dtype) -> Tensor:
    order = list((x.dim() == len(steps) + 2 and core.image_order(x)) or range(x.dim()))
    if not (steps := [(axis, band) for axis, band in steps if not band.is_identity]):
        copy: Tensor = core.map("copy", core.empty(x.shape, dtype, order), x)
        return copy
    if not (x if order[1] == 1 else x.permute(order)).is_contiguous():
        x = core.map("copy", core.empty(x.shape, core.real_type(x), order), x)
    out = _run(Band.by_blocks, x, steps, dtype, order)
    has_nan = math.isnan(core.maximum("copy", REAL, None, False, out).item())
    return _run(Band.by_taps, x, steps, dtype, order) if has_nan else out


def _run(way: _Way, x: Tensor, steps: list[tuple[int, Band]], dtype: torch.dtype, order: list[int]) -> Tensor:
    for number, (axis, band) in enumerate(steps, 1):
        shape, place = list(x.shape), order.index(axis % x.dim())
        shape[axis] = band.count
        out = core.empty(shape, dtype if number == len(steps) else core.real_type(x), order)
        if not x.numel():
            out.zero_()
        elif out.numel():
            before, after = (math.prod(shape[other] for other in side) for side in (order[:place], order[place + 1 :]))
            way(band, x, before, after, out)
        x = out
    return x
