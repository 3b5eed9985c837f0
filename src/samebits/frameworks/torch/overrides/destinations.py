"""PyTorch's rules for a tensor that is written: what it may overlap, and how an `out=` tensor gets its result."""

import warnings
from collections.abc import Iterable

import torch
from torch import Tensor

from samebits.frameworks.torch.backends.memory import is_expanded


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


def refuse_overlap(op: str, dst: Tensor, inputs: Iterable[Tensor]) -> None:
    """Raise where PyTorch does: if a dense input overlaps a dense destination in the same storage."""
    for tensor in inputs:
        is_shared = may_overlap(dst, tensor) and tensor.untyped_storage() is dst.untyped_storage()
        if is_shared and _is_dense(dst) and _is_dense(tensor):
            raise overlap_error(op)


def can_receive(out: Tensor, dtype: torch.dtype) -> bool:
    """Whether an `out=` tensor can hold a result of this type."""
    return out.dtype == dtype and not is_expanded(out)


def deliver(result: Tensor, out: Tensor) -> Tensor:
    """Copy to an `out=` tensor, resizing it as PyTorch does."""
    # A copy to a sparse tensor resizes it.
    if out.shape != result.shape and not out.is_sparse:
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
