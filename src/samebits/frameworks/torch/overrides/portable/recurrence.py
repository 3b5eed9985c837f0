"""What the recurrent layers share: windows on the steps of a series, and the walk through layers and directions."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import FLOATS, Window

# From a series, the states and the parameters of one direction, to its outputs and its last states.
Direction = Callable[[Tensor, Sequence[Tensor], Sequence[Tensor]], tuple[Tensor, ...]]


def steps_of(series: Tensor) -> Callable[[int], Window]:
    """Each step of a series."""
    shape, (step, *strides) = series.shape[1:], series.stride()
    return lambda time: (series, time * step, shape, tuple(strides))


def gates_of(series: Tensor, count: int) -> Callable[[int], list[Window]]:
    """The gates at each step of a contiguous series."""
    _, batch, width = series.shape
    shape, strides, starts = (batch, width // count), (width, 1), range(0, width, width // count)
    return lambda time: [(series, time * batch * width + at, shape, strides) for at in starts]


def through_layers(
    run: Direction, x: Tensor, states: Sequence[Tensor], parameters: Sequence[Tensor], *options: Any
) -> tuple[Tensor, ...] | None:
    """The outputs and the last states, or None for a call that is PyTorch's to compose or to reject."""
    has_biases, layers, dropout, is_training, is_bidirectional, is_batch_first = options
    directions, each = 1 + is_bidirectional, 4 if has_biases else 2
    # A layer with projections has more parameters, and never goes to oneDNN.
    if len(parameters) != layers * directions * each or x.dim() != 3 or not x.numel():
        return None
    if not all(core.is_ordinary(tensor) and tensor.dtype in FLOATS for tensor in (x, *states, *parameters)):
        return None
    if any(core.real_type(state) is not core.real_type(x) for state in states):
        return None
    x, results = x.transpose(0, 1) if is_batch_first else x, []
    if any(state.shape != (layers * directions, x.shape[1], parameters[1].shape[-1]) for state in states):
        return None
    for layer in range(layers):
        if layer and dropout:
            x = torch.dropout(x, dropout, is_training)
        outputs = []
        for at in range(layer * directions, (layer + 1) * directions):
            is_reversed, own = at % directions, parameters[at * each : (at + 1) * each]
            series, *last = run(x.flip(0) if is_reversed else x, [state[at] for state in states], own)
            outputs.append(series.flip(0) if is_reversed else series)
            results.append(last)
        x = torch.cat(outputs, -1) if is_bidirectional else outputs[0]
    return x.transpose(0, 1) if is_batch_first else x, *map(torch.stack, zip(*results, strict=True))
