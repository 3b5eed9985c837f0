import itertools
import math

import mpmath as mp
import pytest
import torch
from portable_calls import Inputs, bytes_of, check_calls, check_errors, portable
from torch import special

import samebits

OF_ANY = "i0 i0e i1 i1e erfcx log_ndtr modified_bessel_i0 modified_bessel_i1 spherical_bessel_j0"
OF_POSITIVES = "modified_bessel_k0 modified_bessel_k1 scaled_modified_bessel_k0 scaled_modified_bessel_k1"
# PyTorch's own have fewer digits than float64 holds.
ROUGH = "bessel_j0 bessel_j1 bessel_y0 bessel_y1 airy_ai"
POLYNOMIALS = [name for name in dir(special) if "_polynomial_" in name]
EDGES = [-2.5, -1, 0, 1e-300, 0.5, 1, 2, 40, 1e300, math.inf, math.nan]


def doubles(*values):
    return torch.tensor(values, dtype=torch.float64)


def cases(seed, dtype):
    inputs = Inputs(seed)
    x, p = inputs.normal(3, inputs.size()), inputs.fractions(3, 5)
    for name in OF_ANY.split():
        yield name, getattr(special, name), [x if "_bessel" not in name else x.detach()]
    for name in f"{OF_POSITIVES} {ROUGH * (dtype is not torch.float64)}".split():
        yield name, getattr(special, name), [p.detach() * 9]
    for name in POLYNOMIALS:
        yield name, getattr(special, name), [p.detach() * 2 - 0.5, inputs.integers(-1, 7, 5)]
    yield "of a number", lambda x: special.legendre_polynomial_p(x, 3.5) + special.zeta(3, x), [p.detach()]
    yield "ndtri", special.ndtri, [p]
    yield "zeta", lambda s, q: special.zeta(s + 1, q * 5), [inputs.fractions(5).detach(), p]
    yield "polygamma", lambda x: x.polygamma(2) + (x * 9 - 5).polygamma_(3), [p]
    yield "mvlgamma", lambda x: (x + 1).mvlgamma(3), [p.detach()]
    yield "igamma", lambda a, x: ((a * 6).igamma(x * 6), (a * 6).igammac(x * 6)), [inputs.fractions(5).detach(), p]


@pytest.mark.parametrize(
    "dtype", [torch.float32, *(pytest.param(x, marks=pytest.mark.slow) for x in (torch.float64, torch.bfloat16))]
)
def test_the_special_functions_agree_with_pytorch(dtype):
    check_calls(cases(0, dtype), dtype)


@pytest.mark.parametrize("function", [torch.igamma, torch.igammac, special.zeta])
def test_the_edges_of_a_domain_are_pytorchs(function):
    a, b = doubles(*itertools.product(EDGES, EDGES)).T
    expected = function(a, b)
    with portable():
        found = function(a, b)
    # PyTorch's series gives NaN or stops early where zeta has a limit, and it overlooks some NaNs.
    is_plain = (a == a) & (b == b) & ((function is not special.zeta) | ((a < 1e300) & (b < 1e300)))
    torch.testing.assert_close(found[is_plain], expected[is_plain], rtol=1e-8, atol=1e-290, equal_nan=True)


def relative_error(found, exact):
    return max(abs(x / y - 1) for x, y in zip(found.tolist(), exact, strict=True))


def test_the_incomplete_gammas_keep_their_digits_in_both_tails():
    points = [(1e-9, 0.3), (0.01, 1.6), (1, 1.49), (2.5, 1.5), (3, 60), (30, 2), (50, 51), (2e3, 2.2e3), (2e3, 1.9e3)]
    with portable():
        lower, upper = (function(*doubles(*points).T) for function in (torch.igamma, torch.igammac))
        middle = torch.igamma(*doubles((1e20, 1e20 + 2**34), (1e300, 1e300)).T)
    with mp.workdps(30):
        assert relative_error(lower, [mp.gammainc(a, 0, x, regularized=True) for a, x in points]) < 1e-13
        assert relative_error(upper, [mp.gammainc(a, x, regularized=True) for a, x in points]) < 1e-13
    assert relative_error(middle, [mp.ncdf(2**34 / 1e10), 0.5]) < 1e-9


def test_zeta_keeps_its_digits():
    points = [(1.001, 0.5), (2, 1e-9), (2, 1e200), (3, -7.25), (4, -0.5), (20, 10), (50, 30), (100, 1000)]
    with portable():
        found = special.zeta(*doubles(*points).T)
    with mp.workdps(350):
        assert relative_error(found, [mp.zeta(s, q) for s, q in points]) < 1e-15


