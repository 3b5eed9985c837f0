"""PyTorch's CPU tensors as NumPy arrays, without a copy.

`Tensor.numpy()` will not do: it refuses bfloat16, and it stops the tensor's storage from ever being resized.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from samebits.base.memo import Memo
from samebits.frameworks.torch import internals
from samebits.kernels._native import Memory
from samebits.kernels.codes import DTYPES, NAMES, Buffer

NUMPY_TYPES: dict[torch.dtype, np.dtype[Any]] = Memo(lambda kind: DTYPES[str(kind).removeprefix("torch.")])
_CPU = torch.device("cpu")


def is_expanded(tensor: torch.Tensor) -> bool:
    """Whether an axis is broadcast, so that several elements share their memory."""
    if tensor.is_contiguous():
        return False
    return any(size > 1 and stride == 0 for size, stride in zip(tensor.shape, tensor.stride(), strict=True))


def check_has_memory(tensor: torch.Tensor) -> None:
    if not tensor.untyped_storage().nbytes() and tensor.numel():
        raise RuntimeError(f"a tensor of shape {tuple(tensor.shape)} has no memory: its storage has been freed")


def view(tensor: torch.Tensor) -> Buffer:
    """The tensor's own memory. It holds the tensor's values unless a lazy conjugation or negation is pending."""
    dtype = NUMPY_TYPES[tensor.dtype]
    check_has_memory(tensor)
    if tensor.is_contiguous():
        return np.ndarray(tensor.shape, dtype, Memory(tensor.data_ptr() or 64, tensor.nbytes, tensor))
    strides = [stride * dtype.itemsize for stride in tensor.stride()]
    extent = dtype.itemsize + sum((size - 1) * stride for size, stride in zip(tensor.shape, strides, strict=True))
    return np.ndarray(tensor.shape, dtype, Memory(tensor.data_ptr(), extent, tensor), 0, strides)


def values(tensor: torch.Tensor) -> Buffer:
    """The tensor's values on the host, copied only if they have to be."""
    if not tensor.is_cpu or tensor.is_conj() or tensor.is_neg() or internals.is_zero_tensor(tensor):
        tensor = tensor.to(_CPU, copy=True)
    return view(tensor)


def uninitialized(shape: Sequence[int], dtype: torch.dtype, device: torch.device = _CPU) -> torch.Tensor:
    """A new tensor, without the NaN fill that PyTorch's deterministic switch gives `empty`."""
    size = math.prod(shape) * dtype.itemsize
    if size < 1 << 15 or not torch.are_deterministic_algorithms_enabled():
        return torch.empty(shape, dtype=dtype, device=device)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return torch.empty(0, dtype=dtype, device=device).set_(torch.UntypedStorage(size, device=device), 0, shape, strides)


def tensor_from(array: Buffer) -> torch.Tensor:
    """A copy of an array, as a tensor that owns its memory."""
    tensor = uninitialized(array.shape, getattr(torch, NAMES[array.dtype]))
    np.copyto(view(tensor), array)
    return tensor
