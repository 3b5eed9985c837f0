"""Poisson's distribution and the binomial, drawn in rounds with a key each, until every element has its number."""

from typing import Any

import torch
from torch import Generator, Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.ops.draws import numbers
from samebits.frameworks.torch.overrides.portable.ops.gamma import are_sizes, has_open
from samebits.frameworks.torch.overrides.portable.records import Entry, covers


def _count(formula: str, is_open: Tensor, generator: Generator | None, *parameters: Tensor) -> Tensor:
    """The numbers of the elements for which `is_open` is 1, in its type."""
    state = [torch.zeros_like(is_open), torch.zeros_like(is_open), is_open]
    while has_open(is_open):
        core.map(formula, state, *state, *numbers(is_open.shape, generator, 2, is_open.dtype), *parameters)
    return state[0]


@covers("poisson", entry=Entry.CHECKED)
def poisson(rate: Tensor, generator: Generator | None = None) -> Any:
    if not are_sizes(rate):
        return None
    return _count("poisson_round", core.map("one", core.REAL, rate), generator, rate).to(rate.dtype)


@covers("binomial", entry=Entry.CHECKED)
def binomial(n: Tensor, p: Tensor, generator: Generator | None = None) -> Any:
    if n.dtype != p.dtype or not core.is_wide(n):
        return None
    n, p = torch.broadcast_tensors(n, p)
    is_open, rarer = core.map("binomial_start", [torch.float64] * 2, n, p)
    return core.map("binomial_end", n.dtype, _count("binomial_round", is_open, generator, n, rarer), n, p)
