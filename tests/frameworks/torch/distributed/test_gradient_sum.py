import warnings

import numpy as np
import pytest
import torch
from hard_inputs import FLOATS, KINDS, as_numpy, assert_same_bytes, hard_values
from ranks import on_ranks
from torch import nn

from samebits.distributed import GradientSum
from samebits.frameworks.torch.backends.memory import tensor_from
from samebits.frameworks.torch.distributed import gradient_sum, running_sums
from samebits.kernels import reference
from samebits.kernels.codes import Start

BATCHES = 12


def hard_gradients():
    """For each parameter, its gradient in each micro-batch, and which of those it is used in."""
    rng = np.random.default_rng(0)
    stacks = [hard_values(rng, kind, (BATCHES, 3, 4), name) for name in FLOATS for kind in KINDS]
    stacks += [hard_values(rng, "ties", (BATCHES, *shape), "float32") for shape in [(), (0, 2), (300,)]]
    stacks.append(hard_values(rng, "any-exponent", (BATCHES, 5), "complex64"))
    return [(stack, rng.random(BATCHES) < 0.8) for stack in stacks] + [(stacks[0], np.zeros(BATCHES, bool))]


def exact_sum(stack):
    flat = stack.reshape(len(stack), stack[0].size)
    start = np.full_like(flat[:1], -0.0)
    return reference.reduce_rows(start, np.zeros(len(flat), int), flat, "sum", Start.KEEP).reshape(stack.shape[1:])


def sum_a_share(rank, size, owners):
    gradient_sum.BUCKET_ELEMENTS, running_sums._HOST_STEP = 50, 16
    cases = hard_gradients()
    parameters = [tensor_from(stack[0, ...]).requires_grad_() for stack, _ in cases]
    total, results = GradientSum(iter(parameters)), []
    for order in (range(BATCHES), reversed(range(BATCHES))):
        for batch in (batch for batch in order if owners[batch] == rank):
            for parameter, (stack, used) in zip(parameters, cases, strict=True):
                parameter.grad = tensor_from(stack[batch, ...]) if used[batch] else None
            total.add()
            assert all(parameter.grad is None for parameter in parameters)
        total.finish()
        results.append([None if p.grad is None else as_numpy(p.grad).copy() for p in parameters])
    return results


def assert_exact(sums):
    for results in sums:
        for actual, (stack, used) in zip(results, hard_gradients(), strict=True):
            if used.any():
                assert_same_bytes(actual, exact_sum(stack[used]))
            else:
                assert actual is None


@pytest.mark.parametrize("owners", ["000000000000", "010101010101", "000000000221", "110131313333"])
def test_the_reference_bytes_however_the_ranks_share_the_micro_batches(owners):
    owners = list(map(int, owners))
    for sums in on_ranks(sum_a_share, max(owners) + 1, owners):
        assert_exact(sums)


@pytest.mark.parametrize("flushing", [False, True])
def test_with_no_process_group(flushing, monkeypatch):
    for module, name in ((gradient_sum, "BUCKET_ELEMENTS"), (running_sums, "_HOST_STEP")):
        monkeypatch.setattr(module, name, getattr(module, name))
    torch.set_flush_denormal(flushing)
    try:
        sums = sum_a_share(0, 1, [0] * BATCHES)
    finally:
        torch.set_flush_denormal(False)
    assert_exact(sums)


def test_the_steps_that_a_gpu_takes_give_the_same_bytes(monkeypatch):
    start = running_sums.RunningSums.__init__

    def with_torch(self, *args):
        start(self, *args)
        self._is_on_host, self._xp = False, torch

    for module, name in ((gradient_sum, "BUCKET_ELEMENTS"), (running_sums, "_HOST_STEP")):
        monkeypatch.setattr(module, name, getattr(module, name))
    monkeypatch.setattr(running_sums.RunningSums, "__init__", with_torch)
    assert_exact(sum_a_share(0, 1, [0] * BATCHES))


