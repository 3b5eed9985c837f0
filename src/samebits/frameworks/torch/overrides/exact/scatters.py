"""PyTorch's scatter and index ops, each restated as a `Write`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from samebits.frameworks.torch.backends.backend import Backend, View
from samebits.frameworks.torch.backends.memory import is_expanded, view
from samebits.frameworks.torch.overrides.exact.writes import (
    Scatter,
    Write,
    may_overlap,
    overlap_error,
    refuses_duplicates,
    were_indices_checked,
)
from samebits.kernels.codes import Start
from samebits.kernels.indices import BadIndex, subscript
from samebits.kernels.repeats import repeat_error

FLOATS = {torch.float16, torch.bfloat16, torch.float32, torch.float64}
REALS = FLOATS | {torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8}
TYPES = REALS | {torch.complex64, torch.complex128, torch.bool}
INDEX_TYPES = (torch.int64, torch.int32)
_MASK_TYPES = (torch.bool, torch.uint8)
_REDUCTIONS = {"sum": "sum", "prod": "prod", "mean": "mean", "amin": "min", "amax": "max", "min": "min", "max": "max"}


class IndexAddRangeError(IndexError, RuntimeError):
    """PyTorch's `index_add` raises one or the other, depending on the shapes."""


def axis_of(dim: int, rank: int) -> int | None:
    """`dim` counted from the front, where a scalar has one axis; None if it is out of range."""
    rank = max(rank, 1)
    return dim % rank if -rank <= dim < rank else None


def checked_scalar(value: Any, dtype: torch.dtype) -> Tensor:
    """Raises as PyTorch does if the value overflows the type. Only a fill of several elements checks that."""
    return torch.empty(2, dtype=dtype, device="cpu").fill_(value)[0]


def _along_axis(backend: Backend, dst: Tensor, dim: int, index: Tensor, source: Tensor, reduction: str) -> Write | None:
    axis = axis_of(dim, dst.ndim)
    if axis is None or dst.dtype not in TYPES or source.dtype != dst.dtype or index.dtype not in INDEX_TYPES:
        return None
    src, shape = backend.xp.atleast_1d(backend.view(source)), list(dst.shape or [1])
    shape[axis] = index.numel()
    if index.ndim > 1 or list(src.shape) != shape or not source.numel() or not dst.numel():
        return None
    spread = backend.view(index).reshape([-1 if i == axis else 1 for i in range(src.ndim)])
    follows = [None if i == axis else i for i in range(src.ndim)]
    return Write(src, follows, [(axis, spread)], slice(axis, axis + 1), reduction, (index, source))


def _index_add(
    backend: Backend, dst: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: complex = 1
) -> Write | None:
    write = _along_axis(backend, dst, dim, index, source, "sum") if source.ndim == dst.ndim else None
    if write is None or alpha == 1:
        return write
    checked_scalar(alpha, dst.dtype)
    return write._replace(src=backend.scaled(write.src, alpha))


def _index_copy(backend: Backend, dst: Tensor, dim: int, index: Tensor, source: Tensor) -> Write | None:
    return _along_axis(backend, dst, dim, index, source, "overwrite") if index.dtype == torch.int64 else None


