"""Sums of sparse tensors, such as an embedding's gradients, and products with a sparse matrix. All sums are exact."""

from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.destinations import can_receive, deliver
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import reduce_rows, widened
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import FLOATS, REAL
from samebits.frameworks.torch.overrides.portable.records import Entry, covers

_MATRIX_LAYOUTS = torch.sparse_coo, torch.sparse_csr, torch.sparse_csc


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
        if not isinstance(b, Tensor) or b.layout is torch.strided:
            return None
        if b.layout in _MATRIX_LAYOUTS and isinstance(a, Tensor) and core.is_ordinary(a):
            b = b.to_sparse_coo()
        if not _is_ours(b) or not isinstance(a, Tensor) or (a.shape, a.dtype, a.device) != (b.shape, b.dtype, b.device):
            return None
        if isinstance(alpha, complex) or (out is not None and (out.layout, out.device) != (a.layout, a.device)):
            return None
        indices, values = internals.sparse_indices(b), core.map("multiply", REAL, internals.sparse_values(b), alpha)
        if _is_ours(a) and a.sparse_dim() == b.sparse_dim() and (out is None or out.dtype is a.dtype):
            indices = torch.cat([internals.sparse_indices(a), indices], 1)
            result = _coalesced(a, indices, torch.cat([widened(internals.sparse_values(a)), values]))
            return result if out is None else out.copy_(result)
        if not core.is_ordinary(a) or (out is not None and not can_receive(out, a.dtype)):
            return None
        result = (a if out is a else a.clone()).index_put_(tuple(indices), values.to(a.dtype), accumulate=True)
        return result if out is None or out is a else deliver(result, out)


def _entries(x: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
    """A sparse matrix's rows, columns and values."""
    if x.layout not in _MATRIX_LAYOUTS or not x.is_cpu or x.dtype not in FLOATS or x.dim() != 2 or x.dense_dim():
        return None
    listed = x if x.is_sparse else x.to_sparse_coo()
    rows, columns = internals.sparse_indices(listed)
    return rows, columns, internals.sparse_values(listed)


def product(a: Tensor, b: Tensor) -> Tensor | None:
    """a @ b, not yet rounded to 16 bits, if one is sparse and the other dense. It returns None for any other call."""
    with internals.without_torch_function():
        is_turned = core.is_ordinary(a)
        sparse, dense = (b, a) if is_turned else (a, b)
        if not core.is_ordinary(dense) or dense.dim() != 2 or (entries := _entries(sparse)) is None:
            return None
        if a.shape[1] != b.shape[0] or a.dtype is not b.dtype:
            return None
        rows, columns, values = entries
        if is_turned:
            rows, columns, dense = columns, rows, dense.T
        terms = widened(dense.contiguous().index_select(0, columns))
        sums = reduce_rows(rows, core.map("multiply", terms, terms, values[:, None]), sparse.shape[is_turned])
        return sums.T.contiguous() if is_turned else sums


@covers("sparse_sampled_addmm", entry=Entry.DIRECT, alone=True)
def sampled_product(x: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Any:
    """The gradient of a product's sparse factor."""
    with internals.without_torch_function():
        if x.layout is not torch.sparse_csr or x.dim() != 2 or x.dense_dim() or isinstance(alpha + beta, complex):
            return None
        if (
            not all(core.is_ordinary(t) and t.dim() == 2 and t.dtype is x.dtype for t in (a, b))
            or x.dtype not in FLOATS
        ):
            return None
        if not x.is_cpu or (len(a), b.shape[1]) != x.shape or a.shape[1] != len(b):
            return None
        rows = torch.repeat_interleave(x.crow_indices().diff())
        dots = core.sum("multiply", REAL, (1,), False, a[rows], b.T[x.col_indices()])
        result = x.clone()
        core.map("weighted_sum", result.values(), dots, alpha, x.values(), beta)
        return result
