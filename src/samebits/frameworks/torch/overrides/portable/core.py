"""The few primitives from which every portable op is composed. `kernels/_dense.pyi` describes them.

They work on a tensor's memory, so they may be called only below the dispatcher, from an op's kernel.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends.memory import check_has_memory
from samebits.kernels._native import dense
from samebits.kernels.codes import TYPE_NAMES

apply, map, sum, maximum = dense.apply, dense.map, dense.sum, dense.maximum
matmul, contract, scan, uniform = dense.matmul, dense.contract, dense.scan, dense.uniform

# The type that everything is computed in, and the types that are widened to it.
REAL = torch.float32
FLOATS = frozenset({torch.float32, torch.bfloat16, torch.float16})
INTEGERS = frozenset({torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64})

# A tensor, an offset, a shape and strides.
Window = tuple[Tensor, int, tuple[int, ...], tuple[int, ...]]

_DTYPES = tuple(getattr(torch, name) for name in TYPE_NAMES)
_CODES = {dtype: _DTYPES.index(dtype) for dtype in (*FLOATS, *INTEGERS, torch.float64)}


def is_on_cpu(tensor: Tensor) -> bool:
    """Whether it is an ordinary tensor in the CPU's memory."""
    return tensor.is_cpu and tensor.layout is torch.strided and not tensor.is_nested


def empty(shape: Sequence[int], dtype: torch.dtype = REAL) -> Tensor:
    """A new contiguous tensor, not filled."""
    strides = tuple(max(math.prod(shape[axis + 1 :]), 1) for axis in range(len(shape)))
    return internals.empty_on_cpu(tuple(shape), strides, dtype)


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
)
