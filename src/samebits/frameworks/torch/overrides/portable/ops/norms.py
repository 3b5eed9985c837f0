"""Layer, group and batch normalization, from exact sums. The saved statistics are never of 16 bits."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import FLOATS, REAL
from samebits.frameworks.torch.overrides.portable.records import Entry, covers


def _fit(x: Tensor, shape: Sequence[int], *parameters: Tensor | None) -> bool:
    """Whether the parameters have this shape, and one type that goes with the input's."""
    given = [parameter for parameter in parameters if parameter is not None]
    has_types = x.dtype in FLOATS and all(
        p.dtype is given[0].dtype and p.dtype in (x.dtype, core.real_type(x)) for p in given
    )
    return has_types and all(parameter.shape == tuple(shape) for parameter in given)


def _shaped(parameter: Tensor | None, shape: Sequence[int], absent: float) -> Tensor | float:
    return absent if parameter is None else parameter.view(shape)


def _moments(x: Tensor, axes: Sequence[int], count: int) -> tuple[Tensor, Tensor]:
    """The mean, and the sum of the squared distances from it."""
    total = core.sum("copy", REAL, axes, True, x)
    mean = core.map("divide", total, total, count)
    return mean, core.sum("squared_difference", REAL, axes, True, x, mean)


@covers("native_layer_norm", entry=Entry.CHECKED)
def layer_norm(x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float) -> Any:
    if not shape or x.shape[-len(shape) :] != tuple(shape) or not _fit(x, shape, weight, bias):
        return None
    count = math.prod(shape)
    mean, squares = _moments(x, range(-len(shape), 0), count)
    inverse = core.map("inverse_deviation", squares, squares, count, eps)
    affine = 1 if weight is None else weight, 0 if bias is None else bias
    return core.map("normalize", core.empty(x.shape, x.dtype), x, mean, inverse, *affine), mean, inverse


@covers("native_layer_norm_backward", entry=Entry.CHECKED)
def layer_norm_backward(
    grad: Tensor,
    x: Tensor,
    shape: Sequence[int],
    mean: Tensor,
    inverse: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    wanted: Sequence[bool],
) -> Any:
    results: list[Tensor | None] = [None, None, None]
    if wanted[0]:
        inputs = grad, x, mean, inverse, 1 if weight is None else weight
        sums = core.sum("input_gradient_terms", [REAL, REAL], range(-len(shape), 0), True, *inputs)
        means = (core.map("divide", total, total, math.prod(shape)) for total in sums)
        results[0] = core.map("normalize_backward", core.empty(x.shape, x.dtype), *inputs, *means)
    if wanted[1] or wanted[2]:
        dtypes = [REAL if parameter is None else parameter.dtype for parameter in (weight, bias)]
        results[1:] = core.sum(
            "parameter_gradient_terms", dtypes, range(x.dim() - len(shape)), False, grad, x, mean, inverse
        )
    return _only(results, wanted)


def _only(results: Sequence[Tensor | None], wanted: Sequence[bool]) -> tuple[Tensor | None, ...]:
    return tuple(result if is_wanted else None for result, is_wanted in zip(results, wanted, strict=True))


