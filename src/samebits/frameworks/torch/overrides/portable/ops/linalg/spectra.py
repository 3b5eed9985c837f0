"""The eigenvalues of symmetric matrices, and the singular value decomposition."""

from typing import Any

from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.ops.linalg import matrices, qr
from samebits.frameworks.torch.overrides.portable.ops.linalg.matrices import by_columns, covers_matrices

_NOT_FINITE = 1
# LAPACK's `info` for a matrix with a NaN, for which PyTorch has a message of its own.
_HAS_NAN = -4


def _room_for_vectors(a: Tensor, are_wanted: bool) -> Tensor:
    return matrices.empty(a.shape if are_wanted else (0, a.shape[-1]), a.dtype)


@covers_matrices("_linalg_eigh")
def eigh(a: Tensor, triangle: str = "L", compute_v: bool = True) -> Any:
    if not matrices.is_square(a) or triangle.upper() not in ("L", "U"):
        return None
    values, vectors, codes = core.empty(a.shape[:-1], a.dtype), _room_for_vectors(a, compute_v), matrices.new_codes(a)
    lower = by_columns(a if triangle.upper() == "L" else a.mT)
    # LAPACK does not iterate on the smallest matrices, and so gives NaNs and no error.
    if matrices.run("eigen", lower, values, vectors, codes=codes) and a.shape[-1] > 2:
        matrices.raise_for(codes, "linalg.eigh")
    return values, vectors if compute_v else core.empty((0,), a.dtype)


def _decompose(a: Tensor, is_full: bool, has_vectors: bool) -> tuple[Tensor, Tensor, Tensor]:
    """U, the singular values and V, for matrices that are not wide."""
    *batch, rows, columns = a.shape
    reflections = qr.factor(a) if rows > columns else None
    square = reflections.r(columns) if reflections else by_columns(a)
    u, v = _room_for_vectors(square, has_vectors), _room_for_vectors(square, has_vectors)
    values, codes = core.empty((*batch, columns), a.dtype), matrices.new_codes(a)
    if matrices.run("singular", square, values, u, v, codes=codes):
        # As in PyTorch, an infinity gives NaNs, and a NaN is an error.
        codes.masked_fill_(codes == _NOT_FINITE, 0).masked_fill_(a.isnan().flatten(-2).any(-1), _HAS_NAN)
        matrices.raise_for(codes, "linalg.svd")
    if not reflections or not has_vectors:
        return u, values, v
    tall = matrices.identity((*batch, rows, rows if is_full else columns), a.dtype)
    core.map("copy", tall[..., :columns, :columns], u)
    reflections.multiply(tall)
    return tall, values, v


@covers_matrices("_linalg_svd")
def svd(a: Tensor, full_matrices: bool = False, compute_uv: bool = True, *, driver: str | None = None) -> Any:
    if not matrices.is_matrix(a) or driver is not None:
        return None
    if a.shape[-2] >= a.shape[-1]:
        u, values, v = _decompose(a, full_matrices, compute_uv)
    else:
        v, values, u = _decompose(a.mT, full_matrices, compute_uv)
    if not compute_uv:
        return core.empty((0,), a.dtype), values, core.empty((0,), a.dtype)
    return u, values, by_columns(v.mT)
