"""The few primitives from which every portable op is composed. `kernels/_dense.pyi` describes them.

They work on a tensor's memory, so they may be called only below the dispatcher, from an op's kernel.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Final, Protocol

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends.memory import check_has_memory
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import layout_of
from samebits.kernels._native import dense
from samebits.kernels.codes import TYPE_NAMES

apply, map, sum, maximum = dense.apply, dense.map, dense.sum, dense.maximum
matmul, contract, scan, uniform = dense.matmul, dense.contract, dense.scan, dense.uniform
apply_mixed, kinds = dense.apply_mixed, dense.kinds
apply_complex, fourier = dense.apply_complex, dense.fourier
# The bits of `kinds`.
HAS_FLOATS, HAS_INTEGERS, HAS_OTHERS, HAS_DOUBLES = 1, 2, 4, 16


class Destination(Enum):
    # A new tensor of the type that the call computes in: float64 if it reads a tensor of that, and else float32.
    REAL = auto()


class _Allocator(Protocol):
    def __call__(self, shape: Sequence[int], dtype: torch.dtype, order: Sequence[int] | None = None, /) -> Tensor: ...


empty: _Allocator = dense.empty
REAL: Final = Destination.REAL
FLOATS = frozenset({torch.float64, torch.float32, torch.bfloat16, torch.float16})
INTEGERS = frozenset({torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64})

# A tensor, an offset, a shape and strides.
Window = tuple[Tensor, int, tuple[int, ...], tuple[int, ...]]

_DTYPES = tuple(getattr(torch, name) for name in TYPE_NAMES)
_CODES = {dtype: _DTYPES.index(dtype) for dtype in FLOATS | INTEGERS | {torch.complex64, torch.complex128}}


def real_type(*tensors: Tensor) -> torch.dtype:
    """The type that a call on these tensors computes in."""
    for x in tensors:
        if x.dtype is torch.float64:
            return torch.float64
    return torch.float32


def is_wide(x: Tensor) -> bool:
    """Whether a tensor of floats has a type that is computed in, and not one of 16 bits."""
    return x.itemsize > 2


def is_on_cpu(tensor: Tensor) -> bool:
    """Whether it is an ordinary tensor in the CPU's memory."""
    return tensor.is_cpu and tensor.layout is torch.strided and not tensor.is_nested


def image_order(*tensors: Tensor) -> Sequence[int] | None:
    """The `order` for channels last if any of these batches of images is laid out so, which PyTorch passes on."""
    for x in tensors:
        if not x.is_contiguous() and layout_of(x, x.dim() - 2) is not torch.contiguous_format:
            return (0, *range(2, x.dim()), 1)
    return None


def _describe(tensor: Tensor) -> tuple[int, int, tuple[int, ...], tuple[int, ...]] | None:
    with internals.without_torch_function():
        if not is_on_cpu(tensor) or tensor.dtype not in _CODES:
            return None
        check_has_memory(tensor)
        return internals.address_of(tensor), _CODES[tensor.dtype], tensor.shape, tensor.stride()


dense.connect(
    Tensor,
    getattr(Tensor, "__dlpack_c_exchange_api__", False),
    _describe,
    internals.empty_on_cpu,
    torch.get_num_threads,
    _DTYPES,
    REAL,
)
