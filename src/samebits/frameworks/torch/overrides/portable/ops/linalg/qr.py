"""The QR factorization by Householder's reflections, with LAPACK's signs, and products with stored reflections."""

from typing import Any, NamedTuple

from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.ops.linalg import matrices
from samebits.frameworks.torch.overrides.portable.ops.linalg.matrices import by_columns, covers_matrices, product
from samebits.frameworks.torch.overrides.portable.records import Entry

# It decides the order of the arithmetic, so it is part of the format.
_PANEL = 32


class _Panel(NamedTuple):
    """The product I + V T V' of the reflections from row and column `start` on, for each matrix of a batch."""

    start: int
    vectors: Tensor
    triangle: Tensor

    def apply(self, x: Tensor, is_transposed: bool) -> None:
        triangle = self.triangle.mT if is_transposed else self.triangle
        core.map("add", x, x, product(self.vectors, product(triangle, product(self.vectors.mT, x))))


class Reflections(NamedTuple):
    """A factored matrix as `geqrf` gives it, and its panels."""

    packed: Tensor
    taus: Tensor
    panels: list[_Panel]

    def r(self, rows: int) -> Tensor:
        return by_columns(self.packed.narrow(-2, 0, rows)).triu_()

    def q(self, columns: int) -> Tensor:
        q = matrices.identity((*self.packed.shape[:-1], columns), self.packed.dtype)
        for panel in reversed(self.panels):
            panel.apply(q[..., panel.start :, panel.start :] if panel.start else q, is_transposed=False)
        return q

    def multiply(self, x: Tensor) -> None:
        """Overwrite `x` with Q x."""
        for panel in reversed(self.panels):
            panel.apply(x[..., panel.start :, :], is_transposed=False)


def factor(a: Tensor) -> Reflections:
    *batch, rows, columns = a.shape
    rank = min(rows, columns)
    found = Reflections(by_columns(a), core.empty((*batch, rank), a.dtype), [])
    for start in range(0, rank if a.numel() else 0, _PANEL):
        end = min(start + _PANEL, rank)
        vectors = matrices.empty((*batch, rows - start, end - start), a.dtype)
        triangle = matrices.empty((*batch, end - start, end - start), a.dtype)
        part = (
            found[:2] if columns == end - start else (found.packed[..., start:, start:end], found.taus[..., start:end])
        )
        matrices.run("panel", *part, vectors, triangle)
        found.panels.append(_Panel(start, vectors, triangle))
        if end < columns:
            found.panels[-1].apply(found.packed[..., start:, end:], is_transposed=True)
    return found


@covers_matrices("linalg_qr")
def qr(a: Tensor, mode: str = "reduced") -> Any:
    if not matrices.is_matrix(a) or mode not in ("reduced", "complete", "r"):
        return None
    found, kept = factor(a), a.shape[-2] if mode == "complete" else min(a.shape[-2:])
    return core.empty((0,), a.dtype) if mode == "r" else found.q(kept), found.r(kept)


@covers_matrices("geqrf")
def geqrf(a: Tensor) -> Any:
    return factor(a)[:2] if matrices.is_matrix(a) else None


def _reflect(x: Tensor, a: Tensor, taus: Tensor, is_transposed: bool = False, is_alone: bool = False) -> Tensor | None:
    taus = matrices.readable(taus).contiguous()
    return None if matrices.run("reflect", x, by_columns(a), taus, options=(is_transposed, is_alone)) else x


@covers_matrices("linalg_householder_product", Entry.REHEARSED)
def householder_product(a: Tensor, taus: Tensor) -> Any:
    return _reflect(matrices.empty(a.shape, a.dtype), a, taus, is_alone=True) if matrices.is_matrix(a) else None


@covers_matrices("ormqr", Entry.REHEARSED)
def ormqr(a: Tensor, taus: Tensor, other: Tensor, left: bool = True, transpose: bool = False) -> Any:
    if not matrices.is_matrix(a):
        return None
    x = _reflect(by_columns(other if left else other.mT), a, taus, is_transposed=transpose == left)
    return x if left or x is None else by_columns(x.mT)
