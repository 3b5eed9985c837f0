"""Batches of matrices in LAPACK's layout, by columns, and the native routines that work on them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from samebits.frameworks.torch.backends.memory import check_has_memory
from samebits.frameworks.torch.internals import address_of
from samebits.frameworks.torch.overrides.destinations import can_receive, deliver
from samebits.frameworks.torch.overrides.forms import forms_of
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.records import Entry, Kernel, covers
from samebits.kernels._native import factor

_Kernel = TypeVar("_Kernel", bound=Kernel)


def covers_matrices(op: str, entry: Entry = Entry.CHECKED) -> Callable[[_Kernel], _Kernel]:
    """Make a function the kernel of an op, and of its `out=` form, whose empty destinations get the results' layout.

    The common ops check their own arguments, since a rehearsal would factor each new shape twice.
    """

    def add(kernel: _Kernel) -> _Kernel:
        for form in forms_of(op):
            served = partial(_into, kernel, form.destinations) if form.destinations else kernel
            covers(form.overload, entry=entry, alone=True)(served)
        return kernel

    return add


def _into(kernel: Kernel, destinations: Sequence[str], /, *args: Any, **kwargs: Any) -> Any:
    outs = [kwargs.pop(name) for name in destinations]
    if (results := kernel(*args, **kwargs)) is None:
        return None
    pairs = list(zip(results if len(outs) > 1 else [results], outs, strict=True))
    if not all(can_receive(out, result.dtype) for result, out in pairs):
        return None
    for result, out in pairs:
        if out.shape == result.shape or result.is_contiguous() or result.dim() < 2:
            deliver(result, out)
        else:
            deliver(result.mT, out if out.shape != result.mT.shape else out.resize_(0)).transpose_(-2, -1)
    return tuple(outs) if len(outs) > 1 else outs[0]


def run(
    routine: str, *operands: Tensor, options: tuple[bool, bool] = (False, False), codes: Tensor | None = None
) -> bool:
    """Call a routine of `kernels/_factor.pyi`. It returns whether any matrix's code is not 0."""
    described = [(address_of(x), x.itemsize, x.shape, x.stride()) for x in operands]
    return factor.run(routine, described, *options, 0 if codes is None else address_of(codes), torch.get_num_threads())


def readable(x: Tensor) -> Tensor:
    """A user's tensor, ready for a routine to read where it lies."""
    check_has_memory(x)
    return x.resolve_neg() if x.is_neg() else x


def is_matrix(a: Tensor) -> bool:
    """Whether PyTorch's factorizations take it."""
    return a.dim() >= 2 and (a.dtype is torch.float32 or a.dtype is torch.float64)


def is_square(a: Tensor) -> bool:
    return is_matrix(a) and a.shape[-1] == a.shape[-2]


def solution_shape(a: Tensor, b: Tensor) -> Sequence[int] | None:
    """The shape of x in a x = b for a square `a`, or None if the two do not make such a system."""
    if not is_square(a) or b.dim() < 2 or b.dtype is not a.dtype or b.shape[-2] != a.shape[-1]:
        return None
    if a.dim() == 2 or a.shape[:-2] == b.shape[:-2]:
        return b.shape
    try:
        return (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    except ValueError:
        return None


def stands_for_vectors(a: Tensor, b: Tensor) -> bool:
    """PyTorch's rule for whether the right side of a system is a batch of vectors."""
    return b.dim() == 1 or b.shape == a.shape[:-1]


def empty(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    axes = len(shape) - 2
    return core.empty(shape, dtype, (*range(axes), axes + 1, axes) if axes else (1, 0))


def by_columns(x: Tensor, shape: Sequence[int] | None = None) -> Tensor:
    """A copy, which may be broadcast to a shape."""
    copy: Tensor = core.map("copy", empty(shape or x.shape, x.dtype), x.resolve_neg() if x.is_neg() else x)
    return copy


def identity(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    x = empty(shape, dtype)
    core.map("copy", x, 0.0)
    if x.numel():
        *batch, rows, columns = shape
        core.map("copy", (x, 0, (*batch, min(rows, columns)), (*x.stride()[:-2], rows + 1)), 1.0)
    return x


def new_codes(a: Tensor) -> Tensor:
    """Room for each matrix's `info`."""
    return core.empty(a.shape[:-2], torch.int32)


def raise_for(codes: Tensor, api: str) -> None:
    """Raise PyTorch's error for the first `info` that is not 0."""
    torch.ops.aten._linalg_check_errors(codes, api, is_matrix=not codes.dim())


def product(a: Tensor, b: Tensor) -> Tensor:
    """a b by columns, for two batches of one shape."""
    result: Tensor = core.contract(empty((*a.shape[:-1], b.shape[-1]), a.dtype), a, b, a.dim() - 2, 1, 1)
    return result
