"""Average pooling, plain and adaptive: a window's sum, taken one axis at a time, divided by its count."""

from collections.abc import Sequence
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from samebits.frameworks.torch.overrides.destinations import deliver
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.bands import Band, transform, transform_back
from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.records import covers

Integers = NDArray[np.int64]


class Windows(NamedTuple):
    """The windows along one axis, and how many elements each one counts as."""

    band: Band
    counts: Integers


def _between(starts: Integers, ends: Integers, size: int) -> Band:
    inputs = starts[:, None] + np.arange((ends - starts).max(initial=0))
    return Band(len(starts), size, np.arange(len(starts))[:, None], inputs.clip(max=size - 1), inputs < ends[:, None])


@lru_cache(256)
def _sliding(size: int, length: int, step: int, pad: int, *, ceil_mode: bool, counts_padding: bool) -> Windows:
    starts = np.arange(_window_count(size, length, step, pad, ceil_mode)) * step - pad
    ends = (starts + length).clip(max=size + pad)
    first, stop = starts.clip(min=0), ends.clip(max=size)
    return Windows(_between(first, stop, size), ends - starts if counts_padding else stop - first)


@lru_cache(256)
def _adaptive(size: int, count: int) -> Windows:
    at = np.arange(count)
    starts, ends = at * size // max(count, 1), -(-(at + 1) * size // max(count, 1))
    return Windows(_between(starts, ends, size), ends - starts)


def _window_count(size: int, span: int, step: int, pad: int, ceil_mode: bool) -> int:
    count = (size + 2 * pad - span + (step - 1 if ceil_mode else 0)) // step + 1
    # No window starts in the padding at the end.
    return count - (ceil_mode and (count - 1) * step >= size + pad)


def _for_each_axis(rank: int, *options: Sequence[int]) -> list[list[int]]:
    """Options that may give one number for all axes, with one for each."""
    return [[*values] * (rank // len(values)) for values in options]


def _divisors(axes: Sequence[Windows]) -> Tensor | int:
    counts = reduce(np.multiply.outer, (axis.counts for axis in axes))
    return int(counts.flat[0]) if counts.size and counts.min() == counts.max() else torch.from_numpy(counts.astype("f"))


def _average(x: Tensor, axes: Sequence[Windows], divisor: int | None = None) -> Any:
    sums = transform(x, [axis.band for axis in axes], core.real_type(x))
    return core.map("divide", sums if core.is_wide(x) else x.dtype, sums, divisor or _divisors(axes))


def _share(grad: Tensor, axes: Sequence[Windows], divisor: int | None = None) -> Tensor:
    shares = core.map("divide", REAL, grad, divisor or _divisors(axes))
    return transform_back(shares, [axis.band for axis in axes], grad.dtype)


def _sliding_axes(
    rank: int,
    x: Tensor,
    lengths: Sequence[int],
    steps: Sequence[int] = (),
    pads: Sequence[int] = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> tuple[list[Windows], int | None]:
    along = partial(_sliding, ceil_mode=ceil_mode, counts_padding=counts_padding)
    return list(map(along, x.shape[-rank:], *_for_each_axis(rank, lengths, steps or lengths, pads))), divisor


def avg_pool(rank: int, x: Tensor, *options: Any) -> Any:
    return _average(x, *_sliding_axes(rank, x, *options))


def avg_pool_backward(rank: int, grad: Tensor, x: Tensor, *options: Any) -> Any:
    return _share(grad, *_sliding_axes(rank, x, *options))


@covers("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def adaptive_avg_pool(x: Tensor, counts: Sequence[int]) -> Any:
    return _average(x, list(map(_adaptive, x.shape[-len(counts) :], counts)))


def adaptive_avg_pool_backward(rank: int, grad: Tensor, x: Tensor) -> Any:
    return _share(grad, list(map(_adaptive, x.shape[-rank:], grad.shape[-rank:])))


@covers("adaptive_avg_pool2d.out", "adaptive_avg_pool3d.out", alone=True)
def adaptive_avg_pool_into(x: Tensor, counts: Sequence[int], *, out: Tensor) -> Any:
    return deliver(adaptive_avg_pool(x, counts), out)


@covers("adaptive_avg_pool3d_backward.grad_input", alone=True)
def adaptive_avg_pool3d_backward_into(grad: Tensor, x: Tensor, *, grad_input: Tensor) -> Any:
    return deliver(adaptive_avg_pool_backward(3, grad, x), grad_input)


for _rank in (2, 3):
    covers(f"avg_pool{_rank}d")(partial(avg_pool, _rank))
    covers(f"avg_pool{_rank}d_backward")(partial(avg_pool_backward, _rank))
    covers(f"_adaptive_avg_pool{_rank}d_backward")(partial(adaptive_avg_pool_backward, _rank))
