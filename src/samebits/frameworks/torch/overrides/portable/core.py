"""The few primitives from which every portable op is composed. `kernels/_dense.pyi` describes them.

They work on a tensor's memory, so they may be called only below the dispatcher, from an op's kernel. They
compute on the device that `devices/routes.py` has chosen for the call.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends.memory import check_has_memory
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import layout_of
from samebits.frameworks.torch.overrides.portable.devices.current import MAY_BE_OTHER, following
from samebits.frameworks.torch.overrides.portable.values import FLOATS as FLOATS
from samebits.frameworks.torch.overrides.portable.values import INTEGERS as INTEGERS
from samebits.frameworks.torch.overrides.portable.values import REAL as REAL
from samebits.frameworks.torch.overrides.portable.values import is_ordinary as is_ordinary
from samebits.kernels._native import dense
from samebits.kernels.codes import TYPE_NAMES

apply, apply_mixed, map = following(dense.apply), following(dense.apply_mixed), following(dense.map)
sum, maximum, scan = following(dense.sum), following(dense.maximum), following(dense.scan)
matmul, contract, uniform = following(dense.matmul), following(dense.contract), following(dense.uniform)
# These are for the CPU alone.
apply_complex, fourier = dense.apply_complex, dense.fourier
# The bits of `kinds`.
HAS_FLOATS, HAS_INTEGERS, HAS_OTHERS, HAS_DOUBLES = 1, 2, 4, 16


class _Allocator(Protocol):
    def __call__(self, shape: Sequence[int], dtype: torch.dtype, order: Sequence[int] | None = None, /) -> Tensor: ...


empty: _Allocator = following(dense.empty)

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


def _kinds_anywhere(values: Iterable[object]) -> int:
    """`dense.kinds`, for which a GPU's tensors count as the CPU's do."""
    found = dense.kinds(values)
    return dense.kinds([_stand_in(x) for x in values]) if found & HAS_OTHERS else found


def _stand_in(value: object) -> object:
    if isinstance(value, list):
        return [_stand_in(x) for x in value]
    with internals.without_torch_function():
        return _SAMPLES.get(value.dtype, value) if isinstance(value, Tensor) and is_ordinary(value) else value


_SAMPLES = {dtype: internals.empty_on_cpu((1,), (1,), dtype) for dtype in FLOATS | INTEGERS}
kinds = _kinds_anywhere if MAY_BE_OTHER else dense.kinds


def image_order(*tensors: Tensor) -> Sequence[int] | None:
    """The `order` for channels last if any of these batches of images is laid out so, which PyTorch passes on."""
    for x in tensors:
        if not x.is_contiguous() and layout_of(x, x.dim() - 2) is not torch.contiguous_format:
            return (0, *range(2, x.dim()), 1)
    return None


def _describe(tensor: Tensor) -> tuple[int, int, tuple[int, ...], tuple[int, ...]] | None:
    with internals.without_torch_function():
        if not (tensor.is_cpu and is_ordinary(tensor)) or tensor.dtype not in _CODES:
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
