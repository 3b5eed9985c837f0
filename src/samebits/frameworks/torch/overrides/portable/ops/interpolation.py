"""`interpolate` in all its modes, one axis at a time. `resampling.py` has the weights."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import layout_of
from samebits.frameworks.torch.overrides.portable import core, resampling
from samebits.frameworks.torch.overrides.portable.bands import transform, transform_back
from samebits.frameworks.torch.overrides.portable.core import FLOATS, REAL
from samebits.frameworks.torch.overrides.portable.records import Entry, covers
from samebits.frameworks.torch.overrides.portable.resampling import Axis, Filter


def _axes(sizes: Sequence[int], results: Sequence[int], *options: bool | float | None) -> list[Axis]:
    """`options` are `align_corners`, in the modes that have it, and then the factors that were given."""
    has_alignment = bool(options) and isinstance(options[0], bool)
    factors = (*options[has_alignment:], None, None, None)
    return list(map(Axis, sizes, results, [has_alignment and bool(options[0])] * len(sizes), factors))


def _mix(weigh: Filter, x: Tensor, axes: list[Axis]) -> Tensor:
    bands = list(map(weigh, axes))
    if x.dtype in FLOATS:
        return transform(x, bands, x.dtype)
    mixed = transform(core.map("copy", REAL, x), bands, REAL)
    return core.map("clamp", mixed, mixed, 0, 255).round_().to(torch.uint8)


def _pick(is_exact: bool, x: Tensor, axes: list[Axis]) -> Tensor:
    # The last axis is the slowest to gather along, so it goes while the tensor is still small.
    for number, axis in reversed(list(enumerate(axes, 2))):
        inputs = torch.from_numpy(resampling.nearest_inputs(axis, is_exact))
        out = core.empty((*x.shape[:number], axis.results, *x.shape[number + 1 :]), x.dtype, core.image_order(x))
        x = torch.gather(x, number, inputs.view(-1, *[1] * (x.dim() - 1 - number)).expand(out.shape), out=out)
    return x


def upsample(
    rank: int,
    resize: Callable[[Tensor, list[Axis]], Tensor],
    takes_bytes: bool,
    x: Tensor,
    results: Sequence[int],
    *options: bool | float | None,
) -> Any:
    with internals.without_torch_function():
        if not core.is_on_cpu(x) or not (x.dtype in FLOATS or (takes_bytes and x.dtype is torch.uint8)):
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
