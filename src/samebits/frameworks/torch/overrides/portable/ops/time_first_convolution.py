"""`conv_tbc`: a convolution whose axes are time, batch and channels. Its gradient is composed of products."""

from typing import Any

from torch import Tensor

from samebits.frameworks.torch.overrides.portable.ops.convolution import convolution
from samebits.frameworks.torch.overrides.portable.records import covers


@covers("conv_tbc")
def conv_tbc(x: Tensor, weight: Tensor, bias: Tensor, pad: int = 0) -> Any:
    out = convolution(x.permute(1, 2, 0), weight.permute(2, 1, 0), bias, [1], [pad], [1], False, [0], 1)
    return None if out is None else out.permute(2, 0, 1)
