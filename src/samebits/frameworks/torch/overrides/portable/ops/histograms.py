"""Counts and exact sums of weights in bins. An element's bin follows from comparing it with the edges."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.fallbacks import histograms
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import reduce_rows
from samebits.frameworks.torch.overrides.portable.records import covers

covers("histc")(histograms.histc)


@covers("_histogramdd_from_bin_tensors")
def from_edges(x: Tensor, edges: Sequence[Tensor], *, weight: Tensor | None = None, density: bool = False) -> Any:
    points, shape = x.reshape(-1, len(edges)), [len(each) - 1 for each in edges]
    ids, is_inside = points.new_zeros(len(points), dtype=torch.int64), points.new_ones(len(points), dtype=torch.bool)
    for values, each, count in zip(points.T.contiguous(), edges, shape, strict=True):
        # The last bin includes its upper edge.
        ids = ids * count + (torch.searchsorted(each.contiguous(), values, right=True) - 1).clamp_(max=count - 1)
        is_inside &= (values >= each[0]) & (values <= each[-1])
    terms = x.new_ones(len(points), 1) if weight is None else weight.reshape(-1, 1)
    totals = reduce_rows(ids.masked_fill_(~is_inside, -1), terms, math.prod(shape)).view(shape)
    if density:
        totals /= totals.sum()
        for axis, each in enumerate(edges):
            totals /= each.diff().view(-1, *[1] * (len(edges) - axis - 1))
    return totals


@covers("_histogramdd_bin_edges", alone=True)
def even_edges(x: Tensor, counts: Sequence[int], *, range: Sequence[float] | None = None, **_: object) -> Any:
    if range is None:
        points = x.reshape(-1, len(counts))
        range = torch.stack(points.aminmax(dim=0), 1).flatten().tolist() if len(points) else [0, 1] * len(counts)
    bounds = list(zip(range[::2], range[1::2], strict=True))
    if not all(-math.inf < low <= high < math.inf for low, high in bounds):
        return None
    return [
        torch.linspace(low - (low == high) / 2, high + (low == high) / 2, count + 1, dtype=x.dtype, device="cpu")
        for (low, high), count in zip(bounds, counts, strict=True)
    ]


@covers("_histogramdd_from_bin_cts")
def from_counts(x: Tensor, counts: Sequence[int], *, range: Sequence[float] | None = None, **options: Any) -> Any:
    edges = even_edges(x, counts, range=range)
    return edges and from_edges(x, edges, **options)


@covers("histogram.bins_tensor")
def histogram(x: Tensor, edges: Tensor, **options: Any) -> Any:
    return from_edges(x, [edges], **options), edges.clone()


@covers("histogram.bin_ct")
def even_histogram(x: Tensor, count: int = 100, *, range: Sequence[float] | None = None, **options: Any) -> Any:
    edges = even_edges(x, [count], range=range)
    return edges and histogram(x, edges[0], **options)
