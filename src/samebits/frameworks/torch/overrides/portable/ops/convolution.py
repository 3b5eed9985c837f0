"""Convolutions of every kind, each as a product of windows on its operands. No matrix of patches is ever made.

A chain goes over channels, and within one over the kernel's taps in row-major order. Padding is zeros that are
multiplied like any element.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import FLOATS, Window
from samebits.frameworks.torch.overrides.portable.records import Entry, covers

# A size and a stride.
Axis = tuple[int, int]


class Geometry(NamedTuple):
    strides: Sequence[int]
    paddings: Sequence[int]
    dilations: Sequence[int]
    groups: int


class Split(NamedTuple):
    """The axes of a batch of images, with its channels in groups. A weight's `samples` are one group's filters."""

    tensor: Tensor
    samples: Axis
    groups: Axis
    channels: Axis
    space: list[Axis]

    def window(self, *axes: Axis, offset: int = 0) -> Window:
        """A window with the groups first."""
        shape, strides = zip(self.groups, *axes, strict=True)
        return self.tensor, offset, shape, strides


def _images(x: Tensor, groups: int) -> Split:
    samples, (channels, step), *space = zip(x.shape, x.stride(), strict=True)
    return Split(x, samples, (groups, step * (channels // groups)), (channels // groups, step), space)


def _filters(weight: Tensor, groups: int) -> Split:
    (count, step), channels, *space = zip(weight.shape, weight.stride(), strict=True)
    return Split(weight, (count // groups, step), (groups, step * (count // groups)), channels, space)


def _is_depthwise(weight: Tensor, geometry: Geometry) -> bool:
    """Whether each group is one channel. Vectors then go across the groups, which have to be adjacent in memory."""
    return weight.shape[:2] == (geometry.groups, 1) and geometry.groups >= 4


def _with_axis_last(x: Tensor, axis: int) -> Tensor:
    if core.is_wide(x) and x.stride(axis) == 1:
        return x
    out = core.empty(x.shape, core.real_type(x), [*range(axis), *range(axis + 1, x.dim()), axis])
    core.map("copy", out, x)
    return out


def _padded(x: Tensor, before: Sequence[int], after: Sequence[int], weight: Tensor, geometry: Geometry) -> Tensor:
    """The widened input with zeros around it, laid out so that a patch is quick to read."""
    is_depthwise = _is_depthwise(weight, geometry)
    has_layout = x.stride(1) == 1 if is_depthwise else x.stride(-1) == 1 or max(weight.shape[2:]) == 1
    has_zeros = any(before) or any(after)
    if core.is_wide(x) and has_layout and not has_zeros:
        return x
    shape = *x.shape[:2], *map(sum, zip(before, x.shape[2:], after, strict=True))
    out = core.empty(shape, core.real_type(x), (0, *range(2, x.dim()), 1) if is_depthwise else None)
    if has_zeros:
        out.zero_()
    strides = out.stride()
    offset = sum(count * stride for count, stride in zip(before, strides[2:], strict=True))
    core.map("copy", (out, offset, x.shape, strides), x)
    return out


def _patches(
    x: Tensor, places: Sequence[int], weight: Tensor, geometry: Geometry
) -> tuple[Split, list[Axis], list[Axis]]:
    """The padded input, the axes along which a patch moves, and those within a patch."""
    (strides, paddings, dilations, groups), taps = geometry, weight.shape[2:]
    reach = zip(places, strides, taps, dilations, paddings, x.shape[2:], strict=True)
    after = [max((n - 1) * stride + (k - 1) * gap + 1 - pad - size, 0) for n, stride, k, gap, pad, size in reach]
    split = _images(_padded(x, paddings, after, weight, geometry), groups)
    steps = [step for _, step in split.space]
    moves = [(count, stride * step) for count, stride, step in zip(places, strides, steps, strict=True)]
    return split, moves, [(count, gap * step) for count, gap, step in zip(taps, dilations, steps, strict=True)]


def _bias_window(bias: Tensor | None, out: Split) -> Window | None:
    if bias is None:
        return None
    count, step = out.channels[0], bias.stride(0)
    return bias, 0, (out.groups[0], 1, *[1] * len(out.space), count), (count * step, 0, *[0] * len(out.space), step)


def _gather(out: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    """A convolution, or the gradient of a transposed one's input."""
    weight = _with_axis_last(weight, 0) if _is_depthwise(weight, geometry) else weight
    source, moves, within = _patches(x, out.shape[2:], weight, geometry)
    filters, target, axes = _filters(weight, geometry.groups), _images(out, geometry.groups), x.dim() - 1
    core.contract(
        target.window(target.samples, *target.space, target.channels),
        source.window(source.samples, *moves, source.channels, *within),
        filters.window(filters.channels, *filters.space, filters.samples),
        *(1, axes, axes, _bias_window(bias, target)),
    )
    return out


