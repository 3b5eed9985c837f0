"""Makes a read of uninitialized memory show every time, and never by chance.

Under tracing, `empty` memory holds poison: a small ordinary number that differs from run to run. A result that depends
on it then differs too, and elements that are merely still uninitialized can be recognized and left out of a hash.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from samebits.base.user_line import Line
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.tracing.storage_notes import UNINITIALIZED
from samebits.trace.format import POISONS

_MOST_BYTES = 1 << 30

# Each is exact in every floating or integer type, and so survives a cast.
_FRACTIONS = [(131 + 6 * k) / 2**14 for k in range(POISONS)]
_WHOLES = [101 + k for k in range(POISONS)]
# Wide integers have room for numbers that real indices and counts seldom are. Narrow types get 0 or infinity from all.
_LARGE = [(131 + 6 * k) << 16 for k in range(POISONS)]
_TYPES = {torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128}
_TYPES |= {torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}


class Allocation(NamedTuple):
    """Where a storage that may still hold poison was allocated, and as what type."""

    line: Line | None
    dtype: torch.dtype

    def as_allocated(self, tensor: Tensor) -> Tensor:
        """View a tensor as the type that was allocated, since `deepcopy` and shared memory copy a storage as bytes."""
        is_bytes = tensor.dtype is torch.uint8 and tensor.stride() == (1,) and not tensor.storage_offset()
        return tensor.view(self.dtype) if is_bytes and len(tensor) % self.dtype.itemsize == 0 else tensor


def _value(tensor: Tensor, poison: int) -> float:
    """A run's poison for a tensor's type."""
    if tensor.dtype is torch.bool:
        return poison % 2
    wholes = _LARGE if tensor.element_size() >= 4 else _WHOLES
    return (_FRACTIONS if tensor.is_floating_point() or tensor.is_complex() else wholes)[poison % POISONS]


def fill_with_poison(tensor: Tensor, poison: int, line: Line | None) -> None:
    """Fill a tensor that has just been allocated at `line`, and note its storage as uninitialized."""
    # PyTorch's own fill stays. A block too large to fill comes from the system as zeros, and may never be touched.
    is_filled = torch.are_deterministic_algorithms_enabled() and internals.fills_uninitialized_memory()
    if not is_filled and tensor.dtype in _TYPES and tensor.nbytes <= _MOST_BYTES:
        tensor.fill_(_value(tensor, poison))
    tensor.untyped_storage().__dict__[UNINITIALIZED] = Allocation(line, tensor.dtype)


def clear(tensor: Tensor) -> None:
    """Fill new memory with zeros, where its type has no poison that could be told from a value."""
    tensor.untyped_storage().fill_(0)  # type: ignore[attr-defined]


def allocation_of(tensor: Tensor) -> Allocation | None:
    """The note on a tensor's storage, or None if that is known to be initialized."""
    return getattr(tensor.untyped_storage(), UNINITIALIZED, None)


def holds_poison(tensor: Tensor, poison: int) -> bool:
    """Whether any element is this run's poison."""
    return tensor.dtype in _TYPES and bool((tensor == _value(tensor, poison)).any())


def is_surely_initialized(tensor: Tensor) -> bool:
    """Whether it holds no run's poison, nor PyTorch's own NaN."""
    return tensor.dtype in _TYPES and tensor.is_floating_point() and torch.equal(tensor, without_poison(tensor))


def initialized_part(tensor: Tensor) -> Tensor:
    """The tensor itself, or if it may be partly uninitialized, a copy with zeros in place of the poison."""
    return without_poison(tensor) if allocation_of(tensor) else tensor


def without_poison(tensor: Tensor) -> Tensor:
    """A tensor with zeros in place of any run's poison.

    A real value that looks like poison is hashed when it is next used.
    """
    if tensor.dtype is torch.bool:
        return torch.zeros_like(tensor)
    if tensor.dtype not in _TYPES:
        return tensor
    parts = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    large = _LARGE if parts.element_size() >= 4 or parts.dtype is torch.bfloat16 else []
    values = [*_WHOLES, *large, *(_FRACTIONS if parts.is_floating_point() else [])]
    poisons = torch.tensor(values, dtype=parts.dtype, device=parts.device)
    return parts.masked_fill(torch.isin(parts, poisons), 0)
