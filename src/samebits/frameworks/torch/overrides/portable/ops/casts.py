"""The cast from float64 to float16, which PyTorch rounds twice on x86 and once on Arm. x86's way is the definition."""

import platform
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.portable.records import Entry, covers


def copy_(out: Tensor, x: Any, non_blocking: bool = False) -> Any:
    with internals.without_torch_function():
        if out.dtype is torch.float16 and isinstance(x, Tensor) and x.dtype is torch.float64:
            return out.copy_(x.float(), non_blocking)
    return None


# Every copy pays for the look, so x86 is spared it.
if platform.machine() not in ("x86_64", "AMD64"):
    covers("copy_", entry=Entry.DIRECT, alone=True)(copy_)
