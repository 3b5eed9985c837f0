"""Least squares. Every one of LAPACK's drivers is served by the singular value decomposition."""

from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.ops.linalg import matrices, spectra
from samebits.frameworks.torch.overrides.portable.ops.linalg.matrices import by_columns, covers_matrices
from samebits.frameworks.torch.overrides.portable.records import Entry


@covers_matrices("linalg_lstsq", Entry.REHEARSED)
def lstsq(a: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None) -> Any:
    if not matrices.is_matrix(a):
        return None
    driver, (rows, columns) = (driver or "gelsy").lower(), a.shape[-2:]
    has_vectors = matrices.stands_for_vectors(a, b)
    b = b.unsqueeze(-1) if has_vectors else b
    u, values, vt = spectra.svd(a)
    is_kept = values > values[..., :1] * _cutoff(a, rcond, driver)
    # A NaN is not dropped either.
    is_dropped = (is_kept | values.isnan()).logical_not_().unsqueeze(-1)
    x = vt.mT @ (u.mT @ b / values.unsqueeze(-1)).masked_fill_(is_dropped, 0)

    has_residuals = rows > columns and (driver == "gels" or (driver != "gelsy" and bool(is_kept.all())))
    return (
        by_columns(x).squeeze(-1) if has_vectors else by_columns(x),
        core.sum("square", a.dtype, (-2,), False, b - a @ x) if has_residuals else core.empty((0,), a.dtype),
        core.empty((0,), torch.int64) if driver == "gels" else is_kept.count_nonzero(-1),
        values if driver in ("gelsd", "gelss") else core.empty((0,), a.dtype),
    )


def _cutoff(a: Tensor, rcond: float | None, driver: str) -> float:
    """The fraction of the greatest singular value up to which the others count as zero."""
    if driver == "gels":
        return 0.0
    epsilon = torch.finfo(a.dtype).eps
    return epsilon * max(a.shape[-2:]) if rcond is None else epsilon / 2 if rcond < 0 else rcond
