"""Portable random ops: their distributions, and how they follow PyTorch's generators."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from portable_reference import same, scrambled
from scipy import stats
from torch.utils.checkpoint import checkpoint

import samebits

COUNT = 100_000


@pytest.fixture(autouse=True)
def _portable():
    with samebits.deterministic(portable=True):
        yield


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


FILLS = {
    "uniform_": ((-2, 3), stats.uniform(-2, 5)),
    "normal_": ((1, 2), stats.norm(1, 2)),
    "log_normal_": ((0.5, 0.7), stats.lognorm(0.7, scale=np.exp(0.5))),
    "exponential_": ((3,), stats.expon(scale=1 / 3)),
    "cauchy_": ((1, 2), stats.cauchy(1, 2)),
    "geometric_": ((0.3,), stats.geom(0.3)),
    "bernoulli_": ((0.2,), stats.bernoulli(0.2)),
    "random_": ((3, 11), stats.randint(3, 11)),
}


def assert_follows(sample, law):
    sample = np.sort(sample.numpy())
    below = np.searchsorted(sample, sample, "right") / len(sample)
    # Kolmogorov's bound at a level of one in a thousand.
    assert np.abs(below - law.cdf(sample)).max() < 1.95 / np.sqrt(len(sample))


@pytest.mark.parametrize("name", FILLS)
def test_each_fill_follows_its_distribution_with_independent_neighbours(name):
    arguments, law = FILLS[name]
    sample = getattr(torch.empty(COUNT), name)(*arguments)
    assert_follows(sample, law)
    is_low = (sample <= law.median()).numpy()
    for gap in (1, 16, 64):
        assert abs(np.corrcoef(is_low[gap:], is_low[:-gap])[0, 1]) < 4 / np.sqrt(COUNT)


@pytest.mark.parametrize("name", FILLS)
def test_a_fill_goes_by_position_and_not_by_memory(name):
    rng = np.random.default_rng(0)
    results = []
    for x in (torch.zeros(5, 7, 9), *(scrambled(rng, torch.zeros(5, 7, 9)) for _ in range(3))):
        results.append(getattr(x, name)(*FILLS[name][0], generator=torch.Generator().manual_seed(1)))
    assert all(same(result, results[0]) for result in results)


def test_the_other_ops_follow_their_distributions():
    ones = torch.ones(COUNT)
    assert_follows(torch.normal(ones, 2 * ones), stats.norm(1, 2))
    assert_follows(torch.normal(ones, 3.0), stats.norm(1, 3))
    assert_follows(torch.nn.init.trunc_normal_(ones.clone(), 1, 2, 0, 4), stats.truncnorm(-0.5, 1.5, 1, 2))
    assert_follows(torch.nn.init.trunc_normal_(ones.clone(), std=0.02), stats.norm(0, 0.02))
    assert_follows(torch.bernoulli(ones * 0.7), stats.bernoulli(0.7))
    assert_follows(F.dropout(ones, 0.75) / 4, stats.bernoulli(0.25))
    weights = torch.tensor([1.0, 0, 2, 5])
    law = stats.rv_discrete(values=(range(4), [1 / 8, 0, 2 / 8, 5 / 8]))
    assert_follows(torch.multinomial(weights.double(), COUNT, replacement=True), law)
    assert_follows(torch.multinomial(weights.expand(COUNT, 4), 1)[:, 0], law)
    chosen = torch.multinomial(weights.expand(COUNT, 4), 3)
    assert_follows(chosen[:, 0], law)
    assert chosen.sort().values.eq(torch.tensor([0, 2, 3])).all()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_uniform_number_stays_below_its_bound(dtype):
    assert 0.99 < torch.rand(COUNT, dtype=dtype).max() < 1


def test_draws_obey_seeds_states_and_forks():
    first, state = torch.randn(9), torch.get_rng_state()
    second = torch.randn(9)
    torch.set_rng_state(state)
    with torch.random.fork_rng():
        assert same(torch.randn(9), second)
    assert same(torch.randn(9, generator=torch.Generator().manual_seed(0)), first)
    assert same(torch.randn(9), second) and not same(first, second)


def test_a_first_call_draws_what_a_later_one_does():
    def draw():
        torch.manual_seed(0)
        return torch.normal(torch.zeros(3, 41), 1.0)

    assert same(draw(), draw())


def test_checkpointing_draws_the_same_again():
    def gradient(run):
        torch.manual_seed(0)
        x = torch.randn(2, 9, 8, requires_grad=True)
        run(lambda x: F.scaled_dot_product_attention(F.dropout(x), x, x, dropout_p=0.5), x).square().sum().backward()
        return x.grad

    assert same(gradient(lambda f, x: f(x)), gradient(lambda f, x: checkpoint(f, x, use_reentrant=False)))
