"""The gradient of an op that reads a weighted window along each axis, taken one axis at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.fallbacks.arithmetic import reduce_rows

# Contributions are made at most this many elements at a time, or twice the gradient's if that is more.
_BATCH = 1 << 22


class Taps(NamedTuple):
    """Along `axis`, output o read the inputs `ids[o]`, out of `size`, with `weights[o]`. An id of -1 is padding."""

    axis: int
    size: int
    ids: Tensor
    weights: Tensor | None = None


def window_ids(starts: Tensor, ends: Tensor, longest: int) -> Tensor:
    """The ids of `Taps` for windows from `starts` to `ends`, padded to the longest."""
    ids = starts[:, None] + torch.arange(longest, device=starts.device)
    return ids.masked_fill_(ids >= ends[:, None], -1)


def spread(grad: Tensor, axes: Sequence[Taps]) -> Tensor:
    """Send a gradient back through the taps of each axis in turn. Each pass sums its rounded products exactly."""
    # Axes that shrink go first, so no step outgrows both ends.
    for taps in sorted(axes, key=lambda taps: taps.size / max(len(taps.ids), 1)):
        moved = grad.movedim(taps.axis, 0)
        grad = _spread_rows(moved.flatten(1), taps).view(taps.size, *moved.shape[1:]).movedim(0, taps.axis)
    return grad


def _spread_rows(grad: Tensor, taps: Taps) -> Tensor:
    outputs, width = grad.shape
    if not grad.numel():
        return grad.new_zeros(taps.size, width)
    # Columns are independent, so how they are split changes no bit.
    step = max(max(_BATCH, 2 * max(outputs, taps.size) * width) // taps.ids.numel(), 1)
    parts = []
    for columns in grad.split(step, dim=1):
        src = columns[:, None].expand(-1, taps.ids.shape[1], -1)
        if taps.weights is not None:
            src = columns.contiguous()[:, None] * taps.weights[:, :, None]
        parts.append(reduce_rows(taps.ids.flatten(), src.flatten(0, 1), taps.size))
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
