"""A short way for the gradient of a `gather` of one element from each row. Other scatters go to the exact kernels."""

from functools import partial
from typing import Any

from torch import Tensor

from samebits.frameworks.torch.overrides import registry
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.records import Entry, covers


def _scatter_add(overload: str, x: Tensor, axis: int, index: Tensor, source: Tensor) -> Any:
    """No index can repeat, so each exact sum is one IEEE addition, which PyTorch's kernel does much sooner."""
    if not core.is_wide(x) or not -index.dim() <= axis < index.dim() or index.shape[axis] != 1:
        return None
    return registry.stock_kernel(overload)(x, axis, index, source)


for _overload in ("scatter_add", "scatter_add_"):
    covers(_overload, entry=Entry.CHECKED, alone=True)(partial(_scatter_add, _overload))
