import contextlib
import itertools
import math

import mpmath as mp
import pytest
import torch
from portable_calls import bytes_of, portable
from torch import distributions as d

from samebits.frameworks.torch.overrides.portable.ops import gamma, poisson

# Each takes a function that makes a parameter.
FAMILIES = {
    "Bernoulli": lambda t: d.Bernoulli(t([0.2, 0.7])),
    "Beta": lambda t: d.Beta(t([0.5, 30]), t([0.7, 4])),
    "Binomial": lambda t: d.Binomial(40, t([0.1, 0.6])),
    "Categorical": lambda t: d.Categorical(logits=t([[0.2, 0.7, -1]])),
    "Cauchy": lambda t: d.Cauchy(t([0.2, 1]), t([1, 2])),
    "Chi2": lambda t: d.Chi2(t([1, 7])),
    "ContinuousBernoulli": lambda t: d.ContinuousBernoulli(t([0.2, 0.7])),
    "Dirichlet": lambda t: d.Dirichlet(t([[0.5, 2, 9]])),
    "Exponential": lambda t: d.Exponential(t([0.2, 3])),
    "FisherSnedecor": lambda t: d.FisherSnedecor(t([3, 9]), t([20, 30])),
    "Gamma": lambda t: d.Gamma(t([0.4, 12]), t([1, 2])),
    "GeneralizedPareto": lambda t: d.GeneralizedPareto(t([0, 1]), t([1, 2]), t([0.1, -0.2])),
    "Geometric": lambda t: d.Geometric(t([0.2, 0.7])),
    "Gumbel": lambda t: d.Gumbel(t([0.2, 1]), t([1, 2])),
    "HalfCauchy": lambda t: d.HalfCauchy(t([1, 2])),
    "HalfNormal": lambda t: d.HalfNormal(t([1, 2])),
    "Independent": lambda t: d.Independent(d.Normal(t([0.2, 1]), t([1, 2])), 1),
    "InverseGamma": lambda t: d.InverseGamma(t([9, 12]), t([1, 2])),
    "Kumaraswamy": lambda t: d.Kumaraswamy(t([1.5, 3]), t([2, 4])),
    "LKJCholesky": lambda t: d.LKJCholesky(3, t([0.8, 3])),
    "Laplace": lambda t: d.Laplace(t([0.2, 1]), t([1, 2])),
    "LogNormal": lambda t: d.LogNormal(t([0.2, 1]), t([0.3, 0.5])),
    "LogisticNormal": lambda t: d.LogisticNormal(t([0.2, 1]), t([0.3, 0.5])),
    "LowRankMultivariateNormal": lambda t: d.LowRankMultivariateNormal(t([0.2, 1]), t([[1], [2]]), t([1, 2])),
    "MixtureSameFamily": lambda t: d.MixtureSameFamily(d.Categorical(t([1, 3])), d.Normal(t([0, 3]), t([1, 2]))),
    "Multinomial": lambda t: d.Multinomial(7, t([0.2, 0.3, 0.5])),
    "MultivariateNormal": lambda t: d.MultivariateNormal(t([0.2, 1]), t([[2, 0.5], [0.5, 1]])),
    "NegativeBinomial": lambda t: d.NegativeBinomial(t([3, 20]), t([0.2, 0.6])),
    "Normal": lambda t: d.Normal(t([0.2, 1]), t([1, 2])),
    "OneHotCategorical": lambda t: d.OneHotCategorical(t([0.2, 0.3, 0.5])),
    "OneHotCategoricalStraightThrough": lambda t: d.OneHotCategoricalStraightThrough(t([0.2, 0.3, 0.5])),
    "Pareto": lambda t: d.Pareto(t([1, 2]), t([9, 12])),
    "Poisson": lambda t: d.Poisson(t([2, 40])),
    "RelaxedBernoulli": lambda t: d.RelaxedBernoulli(t(2), t([0.2, 0.7])),
    "RelaxedOneHotCategorical": lambda t: d.RelaxedOneHotCategorical(t(2), t([0.2, 0.3, 0.5])),
    "StudentT": lambda t: d.StudentT(t([9, 30]), t([0.2, 1]), t([1, 2])),
    "TransformedDistribution": lambda t: d.TransformedDistribution(d.Normal(t([0.2]), t([0.5])), d.TanhTransform()),
    "Uniform": lambda t: d.Uniform(t([0, 1]), t([1, 4])),
    "VonMises": lambda t: d.VonMises(t([0.2, 1]), t([0.5, 9])),
    "Weibull": lambda t: d.Weibull(t([1, 2]), t([1.5, 4])),
    "Wishart": lambda t: d.Wishart(t(6), t([[2, 0.5], [0.5, 1]])),
}
pytestmark = pytest.mark.filterwarnings("ignore:Singular sample detected")


