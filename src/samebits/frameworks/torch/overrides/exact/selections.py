"""`kthvalue`, `median` and `nanmedian`, which among equal values give the first."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.backends.backend import Backend
from samebits.frameworks.torch.overrides.exact.scatters import REALS, axis_of
from samebits.frameworks.torch.overrides.exact.writes import can_receive, deliver, may_overlap


def _along_axis(
    op: str,
    k: int,
    backend: Backend,
    x: Tensor,
    dim: int = -1,
    keepdim: bool = False,
    *,
    values: Tensor,
    indices: Tensor,
) -> tuple[Tensor, Tensor] | None:
    axis = axis_of(dim, x.ndim)
    if axis is None or x.dtype not in REALS or not x.numel():
        return None
    rows = torch.atleast_1d(x).movedim(axis, -1)
    if not (1 <= k <= rows.shape[-1] and can_receive(values, x.dtype) and can_receive(indices, torch.int64)):
        return None
    if op == "kthvalue" and may_overlap(x, values) and x.is_contiguous():
        return None
    positions = backend.index_step(op, rows, (k,), op, "")
    chosen = rows.gather(-1, positions[..., None])[..., 0]
    if keepdim and x.ndim:
        chosen, positions = chosen.unsqueeze(axis), positions.unsqueeze(axis)
    return deliver(chosen, values), deliver(positions, indices)


def _kthvalue(backend: Backend, x: Tensor, k: int, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor] | None:
    return _along_axis("kthvalue", k, backend, x, *args, **kwargs)


def _of_all(op: str, backend: Backend, x: Tensor) -> Tensor | None:
    if x.dtype not in REALS or not x.numel():
        return None
    flat = x.reshape(-1)
    return flat.take(backend.index_step(op, flat, (1,), op, ""))


KERNELS: dict[str, Callable[..., Any]] = {
    "kthvalue.values": _kthvalue,
    **{f"{op}.dim_values": partial(_along_axis, op, 1) for op in ("median", "nanmedian")},
    **{op: partial(_of_all, op) for op in ("median", "nanmedian")},
}
