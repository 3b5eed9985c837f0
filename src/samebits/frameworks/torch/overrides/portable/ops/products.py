"""Products of matrices and vectors. All are the same chain, so a row's result does not depend on its batch."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import widened
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.ops import sparse
from samebits.frameworks.torch.overrides.portable.records import Entry, covers

covers("bmm", entry=Entry.DIRECT)(partial(core.matmul, 3))


@covers("mm", entry=Entry.DIRECT)
def mm(a: Tensor, b: Tensor) -> Any:
    if (product := core.matmul(2, a, b)) is not None or (product := sparse.product(a, b)) is None:
        return product
    return product if core.is_wide(a) else core.map("copy", a.dtype, product)


def _scaled_sum(dtype: torch.dtype, x: Tensor, product: Tensor, beta: float, alpha: float) -> Any:
    """beta x + alpha product. A term whose factor is 0 is not read."""
    product = product if alpha else product.zero_()
    out = core.empty(product.shape, dtype)
    return core.map("weighted_sum", out, product, alpha, x, beta) if beta else core.map("multiply", out, product, alpha)


def _add_product(rank: int, x: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Any:
    if beta == 1 and alpha == 1 and (result := core.matmul(rank, a, b, x)) is not None:
        return result
    with internals.without_torch_function():
        is_ours = core.is_ordinary(x) and x.dtype is a.dtype is b.dtype and x.dtype in core.FLOATS
        if not is_ours or isinstance(beta + alpha, complex):
            return None
        product = core.matmul(rank, widened(a), widened(b))
        if product is None and (rank != 2 or (product := sparse.product(a, b)) is None):
            return None
        fits = x.dim() <= rank and all(
            own in (1, size) for own, size in zip(x.shape[::-1], product.shape[::-1], strict=False)
        )
        return _scaled_sum(x.dtype, x, product, beta, alpha) if fits else None


covers("addmm", entry=Entry.DIRECT)(partial(_add_product, 2))
covers("baddbmm", entry=Entry.DIRECT)(partial(_add_product, 3))


@covers("dot", "vdot", entry=Entry.CHECKED)
def dot(a: Tensor, b: Tensor) -> Any:
    is_valid = a.dim() == 1 and a.shape == b.shape and a.dtype is b.dtype
    return core.contract(a.dtype, a, b, 0, 0, 1) if is_valid else None


@covers("mv", entry=Entry.CHECKED)
def mv(a: Tensor, b: Tensor) -> Any:
    is_valid = a.dim() == 2 and a.shape[1:] == b.shape and a.dtype is b.dtype
    return core.contract(a.dtype, a, b, 0, 1, 1) if is_valid else None


@covers("addmv")
def addmv(x: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Any:
    return _scaled_sum(x.dtype, x, core.contract(REAL, a, b, 0, 1, 1), beta, alpha)


@covers("addbmm")
def addbmm(x: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Any:
    return _scaled_sum(x.dtype, x, core.contract(REAL, a.transpose(0, 1), b, 0, 1, 2), beta, alpha)


@covers("addr")
def addr(x: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Any:
    return _scaled_sum(
        core.real_type(x, a, b), x, core.map("multiply", core.real_type(x, a, b), a[:, None], b), beta, alpha
    )


@covers("_grouped_mm")
def grouped_mm(a: Tensor, b: Tensor, ends: Tensor | None = None, *_: object) -> Any:
    """The products of a mixture of experts. `ends` cuts each operand that is a matrix into one part for each group."""
    if ends is None:
        return core.matmul(3, a, b)
    parts = [slice(*bounds) for bounds in pairwise([0, *ends.tolist()])]
    if a.dim() == b.dim():
        out = a.new_empty(len(parts), len(a), b.shape[1])
        for group, part in enumerate(parts):
            out[group] = a[:, part] @ b[part]
        return out
    # PyTorch leaves what lies after the last group unwritten.
    out = a.new_zeros(a.shape[-2], b.shape[-1])
    for group, part in enumerate(parts):
        if a.dim() == 2:
            out[part] = a[part] @ b[group]
        else:
            out[:, part] = a[group] @ b[:, part]
    return out


@covers("tensordot", "tensordot.out", entry=Entry.COMPOSITE)
def tensordot(stock: Callable[..., Tensor], a: Tensor, b: Tensor, *axes: list[int], **out: Tensor) -> Tensor:
    # For a result of one element, PyTorch takes `dot` or a sum of products, as the strides fall.
    return stock(a.contiguous(), b.contiguous(), *axes, **out)


@covers("linear", entry=Entry.COMPOSITE)
def linear(stock: Callable[..., Tensor], x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if bias is None or x.itemsize != 2 or not core.is_ordinary(x):
        return stock(x, weight, bias)
    # For a strided input, PyTorch rounds the product to 16 bits before it adds the bias.
    return stock(x.contiguous(), weight, bias.contiguous())
