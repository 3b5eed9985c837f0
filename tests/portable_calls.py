"""Holds a call in portable mode against PyTorch's own kernels."""

import re

import numpy as np
import pytest
import torch

import samebits


def portable():
    return samebits.deterministic(portable=True)


def bytes_of(x):
    x = x.detach()
    return x.dtype, x.shape, x.masked_fill(x != x, torch.nan if x.is_floating_point() else 0).double().numpy().tobytes()


def spread_out(x):
    """The same values, with the axes reversed in memory and a gap after each element."""
    axes = range(x.dim())[::-1]
    return x.new_zeros(*x.shape[::-1], 2)[..., 0].permute(*axes).copy_(x) if x.dim() else x.clone()


def outcome(call, inputs, dtype, layout=torch.clone):
    """The results of a call with its floating inputs in `dtype`, and then their gradients."""
    inputs = [
        layout(x.to(dtype)).requires_grad_(x.requires_grad) if x.is_floating_point() else layout(x)
        for x in (x.detach().requires_grad_(x.requires_grad) for x in inputs)
    ]
    results = call(*inputs)
    results = [results] if isinstance(results, torch.Tensor) else list(results)
    tracked = [y for y in results if y.requires_grad]
    if not tracked:
        return results
    weights = [layout(((torch.arange(y.numel()) * 5 % 7 + 1) / 4).to(y.dtype).view(y.shape)) for y in tracked]
    loss = sum((y * weight).sum() for y, weight in zip(tracked, weights, strict=True))
    leaves = [x for x in inputs if x.requires_grad]
    return results + list(torch.autograd.grad(loss, leaves))


def _error(found, exact):
    found, exact = (x.double().numpy(force=True) for x in (found, exact))
    with np.errstate(invalid="ignore"):
        gaps = np.where((found == exact) | ((found != found) & (exact != exact)), 0, abs(found - exact))
    return gaps.max(initial=0) / (abs(exact[np.isfinite(exact)]).max(initial=0) or 1)


def _stock_or_none(call, inputs, dtype):
    try:
        return outcome(call, inputs, dtype)
    except RuntimeError:
        assert dtype is not torch.float32
        return None


def check_calls(cases, dtype):
    """Each (name, call, inputs) is about as near float64 as PyTorch is, has its types, and ignores strides."""
    rounded = (
        (name, call, [x.to(dtype) if x.is_floating_point() else x for x in inputs]) for name, call, inputs in cases
    )
    # PyTorch itself lacks some ops in 16 bits.
    known = [(*case, stock) for case in rounded if (stock := _stock_or_none(*case[1:], dtype))]
    assert known
    with portable():
        found = [[outcome(call, x, dtype, layout) for layout in (torch.clone, spread_out)] for _, call, x, _ in known]
    for (name, call, inputs, stock), (plain, strided) in zip(known, found, strict=True):
        exact = outcome(call, inputs, torch.float64)
        for at, (ours, other, theirs, truth) in enumerate(zip(plain, strided, stock, exact, strict=True)):
            label = f"{name}, result {at}, of {[list(x.shape) for x in inputs]}"
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), label
            assert bytes_of(ours) == bytes_of(other), label
            # In float64, the truth is PyTorch's own result, with its own error.
            slack = (200 if dtype is torch.float64 else 6) * torch.finfo(dtype).eps
            assert _error(ours, truth) <= 4 * _error(theirs, truth) + slack, label


def check_errors(calls):
    """Each call raises in portable mode what it raises outside."""
    errors = []
    for call in calls:
        with pytest.raises((RuntimeError, IndexError, ValueError)) as caught:
            call()
        errors.append(caught)
    with portable():
        for call, error in zip(calls, errors, strict=True):
            with pytest.raises(error.type, match=re.escape(str(error.value)[:60])):
                call()


class Inputs:
    """Seeded tensors, which require gradients if they are floats."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def size(self):
        return self.choice(1, 2, 3, 5, 9, 17, 40)

    def choice(self, *options):
        return options[self.rng.integers(len(options))]

    def normal(self, *shape):
        return torch.tensor(2 * self.rng.standard_normal(shape), dtype=torch.float32, requires_grad=True)

    def fractions(self, *shape):
        return torch.tensor(self.rng.uniform(0.02, 0.98, shape), dtype=torch.float32, requires_grad=True)

    def integers(self, low, high, *shape):
        return torch.tensor(self.rng.integers(low, high, shape))


def sweep(test):
    """Run a test of `seeds` and `dtype` quickly on a few seeds, and slowly on many."""
    quick = [(range(2), torch.float32), (range(2, 3), torch.bfloat16)]
    dtypes = torch.float32, torch.bfloat16, torch.float16, torch.float64
    slow = [pytest.param(range(3, 15), dtype, marks=pytest.mark.slow) for dtype in dtypes]
    return pytest.mark.parametrize(("seeds", "dtype"), quick + slow, ids=str)(test)