def _index_reduce(
    backend: Backend, dst: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Write | None:
    if reduce not in ("prod", "mean", "amin", "amax") or source.ndim != dst.ndim:
        return None
    if (dst.dtype == torch.bool or dst.is_complex()) and not (include_self and dst.ndim > 1):
        return None
    write = _along_axis(backend, dst, dim, index, source, _REDUCTIONS[reduce])
    return write and write._replace(include_self=include_self)


def _scatter(
    backend: Backend, dst: Tensor, dim: int, index: Tensor, src: Tensor, reduction: str | None = "overwrite"
) -> Write | None:
    axis = axis_of(dim, dst.ndim)
    if axis is None or dst.dtype not in TYPES or src.dtype != dst.dtype or index.dtype not in INDEX_TYPES:
        return None
    places, values, shape = (
        backend.xp.atleast_1d(backend.view(index)),
        backend.xp.atleast_1d(backend.view(src)),
        dst.shape or (1,),
    )
    if not (reduction and places.ndim == values.ndim == len(shape) and index.numel() and dst.numel()):
        return None
    if any(size > values.shape[i] or (size > shape[i] and i != axis) for i, size in enumerate(places.shape)):
        return None
    follows = [None if i == axis else i for i in range(places.ndim)]
    used = values[tuple(map(slice, places.shape))]
    return Write(used, follows, [(axis, places)], slice(None), reduction, (index, src))


def _scatter_add(backend: Backend, dst: Tensor, dim: int, index: Tensor, src: Tensor) -> Write | None:
    return _scatter(backend, dst, dim, index, src, "sum")


def _scatter_reduce(
    backend: Backend, dst: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Write | None:
    write = _scatter(backend, dst, dim, index, src, _REDUCTIONS.get(reduce))
    return write and write._replace(include_self=include_self)


def _any_scatter(
    backend: Backend, dst: Tensor, dim: int, index: Tensor, src: Tensor | complex, *, reduce: str | None = None
) -> Write | None:
    if not isinstance(src, Tensor):
        if dst.dtype not in TYPES:
            return None
        src = backend.scalar(checked_scalar(src, dst.dtype), dst).expand(index.shape)
    return _scatter(backend, dst, dim, index, src, {None: "overwrite", "add": "sum", "multiply": "prod"}.get(reduce))


def _index_put(
    backend: Backend,
    dst: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
    unsafe: bool = False,
) -> Write | None:
    given = [index for index in indices if index is not None]
    if dst.dtype not in TYPES or values.dtype != dst.dtype or not dst.numel():
        return None
    if is_masked_overwrite(given, accumulate):
        return None
    terms = _index_arrays(backend, dst.shape, indices)
    if not terms:
        return None
    axes = [axis for axis, _ in terms]
    others = [axis for axis in range(dst.ndim) if axis not in axes]
    # As in NumPy, the indices' axes stand where the indices do if those are adjacent, and else come first.
    lead = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    try:
        common = terms[0][1].shape if len(terms) == 1 else np.broadcast_shapes(*(index.shape for _, index in terms))
        shape = (*(dst.shape[a] for a in others[:lead]), *common, *(dst.shape[a] for a in others[lead:]))
        src = backend.view(values) if values.shape == shape else backend.xp.broadcast_to(backend.view(values), shape)
    except (ValueError, RuntimeError):
        return None
    if 0 in shape:
        return None
    after = (1,) * (len(others) - lead)
    spread = [(a, index.reshape((1,) * (lead + len(common) - index.ndim) + index.shape + after)) for a, index in terms]
    follows = [*others[:lead], *[None] * len(common), *others[lead:]]
    reduction = "sum" if accumulate else "overwrite"
    return Write(src, follows, spread, slice(lead, lead + len(common)), reduction, (*given, values), wrap=True)


def is_masked_overwrite(indices: Sequence[Tensor | None], accumulate: bool = False) -> bool:
    """One mask cannot repeat an index or leave the range, so PyTorch's kernel will do."""
    given = [index for index in indices if index is not None]
    return not accumulate and len(given) == 1 and given[0].dtype in _MASK_TYPES


def _index_arrays(
    backend: Backend, shape: Sequence[int], indices: Sequence[Tensor | None]
) -> list[tuple[int, View]] | None:
    """Each indexed axis with its integer index. A mask becomes the coordinates of its true elements."""
    terms, axis = [], 0
    for index in indices:
        if index is None:
            axis += 1
        elif index.dtype in INDEX_TYPES:
            terms.append((axis, backend.view(index)))
            axis += 1
        elif index.dtype in _MASK_TYPES and index.ndim and index.shape == shape[axis : axis + index.ndim]:
            terms += enumerate(backend.xp.where(backend.view(index) != 0), axis)
            axis += index.ndim
        else:
            return None
    return terms if axis <= len(shape) else None


def put_(backend: Backend, dst: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor | None:
    """Spelled out, with no `Write`, because it is called with a handful of indices and every microsecond shows."""
    dtype = dst.dtype
    if dtype not in TYPES or source.dtype is not dtype or index.dtype is not torch.int64 or is_expanded(dst):
        return None
    if not (index.numel() == source.numel() > 0 and dst.numel()):
        return None
    if may_overlap(dst, source) or may_overlap(dst, index):
        if _shares_elements(dst, source) or _shares_elements(dst, index):
            raise overlap_error("put_")
        index, source = index.clone(), source.clone()
    try:
        rows = backend.as_flat_rows(backend.view(dst), backend.view(index), backend.view(source))
        if not accumulate and refuses_duplicates("put") and (repeat := backend.first_repeat(rows)):
            places = (subscript(at, tuple(index.shape)) for at in repeat)
            raise repeat_error("put", [int(index.reshape(-1)[repeat[1]])], *places)
        reduction = "sum" if accumulate else "overwrite"
        backend.reduce_rows(rows.dst, rows.ids, rows.src, reduction, Start.KEEP, rows.negative, were_indices_checked())
    except BadIndex as bad:
        raise IndexError(
            f"put_: out of range: index{bad.position} is {bad.value}, but the tensor has {bad.limit} elements"
        ) from None
    return dst


def _shares_elements(dst: Tensor, other: Tensor) -> bool:
    if dst.is_cpu:
        return bool(np.shares_memory(view(dst), view(other)))
    return may_overlap(dst, other) and dst.is_contiguous() and other.is_contiguous()


def put_without_alert(stock: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A call that `put_` declines writes nothing. Made accumulating, it gets PyTorch's error and not its alert."""
    return lambda keys, dst, index, source, accumulate=False: stock(keys, dst, index, source, True)


def _forms(scatter: Scatter, overload: str = "") -> dict[str, Callable[..., Any]]:
    name, suffix, out = scatter.name, overload and f".{overload}", f"{overload}_out" if overload else "out"
    return {f"{name}{suffix}": scatter.functional, f"{name}_{suffix}": scatter.in_place, f"{name}.{out}": scatter.out}


KERNELS: dict[str, Callable[..., Any]] = {
    "_index_put_impl_": Scatter("index_put", _index_put, IndexError).in_place,
    "put_": put_,
}
KERNELS |= _forms(Scatter("index_add", _index_add, IndexAddRangeError))
KERNELS |= _forms(Scatter("index_copy", _index_copy, IndexError))
KERNELS |= _forms(Scatter("index_reduce", _index_reduce, IndexError))
KERNELS |= _forms(Scatter("scatter_add", _scatter_add, RuntimeError))
KERNELS |= _forms(Scatter("scatter_reduce", _scatter_reduce, RuntimeError), "two")
for _overload in ("src", "value", "reduce", "value_reduce"):
    KERNELS |= _forms(Scatter("scatter", _any_scatter, RuntimeError), _overload)