class Phase(NamedTuple):
    """Along one axis, the results whose index leaves one remainder by the stride. They all meet the same taps."""

    first: int
    results: int
    taps: range
    # The input that the first result meets at its first tap, and how far back each further tap goes.
    source: int
    back: int


def _phases(size: int, taps: int, stride: int, padding: int, dilation: int) -> list[Phase]:
    common, phases = math.gcd(stride, dilation), []
    for first in range(min(stride, size)):
        start = next((tap for tap in range(taps) if (first + padding - tap * dilation) % stride == 0), taps)
        source = (first + padding - start * dilation) // stride
        phases.append(
            Phase(
                first, len(range(first, size, stride)), range(start, taps, stride // common), source, dilation // common
            )
        )
    return phases


def _spread(out: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    """A transposed convolution, or the gradient of a plain one's input."""
    weight = _with_axis_last(weight, 0) if _is_depthwise(weight, geometry) else weight
    phases = list(map(_phases, out.shape[2:], weight.shape[2:], *geometry[:3]))
    before = [max([0, *((len(p.taps) - 1) * p.back - p.source for p in axis if p.taps)]) for axis in phases]
    after = [
        max([0, *(p.source + p.results - size for p in axis if p.taps)])
        for axis, size in zip(phases, x.shape[2:], strict=True)
    ]
    source, target = (
        _images(_padded(x, before, after, weight, geometry), geometry.groups),
        _images(out, geometry.groups),
    )
    filters, axes = _filters(weight, geometry.groups), x.dim() - 1
    for chosen in itertools.product(*phases):
        places, moves, within, taps, offsets = [], [], [], [], [0, 0, 0]
        each = zip(chosen, before, geometry.strides, target.space, source.space, filters.space, strict=True)
        for phase, pad, stride, (_, out_step), (_, step), (_, tap_step) in each:
            places.append((phase.results, stride * out_step))
            moves.append((phase.results, step))
            within.append((len(phase.taps), -phase.back * step))
            taps.append((len(phase.taps), phase.taps.step * tap_step))
            offsets[0] += phase.first * out_step
            offsets[1] += (phase.source + pad) * step
            offsets[2] += phase.taps.start * tap_step
        core.contract(
            target.window(target.samples, *places, target.channels, offset=offsets[0]),
            source.window(source.samples, *moves, source.channels, *within, offset=offsets[1]),
            filters.window(filters.samples, *taps, filters.channels, offset=offsets[2]),
            *(1, axes, axes, _bias_window(bias, target)),
        )
    return out


def _weight_gradient(out: Tensor, x: Tensor, grad: Tensor, geometry: Geometry) -> Tensor:
    """A chain goes over the samples, and within one over the places of `grad` in row-major order."""
    grad = _with_axis_last(grad, 1) if _is_depthwise(out, geometry) else grad
    source, moves, within = _patches(x, grad.shape[2:], out, geometry)
    filters, given, axes = _filters(out, geometry.groups), _images(grad, geometry.groups), x.dim() - 1
    core.contract(
        filters.window(filters.channels, *filters.space, filters.samples),
        source.window(source.channels, *within, source.samples, *moves),
        given.window(given.samples, *given.space, given.channels),
        *(1, axes, axes),
    )
    return out


def _each_axis(values: Sequence[int], x: Tensor) -> Sequence[int]:
    return [*values] * (x.dim() - 2) if len(values) == 1 else values


def _result_shape(x: Tensor, weight: Tensor, geometry: Geometry, extras: Sequence[int] | None) -> list[int] | None:
    """None if the call is invalid. `extras` is the output padding of a transposed convolution."""
    strides, paddings, dilations, groups = geometry
    rank = x.dim() - 2
    if (
        not 1 <= rank <= 3
        or weight.dim() != x.dim()
        or any(len(values) != rank for values in (*geometry[:3], extras or strides))
    ):
        return None
    if min(*strides, *dilations, groups, *weight.shape, *x.shape[2:]) <= 0 or min(paddings) < 0 or len(weight) % groups:
        return None
    spans = [
        (taps - 1) * gap + 1 - 2 * pad for taps, gap, pad in zip(weight.shape[2:], dilations, paddings, strict=True)
    ]
    each = zip(x.shape[2:], spans, strides, strict=True)
    if extras is None:
        inputs, outputs = weight.shape[1] * groups, len(weight)
        sizes = [(size - span) // stride + 1 for size, span, stride in each]
    elif all(0 <= extra < max(limits) for extra, *limits in zip(extras, strides, dilations, strict=True)):
        inputs, outputs = len(weight), weight.shape[1] * groups
        sizes = [(size - 1) * stride + span + extra for (size, span, stride), extra in zip(each, extras, strict=True)]
    else:
        return None
    return [len(x), outputs, *sizes] if x.shape[1] == inputs and min(sizes) > 0 else None


@covers("convolution", "_convolution", "_convolution.deprecated", entry=Entry.CHECKED, alone=True)
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: Sequence[int],
    paddings: Sequence[int],
    dilations: Sequence[int],
    is_transposed: bool,
    extras: Sequence[int],
    groups: int,
    *cudnn_flags: bool,
) -> Any:
    geometry = Geometry(_each_axis(strides, x), _each_axis(paddings, x), _each_axis(dilations, x), groups)
    shape = _result_shape(x, weight, geometry, _each_axis(extras, x) if is_transposed else None)
    if shape is None or x.dtype not in FLOATS or weight.dtype is not x.dtype:
        return None
    if bias is not None and (bias.shape != (shape[1],) or bias.dtype is not x.dtype):
        return None
    out = core.empty(shape, x.dtype, core.image_order(x, weight))
    return (_spread if is_transposed else _gather)(out, x, weight, bias, geometry)


@covers("convolution_backward", entry=Entry.CHECKED, alone=True)
def convolution_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_shape: Sequence[int] | None,
    strides: Sequence[int],
    paddings: Sequence[int],
    dilations: Sequence[int],
    is_transposed: bool,
    extras: Sequence[int],
    groups: int,
    wanted: Sequence[bool],
) -> Any:
    geometry = Geometry(_each_axis(strides, x), _each_axis(paddings, x), _each_axis(dilations, x), groups)
    if _result_shape(x, weight, geometry, _each_axis(extras, x) if is_transposed else None) != list(grad.shape):
        return None
    order, of_input, of_weight = core.image_order(x, weight), None, None
    if wanted[0]:
        of_input = (_gather if is_transposed else _spread)(
            core.empty(x.shape, x.dtype, order), grad, weight, None, geometry
        )
    if wanted[1]:
        operands = (grad, x) if is_transposed else (x, grad)
        of_weight = _weight_gradient(core.empty(weight.shape, weight.dtype, order), *operands, geometry)
    of_bias = core.sum("copy", weight.dtype, (0, *range(2, x.dim())), False, grad) if wanted[2] else None
    return of_input, of_weight, of_bias
