"""`cumsum`, added in a fixed tree in a wider type, and rounded at the end.

Element i is a sum of the elements up to i alone, in an order that only i decides.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.arguments import axis_of
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import rounded


def cumsum(x: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    axis = axis_of(dim, x.dim())
    if axis is None:
        raise IndexError(f"cumsum: dim is {dim}, which is out of range for a tensor of {x.dim()} dimensions")
    x = x.to(dtype or (x.dtype if x.is_floating_point() or x.is_complex() else torch.int64))
    line = x if x.dim() else x[None]
    if x.is_complex():
        return torch.view_as_complex(_scan(torch.view_as_real(line.resolve_conj()), axis)).view(x.shape)
    return _scan(line, axis).view(x.shape)


def _scan(x: Tensor, axis: int) -> Tensor:
    wide = torch.float64 if x.is_floating_point() else torch.int64
    sums = x.to(wide, memory_format=torch.contiguous_format, copy=True).movedim(axis, 0)
    # Nothing is wider than float64, so its rounding errors are summed beside it.
    errors = torch.zeros_like(sums) if x.dtype == torch.float64 else None
    for earlier, later in _steps(len(sums)):
        if errors is not None:
            errors[later].add_(errors[earlier]).add_(_rounding_error(sums[earlier], sums[later]))
        sums[later].add_(sums[earlier])
    if errors is not None:
        # An error is not finite only where its sum is not.
        sums.add_(errors.nan_to_num_(0, 0, 0))
    sums = sums.movedim(0, axis)
    return rounded(sums, x.dtype) if x.is_floating_point() else sums.to(x.dtype)


def _steps(length: int) -> Iterator[tuple[slice, slice]]:
    """The additions of Brent and Kung's scan, each from one slice into another.

    It sums ever larger blocks into their last elements, and then fills in the elements between.
    """
    gaps = [1 << level for level in range(max(length.bit_length() - 1, 0))]
    for first, gap in [(gap - 1, gap) for gap in gaps] + [(2 * gap - 1, gap) for gap in reversed(gaps)]:
        yield slice(first, length - gap, 2 * gap), slice(first + gap, length, 2 * gap)


def _rounding_error(a: Tensor, b: Tensor) -> Tensor:
    """What the rounded sum of `a` and `b` lacks of their exact sum, by Knuth's two-sum."""
    total = a + b
    from_b = total - a
    return (a - (total - from_b)) + (b - from_b)
