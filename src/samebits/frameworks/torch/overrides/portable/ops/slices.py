"""Copies that PyTorch gets wrong for some strides of their destination."""

from functools import partial
from typing import Any

from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.destinations import can_receive, deliver
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.records import Entry, covers


@covers("narrow_copy.out", entry=Entry.DIRECT, alone=True)
def narrow_copy(x: Tensor, axis: int, start: int, length: int, *, out: Tensor) -> Any:
    """PyTorch's kernel writes as if `out` were contiguous."""
    with internals.without_torch_function():
        return deliver(x.narrow_copy(axis, start, length), out) if can_receive(out, x.dtype) else None


def _triangle(name: str, x: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Any:
    """PyTorch's kernel takes the matrices of a destination to lie evenly, and may write outside it if they do not."""
    with internals.without_torch_function():
        target = x if out is None else out
        if x.dim() < 3 or not core.is_ordinary(target) or target.is_contiguous() or not can_receive(target, x.dtype):
            return None
        return deliver(getattr(x.contiguous(), name)(diagonal), target)


for _name in ("tril", "triu"):
    covers(f"{_name}_", f"{_name}.out", entry=Entry.DIRECT, alone=True)(partial(_triangle, _name))
