"""Products of a sparse and a dense matrix on CUDA, where cuSPARSE may add in any order and PyTorch raises no alert.

Each element is the exact sum of its rounded terms. A kernel declines any other call: one with two sparse factors, or
one that PyTorch will reject. PyTorch's other sparse products call these, but for `bmm` of COO, which heeds its switch.
"""

from functools import partial

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import reduce_rows, rounded, widened
from samebits.frameworks.torch.overrides.override import Override, When

_TYPES = torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128
# How many terms are held at once, unless one column has more.
_MOST_TERMS = 1 << 24


def _fit(a: Tensor, b: Tensor, rank: int) -> bool:
    """Whether these are a sparse and a dense factor, in either order, whose product has elements."""
    sparse, dense = (b, a) if a.layout is torch.strided else (a, b)
    return (
        sparse.layout is not torch.strided
        and dense.layout is torch.strided
        and not sparse.dense_dim()
        and a.dtype in _TYPES
        and (a.dtype, a.device, a.dim(), b.dim()) == (b.dtype, b.device, rank, rank)
        and (*a.shape[:-2], a.shape[-1]) == b.shape[:-1]
        and bool(a.numel() and b.numel())
    )


def _sums(rows: Tensor, columns: Tensor, values: Tensor, dense: Tensor, height: int) -> Tensor:
    """The product of a matrix that is given by its entries, not yet rounded to 16 bits."""
    values = widened(values)[:, None]
    bands = dense.split(max(_MOST_TERMS // max(len(values), 1), 1), 1)
    return torch.cat([reduce_rows(rows, widened(band.index_select(0, columns)) * values, height) for band in bands], 1)


def _product(a: Tensor, b: Tensor) -> Tensor:
    if a.dim() == 3:
        return torch.stack([_product(a[at], b[at]) for at in range(len(a))])
    is_turned = a.layout is torch.strided
    entries = (b if is_turned else a).to_sparse_coo()
    (rows, columns), values = internals.sparse_indices(entries), internals.sparse_values(entries)
    return _sums(columns, rows, values, a.T, b.shape[1]).T if is_turned else _sums(rows, columns, values, b, len(a))


def _multiply(rank: int, a: Tensor, b: Tensor) -> Tensor | None:
    return rounded(_product(a, b), a.dtype) if _fit(a, b, rank) else None


def _add_product(rank: int, x: Tensor, a: Tensor, b: Tensor, *, beta: complex = 1, alpha: complex = 1) -> Tensor | None:
    if not _fit(a, b, rank) or (x.layout, x.dtype, x.device) != (torch.strided, a.dtype, a.device):
        return None
    x, total = x.expand(*a.shape[:-1], b.shape[-1]), _product(a, b) * alpha
    # With a `beta` of 0, `x` may hold anything.
    return rounded(total + widened(x) * beta if beta else total, a.dtype)


def _addmv(x: Tensor, a: Tensor, vector: Tensor, *, beta: complex = 1, alpha: complex = 1) -> Tensor | None:
    if vector.layout is not torch.strided or x.layout is not torch.strided:
        return None
    column = _add_product(2, x[..., None], a, vector[..., None], beta=beta, alpha=alpha)
    return None if column is None else column.view(-1)


def _hspmm(a: Tensor, b: Tensor) -> Tensor | None:
    """The product as a sparse tensor of dense rows."""
    if not (a.is_sparse and _fit(a, b, 2)):
        return None
    rows, columns = internals.sparse_indices(a)
    kept, places = rows.unique(return_inverse=True)
    sums = rounded(_sums(places, columns, internals.sparse_values(a), b, len(kept)), a.dtype)
    return torch.sparse_coo_tensor(kept[None], sums, (len(a), b.shape[1]), is_coalesced=True, check_invariants=False)


_COO, _COMPRESSED = ("SparseCUDA",), ("SparseCsrCUDA",)
_override = partial(Override, when=When.SWITCH_ON, takes_backend=False)

SPARSE_PRODUCTS = (
    _override("mm", partial(_multiply, 2), keys=_COO + _COMPRESSED),
    _override("addmm", partial(_add_product, 2), keys=_COO + _COMPRESSED),
    _override("addmv", _addmv, keys=_COMPRESSED),
    _override("bmm", partial(_multiply, 3), keys=_COMPRESSED),
    _override("baddbmm", partial(_add_product, 3), keys=_COMPRESSED),
    _override("hspmm", _hspmm, keys=_COO),
)
