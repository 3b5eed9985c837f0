"""`embedding_bag`, from exact sums and maxima. The table's gradient is in `overrides/exact`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from samebits.frameworks.torch.backends.memory import values
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import reduce_rows, widened
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.records import covers

_SUM, _MEAN, _MAX = 0, 1, 2


def _owners(indices: Tensor, offsets: Tensor) -> Tensor:
    """The number of the last offset at or before each index."""
    positions = torch.arange(len(indices), dtype=offsets.dtype, device=offsets.device)
    return torch.searchsorted(offsets.contiguous(), positions, right=True) - 1


@covers("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    by_frequency: bool = False,
    mode: int = _SUM,
    is_sparse: bool = False,
    weights: Tensor | None = None,
    has_last_offset: bool = False,
    padding: int = -1,
) -> Any:
    if indices.dim() != 1:
        return None
    # NumPy takes a tenth of the time for these few integers.
    chosen, lengths = values(indices), np.diff(values(offsets), append=len(indices))
    if chosen.min(initial=0) < 0 or chosen.max(initial=-1) >= len(table) or lengths.min(initial=0) < 0:
        return None
    if len(offsets) and lengths.sum() != len(indices):
        return None
    bags = len(offsets) - has_last_offset
    numbers = np.arange(len(offsets)).repeat(lengths) if len(offsets) else np.full(len(indices), -1)
    counted = np.where((chosen == padding) | (numbers >= bags), -1, numbers)
    owners, ids = torch.from_numpy(numbers), torch.from_numpy(counted)
    sizes = torch.from_numpy(np.bincount(counted + 1, minlength=bags + 1)[1:, None])
    rows = table.index_select(0, indices)
    if mode == _MAX:
        result, winners = _maxima(ids, rows, indices, sizes)
    else:
        terms = widened(rows) if weights is None else core.map("multiply", REAL, rows, weights[:, None])
        result, winners = reduce_rows(ids, terms, bags), torch.zeros_like(sizes[:, 0])
    if mode == _MEAN:
        core.map("divide", result, result, core.map("maximum", result.dtype, sizes, 1))
    index_type = torch.promote_types(indices.dtype, offsets.dtype)
    return result.to(table.dtype), *(each.to(index_type) for each in (owners, sizes[:, 0].clone(), winners))


def _maxima(ids: Tensor, rows: Tensor, indices: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Each bag's maxima, and the first of its indices that reach them. An empty bag has zeros."""
    is_empty, count = sizes == 0, len(ids)
    maxima = reduce_rows(ids, rows, len(sizes), "max").masked_fill_(is_empty, 0)
    if not count or not len(sizes):
        return maxima, torch.zeros_like(maxima, dtype=torch.int64)
    places = torch.arange(count, device=ids.device)[:, None].where((rows == maxima[ids]) | rows.isnan(), count)
    first = reduce_rows(ids, places, len(sizes), "min").masked_fill_(is_empty, 0)
    return maxima, indices[first].masked_fill_(is_empty, 0)


@covers("_embedding_bag_per_sample_weights_backward")
def weights_backward(
    grad: Tensor, table: Tensor, indices: Tensor, offsets: Tensor, owners: Tensor, mode: int, padding: int = -1
) -> Any:
    owners = _owners(indices, offsets)
    totals = core.sum("multiply", REAL, (1,), False, grad[owners.clamp(max=len(grad) - 1)], table[indices])
    return totals.masked_fill_((indices == padding) | (owners >= len(grad)), 0)
