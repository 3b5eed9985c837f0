"""Triangular systems, Cholesky's factorization, and what follows from it."""

from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable.ops.linalg import matrices
from samebits.frameworks.torch.overrides.portable.ops.linalg.matrices import by_columns, covers_matrices
from samebits.frameworks.torch.overrides.portable.records import Entry


def substitute(x: Tensor, a: Tensor, is_upper: bool, is_unit: bool = False) -> Tensor:
    """Overwrite `x`, which is stored by columns, with the solution for one triangle of `a`."""
    matrices.run("substitute", x, a, options=(is_upper, is_unit))
    return x


@covers_matrices("linalg_solve_triangular")
def solve_triangular(a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Any:
    if not left:
        if min(a.dim(), b.dim()) < 2:
            return None
        x = solve_triangular(a.mT, b.mT, upper=not upper, unitriangular=unitriangular)
        return None if x is None else by_columns(x.mT)
    # Alone among the solvers, PyTorch's casts the right side.
    b = b if b.dtype is a.dtype else b.to(a.dtype)
    if (shape := matrices.solution_shape(a, b)) is None:
        return None
    return substitute(by_columns(b, shape), matrices.readable(a), upper, unitriangular)


@covers_matrices("triangular_solve", Entry.REHEARSED)
def solve_and_copy(
    b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Any:
    x = solve_triangular(a.mT if transpose else a, b, upper=upper != transpose, unitriangular=unitriangular)
    return None if x is None else (x, by_columns(a, (*x.shape[:-2], *a.shape[-2:])))


def _cholesky(a: Tensor, is_upper: bool, api: str | None) -> Any:
    """The factor and `info`. If it is given the name of an op, it raises that op's error."""
    if not matrices.is_square(a):
        return None
    factor, codes = by_columns(a.mT if is_upper else a), matrices.new_codes(a)
    if matrices.run("cholesky", factor, codes=codes) and api:
        matrices.raise_for(codes, api)
    return by_columns(factor.mT) if is_upper else factor, codes


@covers_matrices("linalg_cholesky_ex")
def cholesky_ex(a: Tensor, *, upper: bool = False, check_errors: bool = False) -> Any:
    return _cholesky(a, upper, "linalg.cholesky_ex" if check_errors else None)


@covers_matrices("cholesky", Entry.REHEARSED)
def cholesky(a: Tensor, upper: bool = False) -> Any:
    found = _cholesky(a, upper, "cholesky")
    return found and found[0]


@covers_matrices("_cholesky_solve_helper", Entry.REHEARSED)
def cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Any:
    if (shape := matrices.solution_shape(factor, b)) is None:
        return None
    lower = matrices.readable(factor.mT if upper else factor)
    return substitute(substitute(by_columns(b, shape), lower, is_upper=False), lower.mT, is_upper=True)


@covers_matrices("cholesky_inverse", Entry.REHEARSED)
def cholesky_inverse(factor: Tensor, upper: bool = False) -> Any:
    if not matrices.is_square(factor):
        return None
    is_zero = factor.diagonal(0, -2, -1) == 0
    if is_zero.any():
        firsts = is_zero.to(torch.uint8).argmax(-1) + 1
        matrices.raise_for((firsts * is_zero.any(-1)).to(torch.int32).contiguous(), "cholesky_inverse")
    lower = matrices.readable(factor.mT if upper else factor)
    inverse = substitute(matrices.identity(factor.shape, factor.dtype), lower, is_upper=False)
    # Unlike a second substitution, this is symmetric to the last bit.
    return matrices.product(inverse.mT, inverse)
