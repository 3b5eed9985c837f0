"""The types that the kernels take, and PyTorch's way of reading an axis and a number."""

import torch
from torch import Tensor

FLOATS = {torch.float16, torch.bfloat16, torch.float32, torch.float64}
REALS = FLOATS | {torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8}
TYPES = REALS | {torch.complex64, torch.complex128, torch.bool}
INDEX_TYPES = (torch.int64, torch.int32)


def axis_of(dim: int, rank: int) -> int | None:
    """`dim` counted from the front, where a scalar has one axis; None if it is out of range."""
    rank = max(rank, 1)
    return dim % rank if -rank <= dim < rank else None


def checked_scalar(value: complex, dtype: torch.dtype) -> Tensor:
    """A number as a scalar of this type. It raises as PyTorch does if the number overflows the type."""
    # Only a fill of several elements checks that.
    return torch.empty(2, dtype=dtype, device="cpu").fill_(value)[0]
