"""A copy whose `out=` form PyTorch gets wrong for some strides."""

from typing import Any

from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.destinations import can_receive, deliver
from samebits.frameworks.torch.overrides.portable.records import Entry, covers


@covers("narrow_copy.out", entry=Entry.DIRECT, alone=True)
def narrow_copy(x: Tensor, axis: int, start: int, length: int, *, out: Tensor) -> Any:
    """PyTorch's kernel writes as if `out` were contiguous."""
    with internals.without_torch_function():
        return deliver(x.narrow_copy(axis, start, length), out) if can_receive(out, x.dtype) else None
