"""`kthvalue`, `median` and `nanmedian`, which among equal values give the first."""

import torch
from torch import Tensor

from samebits.frameworks.torch.backends.backend import Backend
from samebits.frameworks.torch.overrides.arguments import REALS, axis_of


def kthvalue(backend: Backend, x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor] | None:
    return _select("kthvalue", backend, x, k, dim, keepdim)


def median_along_axis(
    op: str, backend: Backend, x: Tensor, dim: int, keepdim: bool = False
) -> tuple[Tensor, Tensor] | None:
    return _select(op, backend, x, 1, dim, keepdim)


def median_of_all(op: str, backend: Backend, x: Tensor) -> Tensor | None:
    if x.dtype not in REALS or not x.numel():
        return None
    flat = x.reshape(-1)
    return flat.take(backend.index_step(op, flat, (1,), op, ""))


def _select(op: str, backend: Backend, x: Tensor, k: int, dim: int, keepdim: bool) -> tuple[Tensor, Tensor] | None:
    axis = axis_of(dim, x.ndim)
    if axis is None or x.dtype not in REALS or not x.numel():
        return None
    rows = torch.atleast_1d(x).movedim(axis, -1)
    if not 1 <= k <= rows.shape[-1]:
        return None
    positions = backend.index_step(op, rows, (k,), op, "")
    chosen = rows.gather(-1, positions[..., None])[..., 0]
    return (chosen.unsqueeze(axis), positions.unsqueeze(axis)) if keepdim and x.ndim else (chosen, positions)