@pytest.mark.parametrize(("kind", "most"), [("normal", 0.01), ("any-exponent", 7)])
def test_the_spill_does_not_grow_with_the_number_of_micro_batches(kind, most):
    rng, sums = np.random.default_rng(1), running_sums.RunningSums(200, torch.device("cpu"))
    terms = hard_values(rng, kind, (1000, 200), "float32")
    for row in terms:
        sums.add(0, tensor_from(row))
    at, lost = sums.spill()
    assert len(at) <= max(most * 200, 20)
    actual = running_sums.rounded_sums(sums.doubles[None], at, lost, torch.float32)
    assert_same_bytes(actual[:9], exact_sum(terms[:, :9]))


def train(rank, size, set_to_none):
    torch.manual_seed(0)
    table, conv = nn.Embedding(9, 4, sparse=True), nn.Conv2d(4, 2, 2).to(memory_format=torch.channels_last)
    frozen = nn.Linear(2, 2).requires_grad_(False)
    optimizers = [
        torch.optim.SparseAdam(table.parameters(), 0.1),
        torch.optim.AdamW(conv.parameters(), 0.1, fused=True),
    ]
    parameters = [*table.parameters(), *conv.parameters(), *frozen.parameters(), conv.bias]
    total = GradientSum(parameters)
    for step in range(3):
        for batch in range(rank, 3, size):
            words = torch.randint(7, (5, 2, 2), generator=torch.Generator().manual_seed(3 * step + batch))
            frozen(conv(table(words).permute(0, 3, 1, 2)).flatten(1)).square().sum().backward()
            total.add()
        total.finish()
        assert conv.weight.grad.stride() == conv.weight.stride()
        assert table.weight.grad.is_sparse
        assert table.weight.grad._nnz() <= 7
        assert frozen.weight.grad is None
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad(set_to_none)
    return [as_numpy(parameter.detach()).tobytes() for parameter in parameters]


@pytest.mark.filterwarnings("error")
def test_sparse_frozen_and_repeated_parameters_train_alike_even_if_a_rank_has_no_share():
    torch.set_num_threads(1)
    expected = train(0, 1, True)
    assert train(0, 1, False) == expected
    assert on_ranks(train, 4, False) == [expected] * 4


def make_mistakes(rank, size):
    with pytest.raises(RuntimeError, match="rank 0 has 1 parameters of 6 elements, and rank 1 has as many, but with"):
        GradientSum([torch.ones((2, 3) if rank else (3, 2), requires_grad=True)]).finish()
    weight = torch.ones(2, requires_grad=True)
    total = GradientSum([weight])
    weight.sum().backward()
    if rank == 0:
        total.add()
    with pytest.raises(RuntimeError, match="a gradient that was never added"):
        total.finish()
    total.add()
    total.finish()
    found = weight.grad.tolist()
    weight.grad.zero_()
    weight.sum().backward()
    with pytest.raises(RuntimeError, match="a gradient that was never added"):
        total.finish()
    with pytest.warns(UserWarning, match="the ranks hold different weights"):
        GradientSum([torch.full((2,), float(rank), requires_grad=True)]).finish()
    return found


def test_a_mistake_on_one_rank_is_an_error_on_all_and_loses_nothing():
    assert on_ranks(make_mistakes, 2) == [[2, 2]] * 2


def test_a_sum_that_was_not_cleared_gives_a_warning():
    weight = torch.ones(2, requires_grad=True)
    total = GradientSum(weight)
    with warnings.catch_warnings(record=True) as caught:
        for _ in range(2):
            weight.sum().backward()
            total.add()
            total.finish()
    assert [(warning.filename, "Call zero_grad()" in str(warning.message)) for warning in caught] == [(__file__, True)]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ([], "parameters is empty"),
        ([{"params": []}], "number 0 is a dict"),
        ([torch.ones(1), torch.ones(1, requires_grad=True) * 2], "number 1 is not a leaf"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises((TypeError, ValueError), match=f"GradientSum: .*{message}"):
        GradientSum(parameters)