def slope_of(function, at):
    return (function(at * (1 + mp.mpf(1e-12))) - function(at * (1 - mp.mpf(1e-12)))) / (2 * at * mp.mpf(1e-12))


def gamma_gradient(a, x):
    return slope_of(lambda a: mp.gammainc(a, x, regularized=True), a) * mp.gamma(a) * x ** (1 - a) * mp.exp(x)


def dirichlet_gradient(x, a, total):
    b = total - a
    return (
        -slope_of(lambda a: mp.betainc(a, b, 0, x, regularized=True), a) * mp.beta(a, b) * x ** (1 - a) / (1 - x) ** b
    )


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 1e-6), (torch.float64, 1e-11)])
def test_a_samples_gradient_holds_its_distribution_function_still(dtype, bound):
    gammas = [(1e-3, 1e-30), (0.1, 1.4), (0.1, 9), (2.5, 1.8), (8, 8), (900, 850)]
    betas = [(1e-20, 0.05, 3), (0.1, 2, 9), (0.5, 0.25, 0.5), (0.3, 3, 50), (0.7, 200, 300), (0.999, 4, 4.125)]
    for ours, exact, points in (
        (torch._standard_gamma_grad, gamma_gradient, gammas),
        (torch._dirichlet_grad, dirichlet_gradient, betas),
    ):
        points = torch.tensor(points, dtype=dtype)
        with portable():
            found = ours(*points.T)
        with mp.workdps(40):
            assert relative_error(found, [exact(*map(mp.mpf, point)) for point in points.tolist()]) < bound


def test_an_element_does_not_depend_on_the_others():
    with portable():
        for function in (torch.igamma, special.zeta, special.laguerre_polynomial_l):
            a, b = doubles(3, 2, 2.5, 900, math.nan), doubles(0.5, -2.5, 7, 800, 1)
            assert bytes_of(function(a, b)) == bytes_of(torch.stack(list(map(function, a, b))))


def test_forms_and_types_are_pytorchs():
    x, n = torch.tensor([0.5, 2.0]), torch.tensor([2, 3])
    calls = [
        lambda: x.clone().igamma_(x),
        lambda: torch.igammac(x, x.double(), out=torch.empty(0, dtype=torch.float64)),
        lambda: special.zeta(n, n),
        lambda: special.hermite_polynomial_h(0.5, n),
        lambda: n.polygamma(2),
        lambda: n.mvlgamma(2),
        lambda: (x + 1).mvlgamma_(2),
        lambda: n.i0(),
        lambda: x[:0].igamma(x[:0]) + x[:0].polygamma(2) + special.legendre_polynomial_p(x[:0], 2),
        lambda: torch.kaiser_window(0),
        lambda: torch.kaiser_window(1),
        lambda: torch.kaiser_window(9, False),
        lambda: torch.kaiser_window(9, True, 3.5, dtype=torch.float64),
        lambda: torch.signal.windows.kaiser(8),
    ]
    with portable():
        found = [call() for call in calls]
    torch.testing.assert_close(found, [call() for call in calls])


def test_invalid_calls_get_pytorchs_errors():
    x, n = torch.ones(3), torch.ones(3, dtype=torch.int64)
    check_errors(
        [
            lambda: x.igamma(torch.ones(2)),
            lambda: n.igamma(n),
            lambda: x[:1].clone().igamma_(x),
            lambda: x.mvlgamma(0),
            lambda: n.clone().mvlgamma_(1),
            lambda: torch.kaiser_window(-1),
            lambda: torch.kaiser_window(3, dtype=torch.int32),
            lambda: torch.binomial(x, x.double()),
            lambda: torch.binomial(n, x),
            lambda: torch.binomial(x, torch.ones(2)),
            lambda: torch.poisson(-x),
        ]
    )


@pytest.mark.parametrize("degree", [10**6, 2**50, 2.0**50, torch.full((2,), 2.0**50)], ids=str)
def test_a_polynomial_of_a_vast_degree_is_refused(degree):
    x = torch.full((2,), 0.3)
    for name, options in itertools.product(POLYNOMIALS, [{}, {"out": torch.empty(2)}]):
        with portable(), pytest.raises(samebits.NondeterministicError, match=name):
            getattr(special, name)(x, degree, **options)
