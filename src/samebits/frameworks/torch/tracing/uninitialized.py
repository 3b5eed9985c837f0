"""Making reads of unwritten memory show every time, and never by chance.

Under tracing, `empty` memory holds a small ordinary number that differs from run to run. A result that depends on
it then differs too, and elements that are merely still unwritten can be recognized and left out of a hash.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from samebits.base.user_line import Line
from samebits.frameworks.torch import internals

POISONS = 16
_MOST_BYTES = 1 << 30

# Each is exact in every floating or integer type, and so survives a cast.
_FRACTIONS = [(131 + 6 * k) / 2**14 for k in range(POISONS)]
_WHOLES = [101 + k for k in range(POISONS)]
# Wide integers have room for numbers that real indices and counts seldom are. Narrow types get 0 or infinity from all.
_LARGE = [(131 + 6 * k) << 16 for k in range(POISONS)]
_TYPES = {torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128}
_TYPES |= {torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}


class Note(NamedTuple):
    """Kept on a storage that may still hold poison, as `_samebits_unwritten`."""

    line: Line | None
    dtype: torch.dtype

    def as_allocated(self, tensor: Tensor) -> Tensor:
        """`deepcopy` and shared memory copy a storage as plain bytes."""
        is_bytes = tensor.dtype is torch.uint8 and tensor.stride() == (1,) and not tensor.storage_offset()
        return tensor.view(self.dtype) if is_bytes and len(tensor) % self.dtype.itemsize == 0 else tensor


def _value(tensor: Tensor, poison: int) -> float:
    if tensor.dtype is torch.bool:
        return poison % 2
    wholes = _LARGE if tensor.element_size() >= 4 else _WHOLES
    return (_FRACTIONS if tensor.is_floating_point() or tensor.is_complex() else wholes)[poison % POISONS]


def fill(tensor: Tensor, poison: int) -> None:
    # PyTorch's own fill stays. A block too large to fill comes from the system as zeros, and may never be touched.
    if torch.are_deterministic_algorithms_enabled() and internals.fills_uninitialized_memory():
        return
    if tensor.dtype in _TYPES and tensor.nbytes <= _MOST_BYTES:
        tensor.fill_(_value(tensor, poison))


def holds_poison(tensor: Tensor, poison: int) -> bool:
    return tensor.dtype in _TYPES and bool((tensor == _value(tensor, poison)).any())


def is_surely_written(tensor: Tensor) -> bool:
    """Whether it holds no run's poison, nor PyTorch's own NaN."""
    return tensor.dtype in _TYPES and tensor.is_floating_point() and torch.equal(tensor, without_poison(tensor))


def written_part(tensor: Tensor) -> Tensor:
    return without_poison(tensor) if hasattr(tensor.untyped_storage(), "_samebits_unwritten") else tensor


def without_poison(tensor: Tensor) -> Tensor:
    """Zeros in place of any run's poison. A real value that looks like poison is hashed when it is next used."""
    if tensor.dtype not in _TYPES or tensor.dtype is torch.bool:
        return torch.zeros_like(tensor) if tensor.dtype is torch.bool else tensor
    parts = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    large = _LARGE if parts.element_size() >= 4 or parts.dtype is torch.bfloat16 else []
    values = [*_WHOLES, *large, *(_FRACTIONS if parts.is_floating_point() else [])]
    poisons = torch.tensor(values, dtype=parts.dtype, device=parts.device)
    return parts.masked_fill(torch.isin(parts, poisons), 0)
