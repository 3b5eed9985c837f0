"""Sums of windows that overlap. Each element is added up from zero, in the order of its places within the windows."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.records import covers


@covers("col2im")
def col2im(
    x: Tensor,
    sizes: Sequence[int],
    taps: Sequence[int],
    gaps: Sequence[int],
    pads: Sequence[int],
    steps: Sequence[int],
) -> Any:
    planes = (*x.shape[:-2], x.shape[-2] // math.prod(taps))
    padded = [size + 2 * pad for size, pad in zip(sizes, pads, strict=True)]
    places = [(n - (k - 1) * gap - 1) // step + 1 for n, k, gap, step in zip(padded, taps, gaps, steps, strict=True)]
    total, width = core.empty((*planes, *padded), core.real_type(x)).zero_(), padded[1]
    shape, (*samples, row, column) = (*planes, *places), x.stride()
    x_strides = (*samples, row * math.prod(taps), column * places[1], column)
    strides = (*total.stride()[:-2], steps[0] * width, steps[1])
    for number, (down, across) in enumerate(itertools.product(*map(range, taps))):
        target = total, down * gaps[0] * width + across * gaps[1], shape, strides
        core.map("add", target, target, (x, number * row, shape, x_strides))
    if not any(pads):
        return total
    return core.map("copy", x.dtype, (total, pads[0] * width + pads[1], (*planes, *sizes), total.stride()))


@covers("unfold_backward")
def unfold_backward(grad: Tensor, shape: Sequence[int], axis: int, length: int, step: int) -> Any:
    total = core.empty(shape, core.real_type(grad)).zero_()
    windows = total.unfold(axis, length, step)
    if windows.shape != grad.shape:
        return None
    # Pieces of windows that are no longer than the step do not overlap.
    for first in range(0, length, step):
        target = windows[..., first : first + step]
        core.map("add", target, target, grad[..., first : first + step])
    return total
