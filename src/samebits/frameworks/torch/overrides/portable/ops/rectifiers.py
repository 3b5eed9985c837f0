"""Rectifiers that are fused with another op, or whose slope is random."""

from typing import Any

import torch
from torch import Generator, Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.ops.draws import numbers
from samebits.frameworks.torch.overrides.portable.records import Entry, covers


@covers("_add_relu.Tensor", "_add_relu.Scalar")
def add_relu(a: Tensor, b: Tensor | float, alpha: float = 1) -> Any:
    return torch.add(a, b, alpha=alpha).relu_()


@covers("_addmm_activation")
def addmm_activation(
    x: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1, use_gelu: bool = False
) -> Any:
    result = torch.addmm(x, a, b, beta=beta, alpha=alpha)
    return core.map("gelu" if use_gelu else "relu", result, result)


@covers("rrelu_with_noise", entry=Entry.CHECKED)
def rrelu(
    x: Tensor,
    noise: Tensor,
    low: float = 1 / 8,
    high: float = 1 / 3,
    is_training: bool = False,
    generator: Generator | None = None,
) -> Any:
    if noise.shape != x.shape or noise.dtype is not x.dtype or not low <= high:
        return None
    if not is_training:
        return core.map("leaky_relu", x.dtype, x, (low + high) / 2)
    core.map("draw_uniform", noise, *numbers(x.shape, generator, 1, x.dtype), low, high)
    return core.map("multiply", x.dtype, x, noise.masked_fill_(x > 0, 1))
