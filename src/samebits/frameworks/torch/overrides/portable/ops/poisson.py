"""Poisson's distribution and the binomial, drawn in rounds with a key each, until every element has its number."""

from typing import Any

import torch
from torch import Generator, Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.ops.draws import numbers
from samebits.frameworks.torch.overrides.portable.ops.gamma import are_sizes, has_open
from samebits.frameworks.torch.overrides.portable.records import Entry, covers


@covers("poisson", entry=Entry.CHECKED)
def poisson(rate: Tensor, generator: Generator | None = None) -> Any:
    if not are_sizes(rate):
        return None
    is_open = core.map("one", core.REAL, rate)
    state = [torch.zeros_like(is_open), torch.zeros_like(is_open), is_open]
    while has_open(is_open):
        core.map("poisson_round", state, *state, *numbers(rate.shape, generator, 2, is_open.dtype), rate)
    return state[0].to(rate.dtype)


@covers("binomial", entry=Entry.CHECKED)
def binomial(n: Tensor, p: Tensor, generator: Generator | None = None) -> Any:
    if n.dtype != p.dtype or not core.is_wide(n):
        return None
    n, p = torch.broadcast_tensors(n, p)
    is_open, rarer = core.map("binomial_start", [torch.float64] * 2, n, p)
    state = [torch.zeros_like(is_open), is_open]
    while has_open(is_open):
        core.map("binomial_round", state, *state, *numbers(n.shape, generator, 2, torch.float64), n, rarer)
    return core.map("binomial_end", n.dtype, state[0], n, p)