@pytest.fixture(params=[torch.float32, pytest.param(torch.float64, marks=pytest.mark.slow)], ids=str)
def dtype(request):
    """It is made the default, since GeneralizedPareto works in no other type."""
    torch.set_default_dtype(request.param)
    yield request.param
    torch.set_default_dtype(torch.float32)


def build(name, dtype, scale=1):
    parameters = []

    def parameter(values):
        parameters.append((torch.tensor(values, dtype=dtype) * scale).requires_grad_())
        return parameters[-1]

    return FAMILIES[name](parameter), parameters


def with_gradients(value, parameters):
    if not value.requires_grad:
        return [value]
    return [value, *torch.autograd.grad(value.sum(), parameters, retain_graph=True, materialize_grads=True)]


def densities(name, x):
    """All that a distribution computes without drawing, and the gradients of it."""
    (family, parameters), results = build(name, torch.get_default_dtype()), []
    calls = family.log_prob, family.cdf, lambda x: family.icdf(family.cdf(x).detach()), lambda _: family.entropy()
    for call in (*calls, lambda _: family.mean, lambda _: family.variance):
        with contextlib.suppress(NotImplementedError):
            results += with_gradients(call(x), parameters)
    return results


def draws(name, dtype, count):
    torch.manual_seed(0)
    family, parameters = build(name, dtype)
    # Wishart's second tries break its gradient, in stock PyTorch too.
    options = {"max_try_correction": 0} if name == "Wishart" else {}
    return with_gradients((family.rsample if family.has_rsample else family.sample)((count,), **options), parameters)


def assert_close(found, expected, dtype, name):
    # PyTorch's trigamma has nine digits in float64.
    tolerance = 1e-8 if dtype is torch.float64 else 2e-3
    torch.testing.assert_close(
        found, expected, rtol=tolerance, atol=tolerance, equal_nan=True, msg=lambda text: f"{name}: {text}"
    )


def test_every_distribution_is_walked():
    kinds = {
        name for name in d.__all__ if isinstance(kind := getattr(d, name), type) and issubclass(kind, d.Distribution)
    }
    assert kinds - FAMILIES.keys() == {"Distribution", "ExponentialFamily"}


def test_densities_agree_with_pytorch(dtype):
    with portable():
        samples = {name: draws(name, dtype, 5)[0].detach() for name in FAMILIES}
        found = {name: densities(name, x) for name, x in samples.items()}
    for name, x in samples.items():
        assert_close(found[name], densities(name, x), dtype, name)


@pytest.mark.slow
def test_divergences_agree_with_pytorch(dtype):
    def divergences():
        ones, others = ({name: build(name, dtype, scale) for name in FAMILIES} for scale in (1, 0.9))
        for (first, (p, own)), (second, (q, other)) in itertools.product(ones.items(), others.items()):
            if p.event_shape == q.event_shape:
                with contextlib.suppress(NotImplementedError):
                    yield f"{first} and {second}", with_gradients(d.kl_divergence(p, q), own + other)

    expected = dict(divergences())
    with portable():
        found = dict(divergences())
    assert len(expected) > 80
    for name in expected:
        assert_close(found[name], expected[name], dtype, name)


