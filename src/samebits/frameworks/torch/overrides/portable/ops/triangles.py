"""Triangular systems, by substitution. The gradient of a QR factorization needs them."""

from typing import Any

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
    # The product only broadcasts the batches.
    x = core.map("copy", core.empty(core.map("multiply", REAL, a[..., :1], b).shape), b)
    a = a.expand(*x.shape[:-2], -1, -1)
    for i in range(a.shape[-1]):
        row = x[..., i : i + 1, :]
        if i:
            core.map("subtract", row, row, core.contract(REAL, a[..., i : i + 1, :i], x[..., :i, :], x.dim() - 2, 1, 1))
        if not unitriangular:
            core.map("divide", row, row, a[..., i : i + 1, i : i + 1])
    return x
