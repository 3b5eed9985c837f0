"""Every private name of PyTorch's or Triton's that the kernels use, so that a new release breaks this file alone."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from samebits.kernels.codes import Buffer


def assert_on_device(condition: Tensor, message: str) -> None:
    """Stop the device if a one-element tensor is false. The host does not wait."""
    torch._assert_async(condition, message)


def without_repatching(interpreted: Callable[..., object]) -> Callable[..., object]:
    """A jitted function that calls straight through to its code, for use inside an interpreted kernel.

    The interpreter would patch Triton again at each call, which takes most of its time.
    """
    if not hasattr(interpreted, "rewrite"):
        return interpreted
    rewritten = functools.cache(interpreted.rewrite)
    return lambda *args: rewritten()(*args)


def values_in_interpreter(x: tl.tensor) -> Buffer:
    values: Buffer = x.handle.data
    return values


def like_in_interpreter(x: tl.tensor, values: Buffer) -> tl.tensor:
    """A tensor of the same type and shape, with other values."""
    return tl.tensor(type(x.handle)(values, x.handle.dtype), x.type)


def unfilled(device: torch.device, shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """`empty_strided`, without the fill that PyTorch's deterministic switch gives it, and in a fifth of the time."""
    allocators: Any = torch._C._dynamo.guards
    with nullcontext() if device.type == "cpu" else torch.cuda.device(device):
        made: Tensor = getattr(allocators, f"_empty_strided_{device.type}")(shape, strides, dtype)
    return made
