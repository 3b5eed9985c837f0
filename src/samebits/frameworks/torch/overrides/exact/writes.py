"""Carrying out a scatter on a tensor, in its in-place, functional and `out=` forms."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends.backend import Backend, View
from samebits.frameworks.torch.backends.memory import NUMPY_TYPES, is_expanded, uninitialized
from samebits.kernels.codes import Start
from samebits.kernels.indices import BadIndex, check_range
from samebits.kernels.layout import Rows
from samebits.kernels.repeats import repeat_error, repeats_refused

_READERS = {f"{op}Backward0" for op in ("Index", "IndexSelect", "Gather", "Take", "Embedding", "EmbeddingBag")}


class Write(NamedTuple):
    """A checked call. `src`, `follows`, `indices` and `wrap` are as `strided.as_rows` takes them."""

    src: View
    follows: Sequence[int | None]
    indices: Sequence[tuple[int, View]]
    # The axes of `src` that the user's index has, for messages.
    index_axes: slice
    reduction: str
    # The tensors read, which may not overlap the destination.
    inputs: Sequence[Tensor]
    include_self: bool = True
    wrap: bool = False


class Scatter(NamedTuple):
    name: str
    # Checks the arguments as PyTorch does. Returns None where PyTorch raises, or has nothing to write.
    plan: Callable[..., Write | None]
    range_error: type[Exception]

    def in_place(self, backend: Backend, dst: Tensor, /, *args: Any, **kwargs: Any) -> Tensor | None:
        write = self.plan(backend, dst, *args, **kwargs)
        if write is None or (is_expanded(dst) and self.name != "index_put"):
            return None
        self._carry_out(backend, dst, self._apart_from(backend, dst, write))
        return dst

    def functional(self, backend: Backend, base: Tensor, /, *args: Any, **kwargs: Any) -> Tensor | None:
        write = self.plan(backend, base, *args, **kwargs)
        return None if write is None else self._into_copy(backend, base, write)

    def out(self, backend: Backend, base: Tensor, /, *args: Any, out: Tensor, **kwargs: Any) -> Tensor | None:
        if out is base:
            return self.in_place(backend, base, *args, **kwargs)
        write = self.plan(backend, base, *args, **kwargs)
        if write is None or not can_receive(out, base.dtype):
            return None
        return deliver(self._into_copy(backend, base, self._apart_from(backend, out, write)), out)

    def _into_copy(self, backend: Backend, base: Tensor, write: Write) -> Tensor:
        result = uninitialized(base.shape, base.dtype, base.device).copy_(base)
        self._carry_out(backend, result, write)
        return result

    def _apart_from(self, backend: Backend, dst: Tensor, write: Write) -> Write:
        """PyTorch refuses dense inputs that overlap the destination. Any others are read before it is written."""
        shared = [tensor for tensor in write.inputs if may_overlap(dst, tensor)]
        if not shared:
            return write
        if _is_dense(dst) and any(
            _is_dense(tensor) and tensor.untyped_storage() is dst.untyped_storage() for tensor in shared
        ):
            raise overlap_error(self.name)
        indices = [(axis, backend.copy(index)) for axis, index in write.indices]
        return write._replace(src=backend.copy(write.src), indices=indices)

    def _carry_out(self, backend: Backend, tensor: Tensor, write: Write) -> None:
        dst = backend.view(tensor) if tensor.ndim else backend.view(tensor).reshape(1)
        if write.reduction in ("min", "max") and tensor.is_complex():
            kind = NUMPY_TYPES[tensor.dtype]
            raise NotImplementedError(
                f"{self.name}: a{write.reduction} is not implemented for {kind}, which has no order"
            )
        if write.reduction == "mean" and tensor.dtype is torch.bool:
            raise NotImplementedError(f"{self.name}: mean is not implemented for bool")
        try:
            rows = backend.as_rows(dst, write.src, write.follows, write.indices, write.wrap)
            if write.reduction == "overwrite" and refuses_duplicates(self.name):
                self._refuse_repeats(backend, rows, write)
            start = Start.KEEP if write.include_self else Start.RESET
            backend.reduce_rows(
                rows.dst, rows.ids, rows.src, write.reduction, start, rows.negative, were_indices_checked()
            )
        except BadIndex:
            raise self._range_error(backend, dst.shape, write) from None

    def _range_error(self, backend: Backend, shape: Sequence[int], write: Write) -> Exception:
        for axis, given in write.indices:
            index, limit = backend.on_host(given), shape[axis]
            try:
                check_range(index, limit, write.wrap)
            except BadIndex as bad:
                at = np.unravel_index(np.argmax(index == bad.value), index.shape)[write.index_axes]
                name = "index" if len(write.indices) == 1 else f"indices[{axis}]"
                return self.range_error(
                    f"{self.name}: index {bad.value} is out of bounds for dimension {axis} with size {limit}: "
                    f"{name}{[int(i) for i in at]} is {bad.value}"
                )
        return self.range_error(f"{self.name}: an index was changed while the op ran")

    def _refuse_repeats(self, backend: Backend, rows: Rows, write: Write) -> None:
        if repeat := backend.first_repeat(rows):
            shape = tuple(write.src.shape)
            first, second = (np.unravel_index(row * (math.prod(shape) // len(rows.src)), shape) for row in repeat)
            values = [int(np.broadcast_to(backend.on_host(index), shape)[second]) for _, index in write.indices]
            places = (str([int(i) for i in at[write.index_axes]]) for at in (first, second))
            raise repeat_error(self.name, values, *places)


def were_indices_checked() -> bool:
    """Whether this is the gradient of an op that has already read at the same indices."""
    return type(internals.current_autograd_node()).__name__ in _READERS


def refuses_duplicates(op: str) -> bool:
    # PyTorch's gradient formulas overwrite repeated indices with zeros, which is no choice of the user's.
    return repeats_refused(op) and not internals.current_autograd_node()


def may_overlap(a: Tensor, b: Tensor) -> bool:
    """Whether the spans of two tensors' memory meet."""
    lower, upper = (a, b) if a.data_ptr() <= b.data_ptr() else (b, a)
    return upper.data_ptr() < _end(lower) and bool(a.numel() and b.numel())


def _end(tensor: Tensor) -> int:
    if tensor.is_contiguous():
        return tensor.data_ptr() + tensor.nbytes
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr() + (last + 1) * tensor.itemsize


def overlap_error(op: str) -> RuntimeError:
    return RuntimeError(
        f"{op}: unsupported operation: an input and the written-to tensor refer to a single memory location. "
        "Please clone() the input first."
    )


def can_receive(out: Tensor, dtype: torch.dtype) -> bool:
    return out.dtype == dtype and not is_expanded(out)


def deliver(result: Tensor, out: Tensor) -> Tensor:
    """Copy to an `out=` tensor, resizing it as PyTorch does."""
    if out.shape != result.shape:
        if out.numel():
            warnings.warn(
                f"An output with one or more elements was resized from {list(out.shape)} to {list(result.shape)}, "
                "which PyTorch deprecates. Pass a tensor of the right shape, or an empty one.",
                stacklevel=2,
            )
        out.resize_(result.shape)
    return out.copy_(result)


def _is_dense(tensor: Tensor) -> bool:
    return bool(torch.ops.aten.is_non_overlapping_and_dense.default(tensor))
