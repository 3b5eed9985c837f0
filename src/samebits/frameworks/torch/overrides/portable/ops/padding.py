"""The gradients of reflection and replication padding. Each side and corner of the border is added in turn."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.records import covers


class Run(NamedTuple):
    """Along one axis, `length` padded elements from `first`, which copy the input's from `source` by `direction`."""

    first: int
    length: int
    source: int
    direction: int


def _runs(size: int, before: int, after: int, reflects: bool) -> list[Run]:
    """The middle, the start and the end, but for those that negative padding cuts off."""
    low, high, last = -before, size + after, size - 1
    middle, end = max(low, 0), max(low, size)
    runs = [
        Run(middle - low, min(high, size) - middle, middle, 1),
        Run(0, min(high, 0) - low, before * reflects, -reflects),
        Run(end - low, high - end, last - (end - last) * reflects, -reflects),
    ]
    return [run for run in runs if run.length > 0]


def pad_backward(reflects: bool, grad: Tensor, x: Tensor, padding: Sequence[int]) -> Any:
    planes = x.dim() - len(padding) // 2
    # `padding` starts from the last axis.
    axes = [[Run(0, size, 0, 1)] for size in x.shape[:planes]]
    axes += map(partial(_runs, reflects=reflects), x.shape[planes:], padding[-2::-2], padding[::-2])
    out = core.empty(x.shape, core.real_type(x), core.image_order(x) if planes == 2 else None)
    if is_cropped := min(padding) < 0:
        out.zero_()
    grad_strides, out_strides = grad.stride(), out.stride()
    for number, runs in enumerate(itertools.product(*axes)):
        firsts, lengths, sources, directions = zip(*runs, strict=True)
        part = grad, sum(map(int.__mul__, firsts, grad_strides)), lengths, grad_strides
        if repeated := [axis for axis, run in enumerate(runs) if not run.direction and run.length > 1]:
            part = core.sum("copy", REAL, repeated, True, part)
        shape = tuple(run.length if run.direction else 1 for run in runs)
        target = (
            out,
            sum(map(int.__mul__, sources, out_strides)),
            shape,
            tuple(map(int.__mul__, directions, out_strides)),
        )
        core.map("add", target, part, target if number or is_cropped else 0)
    return out


covers(*(f"reflection_pad{rank}d_backward" for rank in (1, 2, 3)))(partial(pad_backward, True))
covers(*(f"replication_pad{rank}d_backward" for rank in (1, 2, 3)))(partial(pad_backward, False))
