"""LU with partial pivoting, and the solutions, inverses and determinants that come from it."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.ops.linalg import matrices
from samebits.frameworks.torch.overrides.portable.ops.linalg.matrices import by_columns, covers_matrices
from samebits.frameworks.torch.overrides.portable.ops.linalg.triangles import substitute
from samebits.frameworks.torch.overrides.portable.records import Entry, covers
from samebits.frameworks.torch.overrides.portable.stock import Stock

# In `solve`, PyTorch 2.9 factors the transpose of a contiguous matrix, and 2.13 does not.
_MAY_KEEP_TRANSPOSE = torch.__version__ < "2.13"


class _Factors(NamedTuple):
    lu: Tensor
    pivots: Tensor
    codes: Tensor


def _factor(a: Tensor, api: str | None = None) -> _Factors:
    """Given the name of an op, it raises that op's error for a singular matrix."""
    *batch, rows, columns = a.shape
    found = _Factors(by_columns(a), core.empty((*batch, min(rows, columns)), torch.int32), matrices.new_codes(a))
    if matrices.run("lu", found.lu, found.pivots, codes=found.codes) and api:
        matrices.raise_for(found.codes, api)
    return found


def _swap_rows(x: Tensor, pivots: Tensor, is_backward: bool = False) -> bool:
    """Apply the pivots' exchanges, and return whether they were all in range."""
    return not matrices.run("swap_rows", x, pivots, options=(is_backward, False))


def _solve(x: Tensor, lu: Tensor, pivots: Tensor, is_transposed: bool = False) -> Tensor | None:
    """Overwrite `x` with the solution for the factored matrix or its transpose. It is None for invalid pivots."""
    if is_transposed:
        lu = lu.mT
        substitute(substitute(x, lu, is_upper=False), lu, is_upper=True, is_unit=True)
        return x if _swap_rows(x, pivots, is_backward=True) else None
    if not _swap_rows(x, pivots):
        return None
    return substitute(substitute(x, lu, is_upper=False, is_unit=True), lu, is_upper=True)


@covers_matrices("linalg_lu_factor_ex")
def lu_factor(a: Tensor, *, pivot: bool = True, check_errors: bool = False) -> Any:
    if not matrices.is_matrix(a) or (not pivot and a.numel()):
        return None
    return tuple(_factor(a, "torch.linalg.lu_factor_ex" if check_errors else None))


@covers_matrices("linalg_lu_solve", Entry.REHEARSED)
def lu_solve(lu: Tensor, pivots: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False) -> Any:
    b = b if left else b.mT
    if (shape := matrices.solution_shape(lu, b)) is None:
        return None
    x = _solve(by_columns(b, shape), matrices.readable(lu), matrices.readable(pivots).contiguous(), adjoint == left)
    return x if left or x is None else x.mT


@covers_matrices("lu_unpack", Entry.REHEARSED)
def lu_unpack(lu: Tensor, pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True) -> Any:
    *batch, rows, columns = lu.shape
    permutation, lower, upper = (core.empty((0,), lu.dtype) for _ in range(3))
    if unpack_pivots:
        permutation = matrices.identity((*batch, rows, rows), core.real_type(lu))
        if not _swap_rows(permutation, matrices.readable(pivots).contiguous()):
            return None
        permutation = permutation.mT.to(lu.dtype)
    if unpack_data:
        lower, upper = lu[..., :rows].tril().contiguous(), lu[..., :columns, :].triu().contiguous()
        lower.diagonal(0, -2, -1).fill_(1)
    return permutation, lower, upper


@covers_matrices("linalg_lu")
def lu(a: Tensor, *, pivot: bool = True) -> Any:
    found = lu_factor(a, pivot=pivot)
    return found and lu_unpack(found[0], found[1], unpack_pivots=pivot)


@covers_matrices("_linalg_solve_ex")
def solve(a: Tensor, b: Tensor, *, left: bool = True, check_errors: bool = False) -> Any:
    if not matrices.is_square(a) or not b.dim():
        return None
    has_vectors = matrices.stands_for_vectors(a, b)
    b = b.unsqueeze(-1) if has_vectors else b
    b = b if left else b.mT
    if (shape := matrices.solution_shape(a, b)) is None or (has_vectors and not left):
        return None
    found = _factor(a, "torch.linalg.solve_ex" if check_errors else None)
    x = by_columns(b, shape)
    _solve(x, found.lu, found.pivots, is_transposed=not left)
    kept = _factor(a.mT) if _MAY_KEEP_TRANSPOSE and a.is_contiguous() and _solve_keeps_transpose() else found
    return x.squeeze(-1) if has_vectors else x if left else x.mT, kept.lu, kept.pivots, found.codes


@cache
def _solve_keeps_transpose() -> bool:
    """Whether this PyTorch's `solve` leaves its derivatives the factors of a contiguous matrix's transpose."""
    a = torch.ones(2, 2, dtype=torch.float32, device="cpu").triu_()
    return bool(Stock("aten::_linalg_solve_ex").rehearse((a, a), {})[1][0, 1] == 0)


def solve_by_columns(stock: Callable[..., Any], a: Tensor, b: Tensor, **options: bool) -> Any:
    """Keeps the strides and the release from choosing which factors the derivatives use."""
    is_by_rows = a.dim() >= 2 and a.layout is torch.strided and a.is_contiguous()
    return stock(a.mT.contiguous().mT if is_by_rows else a, b, **options)


if _MAY_KEEP_TRANSPOSE:
    covers("linalg_solve_ex", entry=Entry.COMPOSITE)(solve_by_columns)


@covers_matrices("linalg_inv_ex")
def inverse(a: Tensor, *, check_errors: bool = False) -> Any:
    if not matrices.is_square(a):
        return None
    found = _factor(a, "linalg.inv_ex" if check_errors else None)
    return _solve(matrices.identity(a.shape, a.dtype), found.lu, found.pivots), found.codes


def _determinant(found: _Factors, is_sign_alone: bool) -> Tensor:
    result = core.empty(found.codes.shape, found.lu.dtype)
    matrices.run("determinant", found.lu, found.pivots, result, options=(is_sign_alone, False))
    return result if found.lu.shape[-1] else result.fill_(1)


def _kept_for_gradient(a: Tensor, of_transpose: _Factors) -> tuple[Tensor, Tensor]:
    """PyTorch's derivatives expect the factors of the transpose if `a` is contiguous, and otherwise its own."""
    return (of_transpose if a.is_contiguous() else _factor(a))[:2]


@covers_matrices("_linalg_det")
def det(a: Tensor) -> Any:
    if not matrices.is_square(a):
        return None
    found = _factor(a.mT)
    return _determinant(found, is_sign_alone=False), *_kept_for_gradient(a, found)


@covers_matrices("_linalg_slogdet")
def slogdet(a: Tensor) -> Any:
    if not matrices.is_square(a):
        return None
    found = _factor(a.mT)
    logarithm = core.sum("log", a.dtype, (-1,), False, core.map("magnitude", a.dtype, found.lu.diagonal(0, -2, -1)))
    return _determinant(found, is_sign_alone=True), logarithm, *_kept_for_gradient(a, found)


@covers("linalg_det", "linalg_slogdet", entry=Entry.COMPOSITE)
def det_by_rows(stock: Callable[..., Any], a: Tensor) -> Any:
    """Keeps the strides from choosing which factors the derivatives use."""
    return stock(a.contiguous() if a.layout is torch.strided else a)
