"""The forward-mode derivatives for which PyTorch has a kernel. It composes all others from ops that are ours."""

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.records import covers


def _halves(axis: int, *tensors: Tensor) -> list[Tensor]:
    return [half for x in tensors for half in x.to(core.real_type(x)).chunk(2, axis)]


@covers("glu_jvp")
def glu_tangent(result: Tensor, x: Tensor, dx: Tensor, axis: int) -> Tensor:
    a, b, da, db = _halves(axis, x, dx)
    gate = b.sigmoid()
    return da * gate + a * (gate * (1 - gate) * db)


@covers("glu_backward_jvp")
def glu_backward_tangent(result: Tensor, g: Tensor, x: Tensor, dg: Tensor, dx: Tensor, axis: int) -> Tensor:
    a, b, da, db = _halves(axis, x, dx)
    g, dg, gate = g.to(a.dtype), dg.to(a.dtype), b.sigmoid()
    slope = gate * (1 - gate)
    return torch.cat([dg * gate + g * (slope * db), (dg * a + g * da + g * a * ((1 - 2 * gate) * db)) * slope], axis)