@covers("native_group_norm", entry=Entry.CHECKED)
def group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, batch: int, channels: int, size: int, groups: int, eps: float
) -> Any:
    if x.shape[:2] != (batch, channels) or groups <= 0 or channels % groups or not _fit(x, [channels], weight, bias):
        return None
    split, ones = (groups, channels // groups), [1] * (x.dim() - 2)
    grouped, count = x.unflatten(1, split), split[1] * size
    mean, squares = _moments(grouped, range(2, x.dim() + 1), count)
    inverse = core.map("inverse_deviation", squares, squares, count, eps)
    out = core.empty(x.shape, x.dtype, core.image_order(x))
    affine = _shaped(weight, (*split, *ones), 1), _shaped(bias, (*split, *ones), 0)
    core.map("normalize", out.unflatten(1, split), grouped, mean, inverse, *affine)
    return out, mean.view(batch, groups), inverse.view(batch, groups)


@covers("native_group_norm_backward", entry=Entry.CHECKED)
def group_norm_backward(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse: Tensor,
    weight: Tensor | None,
    batch: int,
    channels: int,
    size: int,
    groups: int,
    wanted: Sequence[bool],
) -> Any:
    split, ones = (groups, channels // groups), [1] * (x.dim() - 2)
    statistics = (statistic.view(batch, groups, 1, *ones) for statistic in (mean, inverse))
    inputs = grad.unflatten(1, split), x.unflatten(1, split), *statistics
    # One pair of sums for each channel of each sample serves all three gradients.
    sums = core.sum("parameter_gradient_terms", [REAL, REAL], range(3, x.dim() + 1), True, *inputs)
    result = None
    if wanted[0]:
        factor, result = _shaped(weight, (*split, *ones), 1), core.empty(x.shape, x.dtype, core.image_order(x))
        totals = (core.sum("multiply", REAL, (2,), True, each, factor) for each in sums)
        means = (core.map("divide", total, total, split[1] * size) for total in totals)
        core.map("normalize_backward", result.unflatten(1, split), *inputs, factor, *means)
    dtype = REAL if weight is None else weight.dtype
    return _only([result, *(core.sum("copy", dtype, (0,), False, each).view(channels) for each in sums)], wanted)


def _channel_layout(x: Tensor) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    """The shape of one number for each channel, the other axes, and how many elements a channel has."""
    return (1, x.shape[1], *[1] * (x.dim() - 2)), (0, *range(2, x.dim())), x.shape[0] * math.prod(x.shape[2:])


@covers("native_batch_norm", "_native_batch_norm_legit", entry=Entry.CHECKED)
def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    is_training: bool,
    momentum: float,
    eps: float,
) -> Any:
    if x.dim() < 2 or not x.numel() or not _fit(x, x.shape[1:2], weight, bias, running_mean, running_variance):
        return None
    shape, axes, count = _channel_layout(x)
    if is_training:
        mean, squares = _moments(x, axes, count)
        inverse = core.map("inverse_deviation", REAL, squares, count, eps)
        for running, total, divisor in ((running_mean, mean, 1), (running_variance, squares, count - 1)):
            if running is not None:
                core.map("moving_average", running, running, total.view(-1), divisor, momentum)
        saved = mean.view(-1), inverse.view(-1)
    elif running_mean is None or running_variance is None:
        return None
    else:
        mean, inverse = (
            running_mean.view(shape),
            core.map("inverse_deviation", REAL, running_variance.view(shape), 1, eps),
        )
        saved = core.empty((0,), core.real_type(x)), core.empty((0,), core.real_type(x))
    out = core.empty(x.shape, x.dtype, core.image_order(x))
    return core.map("normalize", out, x, mean, inverse, _shaped(weight, shape, 1), _shaped(bias, shape, 0)), *saved


@covers("_native_batch_norm_legit.no_stats", entry=Entry.CHECKED)
def batch_norm_alone(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, is_training: bool, momentum: float, eps: float
) -> Any:
    return batch_norm(x, weight, bias, None, None, is_training, momentum, eps)


@covers("native_batch_norm_backward", entry=Entry.CHECKED)
def batch_norm_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor | None,
    running_mean: Tensor,
    running_variance: Tensor,
    mean: Tensor,
    inverse: Tensor,
    is_training: bool,
    eps: float,
    wanted: Sequence[bool],
) -> Any:
    shape, axes, count = _channel_layout(x)
    if not is_training:
        mean, inverse = running_mean, core.map("inverse_deviation", REAL, running_variance, 1, eps)
    inputs, factor = (grad, x, mean.view(shape), inverse.view(shape)), _shaped(weight, shape, 1)
    sums = core.sum("parameter_gradient_terms", [REAL, REAL], axes, True, *inputs)
    result = core.empty(x.shape, x.dtype, core.image_order(x)) if wanted[0] else None
    if wanted[0] and is_training:
        means = (core.map("product_over", REAL, total, factor, count) for total in sums)
        core.map("normalize_backward", result, *inputs, factor, *means)
    elif wanted[0]:
        core.map("multiply_both", result, grad, factor, inputs[3])
    dtype = core.real_type(x) if weight is None else weight.dtype
    return _only([result, *(total.view(-1).to(dtype) for total in sums)], wanted)


@covers("_batch_norm_with_update", entry=Entry.CHECKED, alone=True)
def batch_norm_with_update(
    x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, momentum: float, eps: float
) -> Any:
    results = batch_norm(x, weight, bias, mean, variance, True, momentum, eps)
    # The last result is cuDNN's workspace.
    return results and (*results, core.empty((0,), torch.uint8))


@covers("batch_norm_backward", entry=Entry.CHECKED)
def batch_norm_backward_with_workspace(*arguments: Any) -> Any:
    return batch_norm_backward(*arguments[:-1])
