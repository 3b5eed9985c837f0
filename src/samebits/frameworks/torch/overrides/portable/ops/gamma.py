"""The gamma and Dirichlet distributions, and so the beta, by Marsaglia and Tsang's rejection, a key for each round."""

import math
from typing import Any

import torch
from torch import Generator, Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.ops.draws import numbers
from samebits.frameworks.torch.overrides.portable.records import Entry, covers


def are_sizes(x: Tensor) -> bool:
    """Whether every element is finite, and none is negative."""
    return not math.isnan(core.maximum("weight_or_nan", REAL, None, False, x).item())


def has_open(is_open: Tensor) -> bool:
    return bool(core.maximum("copy", REAL, None, False, is_open).item() > 0)


def _draw(shapes: Tensor, generator: Generator | None) -> tuple[Tensor, Tensor]:
    """Numbers as `size * exp(-decay)`, since those of a small shape underflow."""
    decay = core.map("gamma_decay", REAL, *numbers(shapes.shape, generator, 2, shapes.dtype), shapes)
    state = size, is_open = torch.zeros_like(decay), torch.ones_like(decay)
    while has_open(is_open):
        core.map("gamma_round", list(state), *state, *numbers(shapes.shape, generator, 3, shapes.dtype), shapes)
    return size, decay


@covers("_standard_gamma", entry=Entry.CHECKED)
def gamma(shapes: Tensor, generator: Generator | None = None) -> Any:
    if not core.is_wide(shapes) or not are_sizes(shapes):
        return None
    return core.map("decayed", REAL, *_draw(shapes, generator), torch.finfo(shapes.dtype).tiny)


@covers("_sample_dirichlet", entry=Entry.CHECKED)
def dirichlet(shapes: Tensor, generator: Generator | None = None) -> Any:
    if not core.is_wide(shapes) or not are_sizes(shapes):
        return None
    (size, decay), limits = _draw(shapes, generator), torch.finfo(shapes.dtype)
    # If every decay overflowed, the softmax would be NaN.
    return (size.log() - decay.clamp_(max=limits.max)).softmax(-1).clamp_(limits.tiny, 1 - limits.eps / 2)
