"""`segment_reduce` and weighted `bincount`: reductions into a new tensor."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from samebits.frameworks.torch.backends.backend import Backend
from samebits.frameworks.torch.backends.memory import uninitialized
from samebits.frameworks.torch.overrides.arguments import FLOATS, INDEX_TYPES, REALS, axis_of, checked_scalar
from samebits.kernels.codes import Negative, Start

_REDUCTIONS = {"sum": "sum", "mean": "sum", "prod": "prod", "min": "min", "max": "max", "amin": "min", "amax": "max"}


def segment_reduce(
    backend: Backend,
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Tensor | None:
    bounds, along = lengths if offsets is None else offsets, axis_of(axis, data.ndim)
    if bounds is None or indices is not None or reduce not in _REDUCTIONS or data.dtype not in FLOATS:
        return None
    if (
        bounds.dtype not in INDEX_TYPES
        or along != bounds.ndim - 1
        or not (data.ndim and data.numel() and bounds.numel())
    ):
        return None
    if bounds.shape[:-1] != data.shape[:along]:
        return None
    size = data.shape[along]
    edges = bounds.reshape(-1, bounds.shape[-1]).long()
    if offsets is None:
        edges = pad(edges, (1, 0)).cumsum(1)
    # Each run of rows: those before the first segment, the segments', and those after the last.
    runs = pad(pad(edges, (1, 0)), (0, 1), value=size).diff()
    must_cover = offsets is None and not unsafe
    if backend.is_any_wrong((runs < 0) | (runs[:, -1:] > 0) if must_cover else runs < 0):
        if must_cover:
            return None
        raise RuntimeError(
            f"segment_reduce: the segments' bounds must rise from 0 to at most {size}, but are {edges.cpu().numpy()}"
        )
    counts = runs[:, 1:-1]
    numbers = pad(torch.arange(counts.numel(), device=data.device).view(counts.shape), (1, 1), value=-1)
    ids = numbers.view(-1).repeat_interleave(runs.view(-1), output_size=len(runs) * size)

    result = uninitialized((*data.shape[:along], counts.shape[1], *data.shape[along + 1 :]), data.dtype, data.device)
    if initial is not None:
        result.fill_(checked_scalar(initial, data.dtype))
    width = math.prod(data.shape[along + 1 :])
    dst, src = backend.view(result).reshape(-1, width), backend.view(data).reshape(-1, width)
    backend.reduce_rows(
        dst,
        backend.view(ids),
        src,
        _REDUCTIONS[reduce],
        Start.FRESH if initial is None else Start.KEEP,
        Negative.DROP,
        True,
    )
    if reduce == "mean":
        # PyTorch's rule: `initial` joins the sum but not the count, and the mean of nothing is NaN.
        backend.divide(dst, backend.view(counts.reshape(-1).clamp(min=1)))
        if initial is None:
            backend.write_nan(dst, backend.view(counts.reshape(-1, 1) == 0))
    return result


def bincount(backend: Backend, bins: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor | None:
    if weights is None or weights.dtype not in REALS or bins.dtype not in REALS - FLOATS or minlength < 0:
        return None
    if bins.ndim != 1 or weights.shape != bins.shape or not bins.numel():
        return None
    ids = bins if bins.dtype in INDEX_TYPES else bins.long()
    least, greatest = torch.stack(ids.aminmax()).tolist()
    if least < 0 or greatest == 2**63 - 1:
        return None
    is_single = weights.dtype == torch.float32
    src = backend.view(weights) if is_single else backend.as_double(backend.view(weights))
    result = uninitialized((max(greatest + 1, minlength),), torch.float32 if is_single else torch.float64, bins.device)
    backend.reduce_rows(
        backend.view(result)[:, None], backend.view(ids), src[:, None], "sum", Start.FRESH, Negative.REFUSE, True
    )
    return result
