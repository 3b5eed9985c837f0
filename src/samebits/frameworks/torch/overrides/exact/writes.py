"""Carrying out a scatter whose arguments have been checked, and wording its errors as PyTorch's op would."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends.backend import Backend, View
from samebits.frameworks.torch.backends.memory import NUMPY_TYPES
from samebits.frameworks.torch.overrides.destinations import may_overlap, refuse_overlap
from samebits.kernels.codes import Start
from samebits.kernels.indices import BadIndex, check_range
from samebits.kernels.layout import Rows
from samebits.kernels.repeats import repeat_error, repeats_refused

_READERS = {f"{op}Backward0" for op in ("Index", "IndexSelect", "Gather", "Take", "Embedding", "EmbeddingBag")}


class Write(NamedTuple):
    """A checked scatter. `src`, `follows`, `indices` and `wrap` are as `Backend.as_rows` takes them."""

    # The op's name, and what it raises for an index out of range.
    op: str
    range_error: type[Exception]
    reduction: str
    src: View
    follows: Sequence[int | None]
    indices: Sequence[tuple[int, View]]
    # The axes of `src` that the user's index has, for messages.
    index_axes: slice
    # The tensors read, which may not overlap the destination.
    inputs: Sequence[Tensor]
    include_self: bool = True
    wrap: bool = False


def carry_out(backend: Backend, dst: Tensor, write: Write) -> Tensor:
    """Write into `dst`, and return it. If this raises, `dst` is unchanged."""
    write = _apart_from(backend, dst, write)
    view = view_with_an_axis(backend, dst)
    if write.reduction in ("min", "max") and dst.is_complex():
        kind = NUMPY_TYPES[dst.dtype]
        raise NotImplementedError(f"{write.op}: a{write.reduction} is not implemented for {kind}, which has no order")
    if write.reduction == "mean" and dst.dtype is torch.bool:
        raise NotImplementedError(f"{write.op}: mean is not implemented for bool")
    try:
        rows = backend.as_rows(view, write.src, write.follows, write.indices, write.wrap)
        if write.reduction == "overwrite" and refuses_duplicates(write.op):
            _refuse_repeats(backend, rows, write)
        start = Start.KEEP if write.include_self else Start.RESET
        backend.reduce_rows(rows.dst, rows.ids, rows.src, write.reduction, start, rows.negative, were_indices_checked())
    except BadIndex:
        raise _range_error(backend, view.shape, write) from None
    return dst


def view_with_an_axis(backend: Backend, tensor: Tensor) -> View:
    """A tensor's memory, where a scalar has one axis."""
    return backend.view(tensor) if tensor.ndim else backend.view(tensor).reshape(1)


def were_indices_checked() -> bool:
    """Whether this is the gradient of an op that has already read at the same indices."""
    return type(internals.current_autograd_node()).__name__ in _READERS


def refuses_duplicates(op: str) -> bool:
    """Whether this overwrite must raise if its indices repeat."""
    # PyTorch's gradient formulas overwrite repeated indices with zeros, which is no choice of the user's.
    return repeats_refused(op) and not internals.current_autograd_node()


def _apart_from(backend: Backend, dst: Tensor, write: Write) -> Write:
    """The same write, with copies of its inputs if any overlaps the destination in a way that PyTorch allows."""
    shared = [tensor for tensor in write.inputs if may_overlap(dst, tensor)]
    if not shared:
        return write
    refuse_overlap(write.op, dst, shared)
    indices = [(axis, backend.copy(index)) for axis, index in write.indices]
    return write._replace(src=backend.copy(write.src), indices=indices)


def _range_error(backend: Backend, shape: Sequence[int], write: Write) -> Exception:
    for axis, given in write.indices:
        index, limit = backend.on_host(given), shape[axis]
        try:
            check_range(index, limit, write.wrap)
        except BadIndex as bad:
            at = np.unravel_index(np.argmax(index == bad.value), index.shape)[write.index_axes]
            name = "index" if len(write.indices) == 1 else f"indices[{axis}]"
            return write.range_error(
                f"{write.op}: index {bad.value} is out of bounds for dimension {axis} with size {limit}: "
                f"{name}{[int(i) for i in at]} is {bad.value}"
            )
    return write.range_error(f"{write.op}: an index was changed while the op ran")


def _refuse_repeats(backend: Backend, rows: Rows, write: Write) -> None:
    if repeat := backend.first_repeat(rows):
        shape = tuple(write.src.shape)
        first, second = (np.unravel_index(row * (math.prod(shape) // len(rows.src)), shape) for row in repeat)
        values = [int(np.broadcast_to(backend.on_host(index), shape)[second]) for _, index in write.indices]
        places = (str([int(i) for i in at[write.index_axes]]) for at in (first, second))
        raise repeat_error(write.op, values, *places)
