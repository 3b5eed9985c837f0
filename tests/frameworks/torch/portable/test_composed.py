"""The rarer ops, which are composed from the primitives in Python."""

import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from portable_calls import Inputs, bytes_of, check_calls, check_errors, portable, sweep


def _renormed_rows(table, indices):
    table = table.clone()
    return F.embedding(indices, table, max_norm=1.5), table


def _bag(indices, table, offsets, weights=None, **options):
    return F.embedding_bag(indices, table, offsets, per_sample_weights=weights, **options)


def _solve(flags, a, b):
    options = dict(zip(("upper", "left", "unitriangular"), flags, strict=True))
    return torch.linalg.solve_triangular(a / 16 + 2 * torch.eye(len(a)), b, **options)


def cases(seed):
    new = Inputs(seed)
    n, c, axis, p = new.size(), new.size() + 1, new.choice(0, 1, -1), new.choice(0.0, 0.5, 1.0, 3.0, math.inf)
    x, y, near_one = new.normal(n, c), new.normal(5, c), new.fractions(n, c) + 0.5
    indices = new.integers(0, n, 12)
    offsets = torch.cat([torch.tensor([0]), new.integers(0, 13, 4).sort().values, torch.tensor([12])])
    options = {"padding_idx": new.choice(None, 0), "include_last_offset": new.choice(False, True)}
    distances = partial(torch.cdist, compute_mode="donot_use_mm_for_euclid_dist")
    calls = {
        "prod": (torch.prod, near_one[:3, :9]),
        "prod along": (lambda x: x.prod(axis, keepdim=bool(seed % 2)), near_one),
        "prod of nothing": (lambda x: x[:0].prod(0), x),
        "cumprod": (lambda x: x.cumprod(axis), near_one),
        "logcumsumexp": (lambda x: x.logcumsumexp(axis), x),
        "histc": (lambda x: x.histc(8, -4, 4), x.detach()),
        "renorm": (lambda x: x.renorm(2 + seed % 2, axis, 3), x.detach()),
        "max_norm": (_renormed_rows, x.detach(), indices),
        "weight_norm": (torch._weight_norm, x, new.normal(n, 1)),
        "weight_norm of columns": (lambda v, g: torch._weight_norm(v, g, 1), new.normal(n + 1, c), new.normal(1, c)),
        "weight_norm of a vector": (torch._weight_norm, x[0].detach(), new.normal(c).detach()),
        **{f"{m} bag": (partial(_bag, mode=m, **options), indices, x, offsets) for m in ("sum", "mean", "max")},
        "weighted bag": (partial(_bag, mode="sum", **options), indices, x, offsets, new.normal(12)),
        "frozen bag": (F.embedding_bag, indices.view(3, 4).int(), x.detach()),
        "cdist": (distances, new.normal(2, n, c), y),
        "cdist by products": (torch.cdist, new.normal(30, 9), new.normal(4, 9)),
        f"cdist {p}": (partial(distances, p=p), x, y),
        "pdist": (F.pdist, x),
        f"pdist {p}": (partial(F.pdist, p=p), y),
        "cross": (torch.linalg.cross, new.normal(n, 3), new.normal(1, 3)),
        "add_relu": (partial(torch._add_relu, alpha=2), x.detach(), y[0].detach()),
        "addmm_activation": (
            partial(torch._addmm_activation, use_gelu=bool(seed % 2)),
            *(each.detach() for each in (y[:, 0], x, y.T)),
        ),
        "rrelu": (F.rrelu, x),
        **{
            f"solve_triangular {flags}": (partial(_solve, flags), new.normal(c, c), new.normal(2, c, c))
            for flags in [tuple(new.choice(False, True) for _ in range(3)) for _ in range(3)]
        },
        "cholesky": (lambda x: torch.linalg.cholesky(x @ x.mT + 9 * torch.eye(n), upper=seed % 2 == 1), x[None] / 2),
        "qr": (torch.linalg.qr, new.normal(2, n + c + 8, c)),
        "qr, wide": (torch.linalg.qr, (new.normal(n, n + c) + 30 * torch.eye(n, n + c)).detach()),
        "qr, complete": (partial(torch.linalg.qr, mode="complete"), new.normal(n + c + 30, c).detach()),
        "qr, R alone": (partial(torch.linalg.qr, mode="r"), new.normal(n + c + 8, c).detach()),
        "qr of nothing": (partial(torch.linalg.qr, mode="complete"), torch.ones(3, 0)),
    }
    return [(name, call, inputs) for name, (call, *inputs) in calls.items()]


@sweep
def test_results_and_gradients(seeds, dtype):
    check_calls([case for seed in seeds for case in cases(seed)], dtype)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_qr_of_singular_matrices_at_any_scale(scale):
    a = torch.stack([torch.ones(70, 40), torch.zeros(70, 40), torch.eye(70, 40), Inputs(0).normal(70, 40).detach()])
    with portable():
        q, r = (x.double() for x in torch.linalg.qr(a * scale))
    assert (q.mT @ q - torch.eye(40)).abs().max() < 1e-5
    assert (q @ r / scale - a).abs().max() < 5e-5


