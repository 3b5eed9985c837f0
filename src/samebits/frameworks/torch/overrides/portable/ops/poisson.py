"""Poisson's distribution, drawn in rounds. Each round takes a new key, until every element has its number."""

import math
from typing import Any

import torch
from torch import Generator, Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.ops.draws import numbers
from samebits.frameworks.torch.overrides.portable.records import Entry, covers

# Below this rate arrivals are counted, and from it on proposals are tried.
_LARGE = 10


def _log_probability(k: Tensor, rate: Tensor) -> Tensor:
    """For a large k by Stirling's series, since float32 cannot hold the difference of the plain formula's terms."""
    excess = k - rate
    stirling = excess - k * (excess / rate).log1p() - (k * (2 * math.pi)).log() / 2 - (k * 12).reciprocal()
    return stirling.where(k >= _LARGE, k * rate.log() - rate - (k + 1).lgamma())


def _propose(rate: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """A number and whether to accept it, by Hörmann's transformed rejection."""
    b = rate.sqrt() * 2.53 + 0.931
    a, centred = b * 0.02483 - 0.059, u - 0.5
    edge = 0.5 - centred.abs()
    k = rate.floor() + ((a * 2 / edge + b) * centred + (rate.frac() + 0.43)).floor()
    height = v * ((b - 3.4).reciprocal() * 1.1328 + 1.1239) / (a / (edge * edge) + b)
    return k, (k >= 0) & (height.log() <= _log_probability(k, rate))


@covers("poisson", entry=Entry.CHECKED)
def poisson(x: Tensor, generator: Generator | None = None) -> Any:
    rate = x.float()
    if not ((rate >= 0) & (rate < math.inf)).all():
        return None
    counts, time = torch.zeros_like(rate), torch.zeros_like(rate)
    is_counting, is_trying = rate < _LARGE, rate >= _LARGE
    while is_counting.any() or is_trying.any():
        u, v = numbers(x.shape, generator, 2)
        time += core.map("draw_exponential", REAL, u, v, 1)
        is_counting &= time < rate
        counts += is_counting
        if is_trying.any():
            proposal, is_accepted = _propose(rate, u, v)
            counts = proposal.where(is_trying, counts)
            is_trying &= ~is_accepted
    return counts.to(x.dtype)
