"""`x[i] = v`, `index_put_` and `put_`: writes whose indices may be negative."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from samebits.frameworks.torch.backends.backend import Backend, View
from samebits.frameworks.torch.backends.memory import is_expanded, view
from samebits.frameworks.torch.overrides.arguments import INDEX_TYPES, TYPES
from samebits.frameworks.torch.overrides.destinations import may_overlap, overlap_error
from samebits.frameworks.torch.overrides.exact.writes import Write, carry_out, refuses_duplicates, were_indices_checked
from samebits.kernels.codes import Start
from samebits.kernels.indices import BadIndex, subscript
from samebits.kernels.repeats import repeat_error

_MASK_TYPES = (torch.bool, torch.uint8)


def index_put_(
    backend: Backend,
    dst: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
    unsafe: bool = False,
) -> Tensor | None:
    reduction = "sum" if accumulate else "overwrite"
    only = indices[0] if len(indices) == 1 and (accumulate or not refuses_duplicates("index_put")) else None
    if only is not None and backend.try_dense(dst, only, values, reduction, wrap=True, flat=False):
        return dst
    if dst.dtype not in TYPES or values.dtype != dst.dtype or not dst.numel():
        return None
    if _is_masked_overwrite(indices, accumulate) or not (terms := _index_arrays(backend, dst.shape, indices)):
        return None
    axes = [axis for axis, _ in terms]
    others = [axis for axis in range(dst.ndim) if axis not in axes]
    # As in NumPy, the indices' axes stand where the indices do if those are adjacent, and else come first.
    lead = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    src = backend.view(values)
    try:
        common = terms[0][1].shape if len(terms) == 1 else np.broadcast_shapes(*(index.shape for _, index in terms))
        shape = (*(dst.shape[a] for a in others[:lead]), *common, *(dst.shape[a] for a in others[lead:]))
        src = src if values.shape == shape else backend.xp.broadcast_to(src, shape)
    except (ValueError, RuntimeError):
        return None
    if 0 in shape:
        return None
    after = (1,) * (len(others) - lead)
    spread = [(a, index.reshape((1,) * (lead + len(common) - index.ndim) + index.shape + after)) for a, index in terms]
    follows = [*others[:lead], *[None] * len(common), *others[lead:]]
    inputs = (*(index for index in indices if index is not None), values)
    index_axes = slice(lead, lead + len(common))
    write = Write("index_put", IndexError, reduction, src, follows, spread, index_axes, inputs, wrap=True)
    return carry_out(backend, dst, write)


def move_indices(device: torch.device, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arguments of `index_put_` on a device. It takes its indices, and a scalar value, from the CPU too."""
    dst, indices, values, *rest = args
    # A copy makes the host wait, and this call would only be declined.
    if _is_masked_overwrite(indices, *rest[:1]):
        return args
    moved = [index.to(device) if index is not None and index.is_cpu else index for index in indices]
    return dst, moved, values.to(device) if values.is_cpu and not values.ndim else values, *rest


def _is_masked_overwrite(indices: Sequence[Tensor | None], accumulate: bool = False) -> bool:
    """Whether this writes through one mask. That cannot repeat an index or leave the range, so PyTorch's will do."""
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
    reduction = "sum" if accumulate else "overwrite"
    must_be_unique = not accumulate and refuses_duplicates("put")
    is_plain = index.dtype is torch.int64 and not must_be_unique
    if is_plain and backend.try_dense(dst, index, source, reduction, wrap=True, flat=True):
        return dst
    is_typed = dst.dtype in TYPES and source.dtype is dst.dtype and index.dtype is torch.int64
    if not (is_typed and index.numel() == source.numel() > 0 and dst.numel()) or is_expanded(dst):
        # This call writes nothing. Made accumulating, it gets PyTorch's error and not its alert.
        return None if accumulate else dst.put_(index, source, True)
    if may_overlap(dst, source) or may_overlap(dst, index):
        if _shares_elements(dst, source) or _shares_elements(dst, index):
            raise overlap_error("put_")
        index, source = index.clone(), source.clone()
    try:
        rows = backend.as_flat_rows(backend.view(dst), backend.view(index), backend.view(source))
        if must_be_unique and (repeat := backend.first_repeat(rows)):
            places = (subscript(at, tuple(index.shape)) for at in repeat)
            raise repeat_error("put", [int(index.reshape(-1)[repeat[1]])], *places)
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
