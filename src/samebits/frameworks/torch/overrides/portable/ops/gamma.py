"""The gamma and Dirichlet distributions, and so the beta, by Marsaglia and Tsang's rejection, a key for each round."""

import math
from typing import Any

import torch
from torch import Generator, Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.ops.draws import numbers
from samebits.frameworks.torch.overrides.portable.records import Entry, covers

_TINY, _BELOW_ONE = torch.finfo(torch.float32).tiny, 1 - 1 / 2**24


def _can_draw(shapes: Tensor) -> bool:
    return shapes.dtype is torch.float32 and bool(((shapes >= 0) & (shapes < math.inf)).all())


def _draw(shapes: Tensor, generator: Generator | None) -> tuple[Tensor, Tensor]:
    """Numbers as `size * exp(-decay)`, since those of a small shape underflow."""
    is_small = shapes < 1
    decay = core.map("draw_exponential", REAL, *numbers(shapes.shape, generator, 2), shapes).where(is_small, 0)
    d = shapes + is_small - 1 / 3
    size, is_trying = d, torch.ones_like(is_small)
    while is_trying.any():
        u, turn, height = numbers(shapes.shape, generator, 3)
        z = core.map("draw_normal", REAL, u, turn, 0, 1)
        t = z / (d * 9).sqrt()
        size = (d * core.map("cube", REAL, t + 1)).where(is_trying, size)
        is_trying &= ~(height.log() < z * z / 2 + d * (t.log1p() * 3 - t * (t * (t + 3) + 3)))
    return size, decay


@covers("_standard_gamma", entry=Entry.CHECKED)
def gamma(shapes: Tensor, generator: Generator | None = None) -> Any:
    if not _can_draw(shapes):
        return None
    size, decay = _draw(shapes, generator)
    return (size * decay.neg().exp()).clamp_(min=_TINY)


@covers("_sample_dirichlet", entry=Entry.CHECKED)
def dirichlet(shapes: Tensor, generator: Generator | None = None) -> Any:
    if not _can_draw(shapes):
        return None
    size, decay = _draw(shapes, generator)
    return (size.log() - decay).softmax(-1).clamp_(_TINY, _BELOW_ONE)
