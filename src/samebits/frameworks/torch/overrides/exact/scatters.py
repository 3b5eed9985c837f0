"""PyTorch's scatters along one axis: `index_add_`, `scatter_` and their like."""

import torch
from torch import Tensor

from samebits.frameworks.torch.backends.backend import Backend
from samebits.frameworks.torch.backends.memory import is_expanded
from samebits.frameworks.torch.overrides.arguments import INDEX_TYPES, TYPES, axis_of, checked_scalar
from samebits.frameworks.torch.overrides.exact.writes import Write, carry_out, refuses_duplicates, view_with_an_axis

_REDUCTIONS = {"sum": "sum", "prod": "prod", "mean": "mean", "amin": "min", "amax": "max", "min": "min", "max": "max"}
# What the `reduce` argument of `scatter_` itself means.
_SCATTER_REDUCTIONS = {None: "overwrite", "add": "sum", "multiply": "prod"}


class IndexAddRangeError(IndexError, RuntimeError):
    """An index of `index_add` is out of range. PyTorch raises one type or the other, depending on the shapes."""


def index_add_(
    backend: Backend, dst: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: complex = 1
) -> Tensor | None:
    if dim == 0 and alpha == 1 and backend.try_dense(dst, index, source, "sum", wrap=False, flat=False):
        return dst
    if source.ndim != dst.ndim:
        return None
    write = _by_slices("index_add", IndexAddRangeError, "sum", backend, dst, dim, index, source)
    if write is not None and alpha != 1:
        checked_scalar(alpha, dst.dtype)
        write = write._replace(src=backend.scaled(write.src, alpha))
    return _if_valid(backend, dst, write)


def index_copy_(backend: Backend, dst: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor | None:
    if index.dtype is not torch.int64:
        return None
    is_plain = dim == 0 and not refuses_duplicates("index_copy")
    if is_plain and backend.try_dense(dst, index, source, "overwrite", wrap=False, flat=False):
        return dst
    return _if_valid(backend, dst, _by_slices("index_copy", IndexError, "overwrite", backend, dst, dim, index, source))


def index_reduce_(
    backend: Backend, dst: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor | None:
    if reduce not in ("prod", "mean", "amin", "amax") or source.ndim != dst.ndim:
        return None
    if (dst.dtype == torch.bool or dst.is_complex()) and not (include_self and dst.ndim > 1):
        return None
    write = _by_slices("index_reduce", IndexError, _REDUCTIONS[reduce], backend, dst, dim, index, source)
    return _if_valid(backend, dst, write, include_self)


def scatter_add_(backend: Backend, dst: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor | None:
    if dim in (0, -1) and dst.ndim == 1 and backend.try_dense(dst, index, src, "sum", wrap=False, flat=False):
        return dst
    return _if_valid(backend, dst, _by_elements("scatter_add", "sum", backend, dst, dim, index, src))


def scatter_reduce_(
    backend: Backend, dst: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor | None:
    write = _by_elements("scatter_reduce", _REDUCTIONS.get(reduce), backend, dst, dim, index, src)
    return _if_valid(backend, dst, write, include_self)


def scatter_(
    backend: Backend, dst: Tensor, dim: int, index: Tensor, src: Tensor | complex, *, reduce: str | None = None
) -> Tensor | None:
    if not isinstance(src, Tensor):
        if dst.dtype not in TYPES:
            return None
        src = backend.scalar(checked_scalar(src, dst.dtype), dst).expand(index.shape)
    write = _by_elements("scatter", _SCATTER_REDUCTIONS.get(reduce), backend, dst, dim, index, src)
    return _if_valid(backend, dst, write)


def _if_valid(backend: Backend, dst: Tensor, write: Write | None, include_self: bool = True) -> Tensor | None:
    """Carry out a write, or decline the call if there is none or PyTorch would refuse its destination."""
    if write is None or is_expanded(dst):
        return None
    return carry_out(backend, dst, write if include_self else write._replace(include_self=False))


def _by_slices(
    op: str,
    range_error: type[Exception],
    reduction: str,
    backend: Backend,
    dst: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
) -> Write | None:
    """The write of slice i of `source` to slice `index[i]` of `dst`. None where PyTorch raises or writes nothing."""
    axis = axis_of(dim, dst.ndim)
    if axis is None or dst.dtype not in TYPES or source.dtype != dst.dtype or index.dtype not in INDEX_TYPES:
        return None
    src, shape = view_with_an_axis(backend, source), list(dst.shape or [1])
    shape[axis] = index.numel()
    if index.ndim > 1 or list(src.shape) != shape or not source.numel() or not dst.numel():
        return None
    spread = backend.view(index).reshape([-1 if i == axis else 1 for i in range(src.ndim)])
    follows = [None if i == axis else i for i in range(src.ndim)]
    return Write(op, range_error, reduction, src, follows, [(axis, spread)], slice(axis, axis + 1), (index, source))


def _by_elements(
    op: str, reduction: str | None, backend: Backend, dst: Tensor, dim: int, index: Tensor, src: Tensor
) -> Write | None:
    """The write of each element of `src` to where `index` says. None where PyTorch raises or writes nothing."""
    axis = axis_of(dim, dst.ndim)
    if axis is None or dst.dtype not in TYPES or src.dtype != dst.dtype or index.dtype not in INDEX_TYPES:
        return None
    places, values, shape = view_with_an_axis(backend, index), view_with_an_axis(backend, src), dst.shape or (1,)
    if not (reduction and places.ndim == values.ndim == len(shape) and index.numel() and dst.numel()):
        return None
    if places.shape != values.shape:
        if any(size > available for size, available in zip(places.shape, values.shape, strict=True)):
            return None
        values = values[tuple(map(slice, places.shape))]
    if any(size > shape[i] and i != axis for i, size in enumerate(places.shape)):
        return None
    follows = [None if i == axis else i for i in range(places.ndim)]
    return Write(op, RuntimeError, reduction, values, follows, [(axis, places)], slice(None), (index, src))
