"""`interpolate` in all its modes, one axis at a time. `resampling.py` has the weights."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import layout_of
from samebits.frameworks.torch.overrides.portable import core, resampling
from samebits.frameworks.torch.overrides.portable.bands import transform, transform_back
from samebits.frameworks.torch.overrides.portable.core import FLOATS, REAL
from samebits.frameworks.torch.overrides.portable.records import Entry, covers
from samebits.frameworks.torch.overrides.portable.resampling import Axis, Filter

# Each repeat is one more pass over the result.
_MOST_REPEATS = 4


def _axes(sizes: Sequence[int], results: Sequence[int], *options: bool | float | None) -> list[Axis]:
    """`options` are `align_corners`, in the modes that have it, and then the factors that were given."""
    has_alignment = bool(options) and isinstance(options[0], bool)
    factors = (*options[has_alignment:], None, None, None)
    return list(map(Axis, sizes, results, [has_alignment and bool(options[0])] * len(sizes), factors))


def _mix(weigh: Filter, x: Tensor, axes: list[Axis]) -> Tensor:
    bands = list(map(weigh, axes))
    if x.dtype in FLOATS:
        return transform(x, bands, x.dtype)
    mixed = transform(core.map("copy", REAL, x), bands, torch.float32)
    core.map("clamp", mixed, mixed, 0, 255)
    return mixed.round_().to(torch.uint8)


def _select(x: Tensor, axis: int, inputs: NDArray[np.int64]) -> Tensor:
    """`index_select`, which is slow along the last axis, and has no quick way to repeat each input."""
    out = core.empty((*x.shape[:axis], len(inputs), *x.shape[axis + 1 :]), x.dtype)
    repeats, is_last = len(inputs) // x.shape[axis], axis == x.dim() - 1
    if (
        x.dtype in FLOATS
        and repeats <= _MOST_REPEATS
        and np.array_equal(inputs, np.arange(x.shape[axis]).repeat(repeats))
    ):
        for target in out.unflatten(axis, (-1, repeats)).unbind(axis + 1):
            core.map("copy", target, x)
        return out
    places = torch.from_numpy(inputs).to(x.device)
    if is_last:
        return torch.gather(x, axis, places.expand(out.shape), out=out)
    return torch.index_select(x, axis, places, out=out)


def _pick(is_exact: bool, x: Tensor, axes: list[Axis]) -> Tensor:
    order = list(core.image_order(x) or range(x.dim()))
    x = x.permute(order).contiguous()
    # The last axis is the slowest to select along, so it goes while the tensor is still small.
    for number, axis in reversed(list(enumerate(axes, order.index(2)))):
        x = _select(x, number, resampling.nearest_inputs(axis, is_exact))
    return x.movedim(order.index(1), 1)


def upsample(
    rank: int,
    resize: Callable[[Tensor, list[Axis]], Tensor],
    takes_bytes: bool,
    x: Tensor,
    results: Sequence[int],
    *options: bool | float | None,
) -> Any:
    with internals.without_torch_function():
        if not core.is_ordinary(x) or not (x.dtype in FLOATS or (takes_bytes and x.dtype is torch.uint8)):
            return None
        if x.dim() != rank + 2 or len(results) != rank or min(*x.shape[1:], *results) <= 0:
            return None
        out = resize(x, _axes(x.shape[2:], results, *options))
        return out.contiguous(memory_format=layout_of(x, rank))


def upsample_backward(
    weigh: Filter, grad: Tensor, results: Sequence[int], shape: Sequence[int], *options: bool | float | None
) -> Any:
    return transform_back(grad, list(map(weigh, _axes(shape[2:], results, *options))), grad.dtype)


def _cover(op: str, rank: int, weigh: Filter, pick: Callable[[Tensor, list[Axis]], Tensor] | None = None) -> None:
    # Rehearsals are for floats, and would double the cost of resizing images that each have a size of their own.
    covers(op, entry=Entry.DIRECT)(partial(upsample, rank, pick or partial(_mix, weigh), bool(pick) or rank == 2))
    covers(f"{op}_backward")(partial(upsample_backward, weigh))


for _rank, _name in enumerate(("linear1d", "bilinear2d", "trilinear3d"), 1):
    _cover(f"upsample_{_name}", _rank, resampling.linear)
    for _op, _is_exact in ((f"upsample_nearest{_rank}d", False), (f"_upsample_nearest_exact{_rank}d", True)):
        _cover(_op, _rank, partial(resampling.nearest, is_exact=_is_exact), partial(_pick, _is_exact))
_cover("upsample_bicubic2d", 2, resampling.cubic)
_cover("_upsample_bilinear2d_aa", 2, resampling.antialiased_linear)
_cover("_upsample_bicubic2d_aa", 2, resampling.antialiased_cubic)
_cover("_upsample_lanczos2d_aa", 2, resampling.antialiased_lanczos)
