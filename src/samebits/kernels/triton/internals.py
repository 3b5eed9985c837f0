"""Every private name of PyTorch's or Triton's that the kernels use, so that a new release breaks this file alone."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor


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