@pytest.mark.slow
def test_samples_and_their_gradients_have_the_mean_of_the_theory(dtype):
    count = 4000
    for name in FAMILIES.keys() - {"Cauchy", "HalfCauchy", "VonMises"}:
        family, parameters = build(name, dtype)
        try:
            (mean, *slopes), deviation = with_gradients(family.mean, parameters), family.stddev
        except NotImplementedError:
            continue
        with portable():
            x, *gradients = draws(name, dtype, count)
        if x.is_floating_point():
            assert ((x.mean(0) - mean).abs() < 4.5 * deviation / math.sqrt(count)).all(), name
            assert ((x.std(0) / deviation - 1).abs() < 0.15).all(), name
        for found, expected in zip(gradients, slopes, strict=False):
            assert ((found / count - expected).abs() < 0.1 * expected.abs().clamp(min=deviation.max().item())).all(), (
                name
            )


@pytest.mark.slow
def test_the_bytes_do_not_depend_on_the_threads(dtype):
    def walk(name, threads):
        torch.set_num_threads(threads)
        x, *gradients = draws(name, dtype, 500 if name in ("Wishart", "LKJCholesky") else 20_000)
        return [bytes_of(y) for y in (x, *gradients, *densities(name, x.detach()))]

    before = torch.get_num_threads()
    try:
        with portable():
            for name in FAMILIES:
                assert walk(name, 1) == walk(name, 3), name
    finally:
        torch.set_num_threads(before)


def distance(x, cdf, places):
    """Kolmogorov's statistic at some places, which exceeds 2 in fewer than one sample of a thousand."""
    return max(abs((x <= k).double().mean().item() - cdf(k)) for k in places) * math.sqrt(len(x))


@pytest.mark.parametrize(
    ("n", "p"), [(1, 0.3), (19, 0.5), (20, 0.5), (100, 0.93), (300, 0.7), (1e9, 9e-9), (1e15, 0.25)]
)
def test_binomial_numbers_have_their_distribution(n, p):
    torch.manual_seed(0)
    with portable():
        x = torch.binomial(*(torch.full((20_000,), value, dtype=torch.float64) for value in (n, p)))
    mean, deviation = n * p, math.sqrt(n * p * (1 - p))

    def cdf(k):
        if deviation > 1000:
            return mp.ncdf(k, mean, deviation)
        return sum(math.comb(int(n), j) * p**j * (1 - p) ** (n - j) for j in range(k + 1))

    assert distance(x, cdf, [math.floor(mean + z * deviation) for z in (-2, -1, 0, 1, 2)]) < 2


def test_a_binomial_number_that_is_certain_is_not_drawn():
    n, p = torch.tensor(
        [[5, 0], [5, 1], [5, 2], [0, 0.5], [-1, 0.5], [math.inf, 0.5], [5, math.nan], [math.nan, 0.5]]
    ).T
    with portable():
        assert str(torch.binomial(n, p).tolist()) == "[0.0, 5.0, 5.0, 0.0, 0.0, inf, nan, nan]"


@pytest.mark.parametrize("size", [0.01, 3, 10, 2000])
def test_gamma_and_poisson_numbers_have_their_distributions_in_float64(size):
    torch.manual_seed(0)
    sizes = torch.full((20_000,), size, dtype=torch.float64)
    with portable():
        gammas, counts = torch._standard_gamma(sizes), torch.poisson(sizes)
    places = [math.floor(max(size + z * math.sqrt(size), 0)) for z in (-2, -1, 0, 1, 2)]
    assert distance(torch.igamma(sizes, gammas), lambda u: u, [0.05, 0.3, 0.5, 0.7, 0.95]) < 2
    assert distance(counts, lambda k: torch.igammac(sizes[0] * 0 + k + 1, sizes[0]).item(), places) < 2
    assert (gammas.float() != gammas).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_the_ends_of_a_parameters_range_give_numbers(dtype, monkeypatch):
    limits, rounds = torch.finfo(dtype), itertools.count()
    monkeypatch.setattr(poisson, "has_open", lambda x: gamma.has_open(x) and next(rounds) < 100)
    rates = torch.tensor([limits.max, limits.max / 5], dtype=dtype)
    with portable():
        assert torch.poisson(rates).tolist() == rates.tolist()
        assert d.Dirichlet(rates.new_full((2,), limits.tiny * limits.eps)).sample().tolist() == [0.5, 0.5]
