"""The kinds of tensor, type and destination that the primitives take."""

from enum import Enum, auto
from typing import Final

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable.devices.current import HAS_GPU


class Destination(Enum):
    # A new tensor of the type that the call computes in: float64 if it reads a tensor of that, and else float32.
    REAL = auto()


REAL: Final = Destination.REAL
FLOATS = frozenset({torch.float64, torch.float32, torch.bfloat16, torch.float16})
INTEGERS = frozenset({torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64})


def is_ordinary(tensor: Tensor) -> bool:
    """Whether it is a strided tensor in the memory of the CPU or of a CUDA device."""
    return (tensor.is_cpu or (HAS_GPU and tensor.is_cuda)) and tensor.layout is torch.strided and not tensor.is_nested
