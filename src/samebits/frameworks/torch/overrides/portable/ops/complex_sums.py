"""Reductions, scans, products of matrices and random draws for complex numbers, from the real ones."""

import math
from functools import partial
from typing import Any

import torch
from torch import Generator, Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.ops import draws
from samebits.frameworks.torch.overrides.portable.ops.complex_arithmetic import add, multiply
from samebits.frameworks.torch.overrides.portable.ops.reductions import Axes
from samebits.frameworks.torch.overrides.portable.records import covers_complex

_BY_PARTS = """
    mean mean.dim cumsum trace nan_to_num unfold_backward col2im reflection_pad1d_backward reflection_pad2d_backward
    reflection_pad3d_backward replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward
"""
_OF_SIZES = """
    linalg_vector_norm linalg__powsum norm.Scalar norm.ScalarOpt_dim norm.ScalarOpt_dtype norm.ScalarOpt_dim_dtype
"""


def _by_parts(op: str, out: Tensor, *args: Any, dtype: torch.dtype | None = None) -> Any:
    if not out.is_complex():
        return None
    split = [torch.view_as_real(x.to(out.dtype)).unbind(-1) if isinstance(x, Tensor) else (x, x) for x in args]
    real, imaginary = (internals.operator_named(op)(*own) for own in zip(*split, strict=True))
    return torch.complex(real, imaginary, out=out)


def _of_sizes(op: str, out: Tensor, x: Tensor, *args: Any, **options: Any) -> Any:
    sizes = x.to(out.dtype.to_complex()).abs()
    return internals.operator_named(op)(sizes, *args, **dict.fromkeys(options, sizes.dtype))


for _op in _BY_PARTS.split():
    covers_complex(_op)(partial(_by_parts, f"aten::{_op}"))
for _op in _OF_SIZES.split():
    covers_complex(_op)(partial(_of_sizes, f"aten::{_op}"))


@covers_complex("sum", "sum.dim_IntList")
def sum_(out: Tensor, x: Tensor, axes: Axes = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Any:
    if not out.is_complex():
        return None
    terms, totals, rank = torch.view_as_real(x if dtype is None else x.to(dtype)), torch.view_as_real(out), x.dim()
    along = [axis % rank for axis in axes or range(rank)] if rank else []
    if any(x.stride(axis) == 1 for axis in along):
        # Both parts in one sum would leave it rows of two.
        core.sum("scale_parts", list(totals.unbind(-1)), along, keepdim, *terms.unbind(-1), 1, 1)
    else:
        core.sum("copy", totals, along, keepdim, terms)
    return out


@covers_complex("var.correction")
def var(out: Tensor, x: Tensor, axes: list[int] | None = None, **options: Any) -> Any:
    return torch.add(torch.var(x.real, axes, **options), torch.var(x.imag, axes, **options))


@covers_complex("std.correction")
def std(out: Tensor, x: Tensor, axes: list[int] | None = None, **options: Any) -> Any:
    return var(out, x, axes, **options).sqrt_()


@covers_complex("cumprod")
def cumprod(out: Tensor, x: Tensor, axis: int, *, dtype: torch.dtype | None = None) -> Any:
    """Hillis and Steele's scan, in which an element's steps depend on its position alone."""
    if not out.is_complex():
        return None
    line, gap = torch.atleast_1d(out.copy_(x)).movedim(axis, 0), 1
    while gap < len(line):
        line[gap:] = line[:-gap] * line[gap:]
        gap *= 2
    return out


@covers_complex("prod", "prod.dim_int")
def prod(out: Tensor, x: Tensor, axis: int | None = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    line = (x.reshape(-1) if axis is None else torch.atleast_1d(x).movedim(axis, 0)).to(out.dtype)
    return out.copy_(line.cumprod(0)[-1].view(out.shape)) if len(line) else out.fill_(1)


def _stored_parts(x: Tensor) -> tuple[Tensor, int]:
    """The parts as they lie in memory, and the sign of the imaginary one. Products get lazy conjugates unresolved."""
    return (torch.view_as_real(x.conj()), -1) if x.is_conj() else (torch.view_as_real(x), 1)


def _product(axes: tuple[int, int, int], out: Tensor, a: Tensor, b: Tensor) -> Any:
    """The axes are those of `core.contract`. One real product gives the four of each part of `a` with each of `b`."""
    batch, m, k = axes
    (left, a_sign), (right, b_sign) = _stored_parts(a), _stored_parts(b)
    # Only where `b`'s rows are contiguous do its parts, as the last axis, leave long runs.
    b_axis = b.dim() if b.stride(-1) == 1 else batch + k
    four = core.contract(left.dtype, left.movedim(-1, batch), right.movedim(-1, b_axis), batch, m + 1, k)
    terms = [term for half in four.unbind(batch) for term in half.unbind(b_axis - k + m)]
    core.map("complex_from_products", list(torch.view_as_real(out).unbind(-1)), *terms, a_sign, b_sign)
    return out


def _add_product(axes: Any, out: Tensor, x: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Any:
    _product(axes, out, a, b)
    if alpha != 1:
        multiply(out, out, complex(alpha))
    return add(out, out, x.resolve_conj(), alpha=complex(beta)) if beta else out


for _plain, _added, _axes in (("mm", "addmm", (0, 1, 1)), ("mv", "addmv", (0, 1, 1)), ("bmm", "baddbmm", (1, 1, 1))):
    covers_complex(_plain)(partial(_product, _axes))
    covers_complex(_added)(partial(_add_product, _axes))
covers_complex("dot")(partial(_product, (0, 0, 1)))


@covers_complex("vdot")
def vdot(out: Tensor, a: Tensor, b: Tensor) -> Any:
    return _product((0, 0, 1), out, a.conj(), b)


@covers_complex("addbmm")
def addbmm(out: Tensor, x: Tensor, a: Tensor, b: Tensor, **factors: Any) -> Any:
    return _add_product((0, 1, 2), out, x, a.transpose(0, 1), b, **factors)


@covers_complex("uniform_")
def uniform_(out: Tensor, x: Tensor, low: float = 0, high: float = 1, *, generator: Generator | None = None) -> Any:
    return None if draws.uniform_(torch.view_as_real(x), low, high, generator=generator) is None else x


@covers_complex("normal_")
def normal_(out: Tensor, x: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None) -> Any:
    """As in PyTorch, each part has half of the variance, and the whole mean."""
    return None if draws.normal_(torch.view_as_real(x), mean, std / math.sqrt(2), generator=generator) is None else x
