"""Sums of sparse COO tensors, such as an embedding's sparse gradients. Entries at one place are summed exactly."""

from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.destinations import can_receive, deliver
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import reduce_rows, widened
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import FLOATS, REAL
from samebits.frameworks.torch.overrides.portable.records import Entry, covers


def _is_ours(x: object) -> bool:
    return isinstance(x, Tensor) and x.is_sparse and x.is_cpu and x.dtype in FLOATS and x.sparse_dim() > 0


def _coalesced(like: Tensor, indices: Tensor, values: Tensor) -> Tensor:
    flat = indices[0]
    for row, size in zip(indices[1:], like.shape[1:], strict=False):
        flat = flat * size + row
    places, ids = flat.unique(return_inverse=True)
    sums = reduce_rows(ids, values[..., None].flatten(1), len(places)).view(len(places), *values.shape[1:])
    indices = indices.new_empty(len(indices), len(places)).index_copy_(1, ids, indices)
    return torch.sparse_coo_tensor(indices, sums.to(like.dtype), like.shape, is_coalesced=True, check_invariants=False)


@covers("_coalesce", entry=Entry.DIRECT, alone=True)
def coalesce(x: Tensor) -> Any:
    with internals.without_torch_function():
        return _coalesced(x, internals.sparse_indices(x), widened(internals.sparse_values(x))) if _is_ours(x) else None


def add(out: Tensor | None, a: Any, b: Any, alpha: float) -> Any:
    """a + alpha b for a sparse `b`, into `out` or a new tensor. It returns None for any other call."""
    with internals.without_torch_function():
        if not _is_ours(b) or not isinstance(a, Tensor) or (a.shape, a.dtype, a.device) != (b.shape, b.dtype, b.device):
            return None
        if isinstance(alpha, complex) or (out is not None and (out.layout, out.device) != (a.layout, a.device)):
            return None
        indices, values = internals.sparse_indices(b), core.map("multiply", REAL, internals.sparse_values(b), alpha)
        if _is_ours(a) and a.sparse_dim() == b.sparse_dim() and (out is None or out.dtype is a.dtype):
            indices = torch.cat([internals.sparse_indices(a), indices], 1)
            result = _coalesced(a, indices, torch.cat([widened(internals.sparse_values(a)), values]))
            return result if out is None else out.copy_(result)
        if not core.is_on_cpu(a) or (out is not None and not can_receive(out, a.dtype)):
            return None
        result = (a if out is a else a.clone()).index_put_(tuple(indices), values.to(a.dtype), accumulate=True)
        return result if out is None or out is a else deliver(result, out)
