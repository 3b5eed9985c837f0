"""The matrix exponential, by scaling, a Taylor polynomial and squaring."""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.ops.linalg import matrices
from samebits.frameworks.torch.overrides.portable.records import Entry, covers

# The terms are taken four at a time. For a norm below 2, those after so many groups are lost in rounding.
_GROUPS = {torch.float32: 4, torch.float64: 6}


@cache
def _coefficients(groups: int) -> list[list[float]]:
    return [[1 / math.factorial(4 * group + power) for power in range(4)] for group in range(groups)]


def _polynomial(x: Tensor) -> Tensor:
    """The Taylor polynomial of each matrix of a flat batch."""
    powers = core.empty((4, *x.shape), x.dtype)
    zeroth, first, second, third = powers.unbind()
    core.map("copy", zeroth, matrices.identity(x.shape[1:], x.dtype))
    core.map("copy", first, x)
    core.contract(second, x, x, 1, 1, 1)
    core.contract(third, second, x, 1, 1, 1)
    fourth = core.matmul(3, second, second)
    coefficients = torch.tensor(_coefficients(_GROUPS[x.dtype]), dtype=x.dtype, device="cpu")
    *groups, total = core.contract(x.dtype, coefficients, powers, 0, 1, 1).unbind()
    for group in reversed(groups):
        total = core.matmul(3, total, fourth, group)
    result: Tensor = total
    return result


@covers("linalg_matrix_exp", entry=Entry.CHECKED)
def matrix_exp(a: Tensor) -> Any:
    if a.dim() < 2 or a.shape[-1] != a.shape[-2]:
        return None
    if a.shape[-1] <= 1 or not a.numel():
        return core.map("exp", a.dtype, a)
    x = a.reshape(-1, *a.shape[-2:])
    norms = core.maximum("copy", core.REAL, (2,), True, core.sum("magnitude", core.REAL, (1,), True, x))
    # Each matrix has its own count, so that it does not depend on the others.
    fractions, exponents = torch.frexp(norms)
    is_finite = norms.isfinite()
    squarings = (exponents - 1).masked_fill_((norms < 2) | ~is_finite, 0)
    # This quotient is exactly 2 ** -squarings.
    scales = torch.where(squarings > 0, fractions * 2 / norms, 1).masked_fill_(~is_finite, math.nan)
    result, counts = _polynomial(core.map("multiply", core.REAL, x, scales)), squarings.view(-1)
    least, most = map(int, counts.aminmax())
    for done in range(most):
        if done < least:
            result = core.matmul(3, result, result)
        else:
            chosen = (counts > done).nonzero().view(-1)
            part = result.index_select(0, chosen)
            result.index_copy_(0, chosen, core.matmul(3, part, part))
    return result.view(a.shape).to(a.dtype)
