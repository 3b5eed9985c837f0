"""The fake quantization of training that prepares for integers. Quantized tensors themselves are refused."""

from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.records import covers


@covers("fake_quantize_per_tensor_affine_cachemask")
def fake_quantize(x: Tensor, scale: Tensor | float, zero: Tensor | int, low: int, high: int) -> Any:
    return tuple(core.map("fake_quantize", [x.dtype, torch.bool], x, scale, zero, low, high))


@covers("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams")
def fake_quantize_if(x: Tensor, scale: Tensor, zero: Tensor, is_enabled: Tensor, low: int, high: int) -> Any:
    if not is_enabled.item():
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    return fake_quantize(x, scale.item(), int(zero.item()), low, high)


@covers("fake_quantize_per_channel_affine_cachemask")
def fake_quantize_channels(x: Tensor, scale: Tensor, zero: Tensor, axis: int, low: int, high: int) -> Any:
    # PyTorch rounds after it adds a zero point that is a float.
    if zero.is_floating_point() or ((zero < low) | (zero > high)).any():
        return None
    shape = -1, *[1] * (x.dim() - axis % x.dim() - 1)
    return fake_quantize(x, scale.view(shape), zero.view(shape), low, high)
