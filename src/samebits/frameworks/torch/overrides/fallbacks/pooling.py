"""The gradients of average and max pooling."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.fallbacks.arguments import (
    each_axis,
    require,
    require_floating,
    require_gradient,
    require_planes,
    require_shape,
)
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import layout_of, reduce_rows, rounded, widened
from samebits.frameworks.torch.overrides.fallbacks.separable import Taps, spread, window_ids


def adaptive_average_backward(grad: Tensor, x: Tensor, *, rank: int) -> Tensor:
    _check(f"adaptive_avg_pool{rank}d_backward", rank, grad, x)
    axes, counts = [], []
    for axis in range(-rank, 0):
        size, outputs = x.shape[axis], max(grad.shape[axis], 1)
        at = torch.arange(grad.shape[axis], device=x.device)
        starts, ends = at * size // outputs, ((at + 1) * size + outputs - 1) // outputs
        longest = -(-size // outputs) + bool(size % outputs)
        axes.append(Taps(axis, size, window_ids(starts, ends, longest)))
        counts.append(ends - starts)
    return rounded(
        _share(grad, _volumes(counts), axes), x.dtype, layout_of(x, 2) if rank == 2 else torch.contiguous_format
    )


def avg_pool3d_backward(
    grad: Tensor,
    x: Tensor,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Tensor:
    op = "avg_pool3d_backward"
    _check(op, 3, grad, x)
    require(divisor_override != 0, op, "divisor_override must not be zero")
    windows = zip(
        each_axis(op, "kernel_size", kernel_size, 3),
        each_axis(op, "stride", stride or kernel_size, 3),
        each_axis(op, "padding", padding, 3),
        strict=True,
    )
    axes, counts = [], []
    for axis, (length, step, pad) in enumerate(windows, -3):
        require(length > 0 and step > 0, op, f"kernel_size and stride must be positive, but hold {length} and {step}")
        require(0 <= 2 * pad <= length, op, f"padding must be from 0 to half of {length}, but it is {pad}")
        size = x.shape[axis]
        starts = torch.arange(_window_count(size, length, step, pad, ceil_mode), device=x.device) * step - pad
        ends = (starts + length).clamp(max=size + pad)
        first, stop = starts.clamp(min=0), ends.clamp(max=size)
        axes.append(Taps(axis, size, window_ids(first, stop, min(length, size))))
        counts.append(ends - starts if count_include_pad else stop - first)
    require_gradient(op, grad, x, [len(taps.ids) for taps in axes])
    divisor = _volumes(counts) if divisor_override is None else torch.full((), divisor_override, device=x.device)
    return rounded(_share(grad, divisor, axes), x.dtype)


def _window_count(size: int, length: int, step: int, pad: int, ceil_mode: bool) -> int:
    count = (size + 2 * pad - length + (step - 1 if ceil_mode else 0)) // step + 1
    # No window starts in the padding at the end.
    return max(count - (ceil_mode and (count - 1) * step >= size + pad), 0)


def _volumes(counts: Sequence[Tensor]) -> Tensor:
    volumes = counts[0]
    for count in counts[1:]:
        volumes = volumes[..., None] * count
    return volumes


def _share(grad: Tensor, divisor: Tensor, axes: Sequence[Taps]) -> Tensor:
    grad = widened(grad)
    return spread(grad / divisor.to(grad.dtype), axes)


def max_backward(grad: Tensor, x: Tensor, *rest: Any, name: str, rank: int, keeps_layout: bool) -> Tensor:
    """The gradient of any kind of max pooling. Each ends its arguments with `indices`, which say all that is needed."""
    op, indices = name, rest[-1]
    _check(op, rank, grad, x)
    require(indices.dtype == torch.int64, op, f"indices must be torch.int64, but they are {indices.dtype}")
    require_shape(op, "indices", indices, grad.shape)
    size = math.prod(x.shape[-rank:])
    # The forward kernel made the indices, so none is worth a wait for the device. One out of range is dropped.
    ids = flat_ids(indices, rank, size).masked_fill_(((indices < 0) | (indices >= size)).flatten(), -1)
    sums = reduce_rows(ids, grad.reshape(-1, 1), x.numel()).view(x.shape)
    return sums.contiguous(memory_format=layout_of(x, rank) if keeps_layout else torch.contiguous_format)


def flat_ids(indices: Tensor, rank: int, size: int) -> Tensor:
    """Positions within planes of `size` elements, as positions in the whole tensor."""
    planes = indices.flatten(-rank).flatten(0, -2)
    return (planes + torch.arange(len(planes), device=indices.device)[:, None] * size).flatten()


def _check(op: str, rank: int, grad: Tensor, x: Tensor) -> None:
    require_floating(op, x)
    require_planes(op, x, rank)
    require(grad.dim() == x.dim(), op, f"grad_output must have {x.dim()} dimensions, but it has {grad.dim()}")
    require_gradient(op, grad, x, grad.shape[-rank:])
