"""Triangular systems and Cholesky's factorization, a row or a column at a time. `MultivariateNormal` needs both."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.records import covers


@covers("linalg_solve_triangular", alone=True)
def solve_triangular(a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Any:
    if not left:
        return solve_triangular(a.mT, b.mT, upper=not upper, unitriangular=unitriangular).mT
    if upper:
        return solve_triangular(a.flip(-2, -1), b.flip(-2), upper=False, unitriangular=unitriangular).flip(-2)
    x = core.map("copy", core.empty((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]), b.dtype), b)
    a = a.expand(*x.shape[:-2], -1, -1)
    for i in range(a.shape[-1]):
        row = x[..., i : i + 1, :]
        if i:
            core.map("subtract", row, row, core.contract(REAL, a[..., i : i + 1, :i], x[..., :i, :], x.dim() - 2, 1, 1))
        if not unitriangular:
            core.map("divide", row, row, a[..., i : i + 1, i : i + 1])
    return x


@covers("linalg_cholesky_ex")
def cholesky(a: Tensor, *, upper: bool = False, check_errors: bool = False) -> Any:
    factor = (a.mT if upper else a).tril()
    for j in range(a.shape[-1]):
        column = factor[..., j:, j : j + 1]
        if j:
            column -= core.contract(REAL, factor[..., j:, :j], factor[..., j : j + 1, :j].mT, a.dim() - 2, 1, 1)
        column[..., 1:, :].div_(column[..., :1, :].sqrt_())
    # LAPACK's code: the order of the first minor that is not positive, or 0.
    good = ((factor.diagonal(0, -2, -1) > 0).logical_not_().cumsum(-1) == 0).count_nonzero(-1)
    failures = (good + 1).masked_fill_(good == a.shape[-1], 0).to(torch.int32)
    return None if check_errors and failures.any() else (factor.mT if upper else factor, failures)