def test_evenly_spaced_numbers():
    def results():
        for dtype in (torch.float32, torch.bfloat16, torch.float64, torch.int64):
            yield torch.arange(-3.5, 40.2, 1.25, dtype=dtype)
            yield torch.arange(9, -9, -2, dtype=dtype)
            yield from (torch.linspace(-2.5, 61.5, count, dtype=dtype) for count in (0, 1, 2, 33))
            yield torch.logspace(0, 6, 7, base=2, dtype=dtype)
        yield from (torch.arange(0.0), torch.arange(5.0), torch.arange(5, out=torch.empty(10)[::2]))
        yield torch.ops.aten.range.step(1, 4, 0.5)

    with portable():
        found = list(map(bytes_of, results()))
        assert torch.arange(0.3, 9, 0.1, dtype=torch.float64).tolist() == [i * 0.1 + 0.3 for i in range(87)]
        assert torch.linspace(0.1, 0.7, 50, dtype=torch.float64)[[0, -1]].tolist() == [0.1, 0.7]
        assert torch.logspace(-0.5, 0.5, 3, base=2, dtype=torch.float64)[2].item() == math.sqrt(2)
    assert found == list(map(bytes_of, results()))


@pytest.mark.parametrize("rate", [0.3, 9.5, 10, 47.3, 1e6])
def test_poisson_has_its_distribution(rate):
    with portable():
        draws = torch.poisson(torch.full((20_000,), float(rate)), torch.Generator().manual_seed(0))
    values, counts = draws.double().unique(return_counts=True)
    expected = torch.special.gammaincc(values + 1, torch.tensor(rate, dtype=torch.float64))
    # Kolmogorov's bound, at the level of 0.001.
    assert (counts.cumsum(0) / len(draws) - expected).abs().max() < 1.95 / math.sqrt(len(draws))


@pytest.mark.parametrize("shape", [0.2, 1.0, 7.5, 1e6])
def test_gamma_and_beta_have_their_distributions(shape):
    shapes = torch.full((20_000,), shape)
    with portable():
        torch.manual_seed(0)
        gammas = torch.distributions.Gamma(shapes, 1).sample()
        betas = torch.distributions.Beta(1.0, shapes.clamp(1, 100)).sample()
    by_beta = 1 - (1 - betas.double()) ** min(max(shape, 1), 100)
    for quantiles in (torch.special.gammainc(shapes.double(), gammas.double()), by_beta):
        assert (quantiles.sort().values - torch.linspace(0, 1, len(shapes))).abs().max() < 1.95 / math.sqrt(len(shapes))


def test_rrelu_draws_a_slope_for_each_negative_element():
    x = torch.tensor([-1.0, 1.0]).repeat(2000).requires_grad_()
    with portable():
        y = F.rrelu(x, 0.25, 0.75, training=True)
        y.sum().backward()
    slopes = x.grad[::2]
    assert torch.equal(y, x * x.grad) and x.grad[1::2].eq(1).all()
    assert 0.25 <= slopes.min() < 0.26 and 0.74 < slopes.max() <= 0.75 and abs(slopes.mean() - 0.5) < 0.02


def test_a_grad_scaler_grows_and_backs_off_as_pytorchs_does():
    def history():
        scale, streak = torch.tensor(2.0**126), torch.tensor(0, dtype=torch.int32)
        for value in (1, 1, 1, 1, math.inf, 1, math.nan, 1, 1):
            grads, found = [torch.ones(3).half(), torch.tensor([3.0, value])], torch.tensor(0.0)
            torch._amp_foreach_non_finite_check_and_unscale_(grads, found, torch.tensor(0.25))
            torch._amp_update_scale_(scale, streak, found, 2.0, 0.5, 2)
            yield [bytes_of(x) for x in (*grads, found, scale, streak)]

    with portable():
        found = list(history())
    assert found == list(history())


@pytest.mark.parametrize("reduce", [torch.sum, torch.prod, torch.cumsum, torch.cumprod])
def test_floats_that_are_reduced_as_integers_are_cast_first(reduce):
    x = torch.tensor([1.5, 2.75, 2.0**24, -3.5, 1.0])
    expected = reduce(x.long(), 0)
    with portable():
        assert bytes_of(reduce(x, 0, dtype=torch.int64)) == bytes_of(expected)


def test_bad_arguments_get_pytorchs_errors():
    x, indices = torch.ones(2, 3), torch.tensor([0, 1])
    check_errors(
        [
            lambda: torch.linalg.qr(x[0]),
            lambda: torch.linalg.qr(x, "other"),
            lambda: torch.linalg.qr(x.bfloat16()),
            lambda: torch.linalg.cholesky(x.T @ x - torch.eye(3)),
            lambda: x.prod(2),
            lambda: x.cumprod(2),
            lambda: x.logcumsumexp(2),
            lambda: x.renorm(2, 0, -1),
            lambda: torch.arange(0.0, 1, 0),
            lambda: torch.arange(0.0, 1, -1),
            lambda: torch.arange(0, math.inf),
            lambda: torch.linspace(0, 1, -1),
            lambda: torch.poisson(-x),
            lambda: torch.linalg.cross(x.T, x.T),
            lambda: F.embedding(indices + 1, x, max_norm=1),
            lambda: [F.embedding_bag(each, x, indices) for each in (indices, indices + 1)],
            lambda: [F.embedding_bag(indices, x, each) for each in (indices, indices + 1)],
        ]
    )
