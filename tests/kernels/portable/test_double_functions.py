import itertools
import math
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
import torch

from samebits.frameworks.torch.overrides.portable import core
from samebits.kernels.portable.evaluation import evaluate
from samebits.kernels.portable.formulas import DOUBLE_FORMULAS, FORMULAS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SIZES = [0, 5e-324, 1e-310, 2.3e-308, 1e-200, 0.1, 0.5, 1, 1.5, 2, 3, 709.7, 746, 2**52 + 1, 2**53, 1e200, 1.79e308]
SPECIAL = np.float64([sign * size for size in [*SIZES, math.inf, math.nan] for sign in (1.0, -1.0)])


def inverse_normal(p):
    return mp.findroot(lambda z: mp.log(mp.ncdf(z) / p), torch.special.ndtri(torch.tensor(np.float64(p))).item())


def log_normal(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


ALL, POSITIVE = (-1.79e308, 1.79e308), (0, 1.79e308)
# A bound in units in the last place, the exact function, the range to try, and the least size whose last place counts.
# docs/functions.md has the measured errors.
BOUNDS = {
    "exp": (1, mp.exp, (-750, 712)),
    "exp2": (1, lambda x: 2**x, (-1080, 1030)),
    "expm1": (2, mp.expm1, (-750, 712)),
    "log": (1.5, mp.log, POSITIVE),
    "log2": (1.5, lambda x: mp.log(x, 2), POSITIVE),
    "log10": (1.5, mp.log10, POSITIVE),
    "log1p": (2, mp.log1p, (-1, 1.79e308)),
    "sigmoid": (2.5, mp.sigmoid, (-750, 50)),
    "tanh": (3, mp.tanh, (-30, 30)),
    "sinh": (2.5, mp.sinh, (-712, 712)),
    "cosh": (1.5, mp.cosh, (-712, 712)),
    "asinh": (2, mp.asinh, ALL),
    "acosh": (2.5, mp.acosh, (1, 1.79e308)),
    "atanh": (2.5, mp.atanh, (-1, 1)),
    "sin": (1.6, mp.sin, ALL),
    "cos": (1.6, mp.cos, ALL),
    "tan": (3.5, mp.tan, ALL),
    "asin": (2, mp.asin, (-1, 1)),
    "acos": (1.5, mp.acos, (-1, 1)),
    "atan": (1.6, mp.atan, ALL),
    "erf": (2, mp.erf, (-7, 7)),
    "erfc": (4.5, mp.erfc, (-7, 28)),
    "erfcx": (4, lambda x: mp.erfc(x) * mp.exp(x * x), (-27, 1e9)),
    "erfinv": (3, mp.erfinv, (-1, 1)),
    "gelu": (5, lambda x: x * mp.ncdf(x), (-39, 39)),
    "log_ndtr": (5, log_normal, (-1e9, 39)),
    "ndtri": (4, inverse_normal, (0, 1)),
    "logit": (3.5, lambda x: mp.log(x / (1 - x)), (0, 1)),
    "sinc": (3, mp.sincpi, (-1e15, 1e15)),
    "lgamma": (4, mp.loggamma, POSITIVE),
    "digamma": (4, mp.digamma, POSITIVE),
    "trigamma": (4, lambda x: mp.psi(1, x), POSITIVE),
    "lgamma of negatives": (8, lambda x: mp.log(abs(mp.gamma(x))), (-6, 0), 2),
    "digamma of negatives": (8, mp.digamma, (-1e3, 0), 2),
    "trigamma of negatives": (8, lambda x: mp.psi(1, x), (-50, 0)),
    "i0": (5, lambda x: mp.besseli(0, x), (-715, 715)),
    "i1": (5, lambda x: mp.besseli(1, x), (-715, 715)),
    "i0e": (5, lambda x: mp.besseli(0, x) / mp.exp(abs(x)), (-1e9, 1e9)),
    "i1e": (5, lambda x: mp.besseli(1, x) / mp.exp(abs(x)), (-1e9, 1e9)),
    "modified_bessel_k0": (5, lambda x: mp.besselk(0, x), (0, 750)),
    "modified_bessel_k1": (5, lambda x: mp.besselk(1, x), (0, 750)),
    "scaled_modified_bessel_k0": (5, lambda x: mp.besselk(0, x) * mp.exp(x), (0, 1e9)),
    "scaled_modified_bessel_k1": (5, lambda x: mp.besselk(1, x) * mp.exp(x), (0, 1e9)),
    "bessel_j0": (4, mp.j0, (-1e15, 1e15), 0.5),
    "bessel_j1": (4, mp.j1, (-1e15, 1e15), 0.5),
    "bessel_y0": (4, lambda x: mp.bessely(0, x), (0, 1e15), 0.5),
    "bessel_y1": (4, lambda x: mp.bessely(1, x), (0, 1e15), 0.5),
    "airy_ai": (10, mp.airyai, (-6, 6), 0.5),
}
SLOW_IN_MPMATH = [name for name in BOUNDS if "bessel" in name or name in ("ndtri", "erfinv", "airy_ai")]


def native(name, *inputs):
    outs = [torch.empty(len(inputs[0]), dtype=torch.float64) for _ in DOUBLE_FORMULAS[name].outputs]
    core.map(name, outs if len(outs) > 1 else outs[0], *(torch.from_numpy(np.float64(x)) for x in inputs))
    return [out.numpy() for out in outs]


def sample(count, low=ALL[0], high=ALL[1], seed=0):
    """Doubles in a range: of every exponent, of the sizes at which functions bend, and next to the range's ends."""
    random = np.random.default_rng(seed)
    anywhere = random.integers(2**64, size=4 * count, dtype=np.uint64).view(np.float64)
    usual = random.normal(size=4 * count) * random.choice([0.5, 1, 3, 40], 4 * count)
    wide = np.exp2(random.uniform(-60, 60, 4 * count)) * random.choice([-1, 1], 4 * count)
    shares = np.exp2(-random.exponential(random.choice([1, 10], count)))
    by_ends = np.where(random.random(count) < 0.5, low, high) * (1 - shares)
    return np.concatenate([x[(x > low) & (x < high)][:count] for x in (anywhere, usual, wide, by_ends)])


def worst_error(name, exact, *inputs, least=0):
    worst = 0
    with mp.workprec(110):
        for found, *arguments in zip(*(x.tolist() for x in (*native(name, *inputs), *inputs)), strict=True):
            truth = exact(*map(mp.mpf, arguments))
            if found != float(truth):
                assert math.isfinite(found - float(truth)), arguments
                worst = max(worst, float(abs(found - truth) / math.ulp(max(abs(float(truth)), least))))
    return worst


def as_bytes(x):
    return np.where(np.isnan(x), np.nan, x).tobytes()


def pairs():
    special = np.float64(list(itertools.product(SPECIAL, SPECIAL))).T
    return [
        np.concatenate([special[i], np.random.default_rng(i).permutation(sample(600, seed=i))[:2000]]) for i in range(2)
    ]


def columns(name, count):
    random = np.random.default_rng(0)
    pool = np.concatenate([SPECIAL, sample(20), random.uniform(0, 1, 30), random.uniform(0, 20, 30)])
    return random.choice(pool, (DOUBLE_FORMULAS[name].inputs, count))


def test_the_instruction_sets_agree(instruction_sets):
    for name in DOUBLE_FORMULAS:
        inputs = columns(name, 301)
        assert len({as_bytes(np.array(native(name, *inputs))) for _ in instruction_sets()}) == 1, name


@pytest.mark.slow
@pytest.mark.parametrize("name", DOUBLE_FORMULAS)
def test_a_kernel_gives_the_bits_of_the_reference(name):
    inputs = columns(name, 201)
    assert as_bytes(np.array(native(name, *inputs))) == as_bytes(np.array(evaluate(name, *inputs, in_doubles=True)))


@pytest.mark.parametrize(
    ("names", "count"),
    [
        ([name for name in BOUNDS if name not in SLOW_IN_MPMATH], 12),
        *(pytest.param([name], 40 if name in SLOW_IN_MPMATH else 1000, marks=pytest.mark.slow) for name in BOUNDS),
    ],
)
def test_a_sample_is_within_the_bound(names, count):
    for name in names:
        bound, exact, ends, *least = BOUNDS[name]
        worst = worst_error(name.split()[0], exact, sample(count, *ends), least=sum(least))
        print(f"{name}: {worst:.2f} ULP")
        assert worst <= bound, name


def test_every_formula_with_a_float32_form_computes_the_same_function():
    random = np.random.default_rng(0)
    # Draws depend on the type, and a rounding magnifies errors.
    for name in (name for name in FORMULAS if not name.startswith("draw_") and "round" not in name):
        inputs = np.float32(random.uniform(0.1, 0.9, (FORMULAS[name].inputs, 20)))
        np.testing.assert_allclose(native(name, *inputs), evaluate(name, *inputs), 1e-3, 1e-5, err_msg=name)


def test_zeros_infinities_and_nan_give_exact_results():
    x = np.float64([0, -0.0, math.inf, -math.inf, math.nan])
    for name in BOUNDS.keys() & FORMULAS.keys():
        assert as_bytes(np.float32(*native(name, x))) == as_bytes(*evaluate(name, x)), name


def test_angles_next_to_quarter_turns_keep_their_digits():
    with mp.workprec(110):
        turns = [float(k * mp.pi / 2) for k in (1, 2, 3, 29, 204551, 2**35 + 1, 65398140378926, 2**52 + 3)]
    # The last is the double that is nearest to a multiple of pi / 2.
    x = np.float64([*turns, 6381956970095103 * 2.0**797])
    assert max(worst_error(name, getattr(mp, name), x) for name in ("sin", "cos", "tan")) <= 2


def test_functions_of_two_arguments_are_within_their_bounds():
    random, x = np.random.default_rng(0), sample(60, *POSITIVE)
    assert worst_error("pow", mp.power, x, random.uniform(-750, 712, len(x)) / np.log(x)) <= 0.9
    assert worst_error("hypot", mp.hypot, x, x * random.random(len(x))) <= 1
    assert worst_error("atan2", mp.atan2, *random.normal(size=(2, 200))) <= 2


@pytest.mark.parametrize(("name", "theirs"), [("pow", np.power), ("atan2", np.arctan2), ("hypot", np.hypot)])
def test_special_cases_are_those_of_c(name, theirs):
    a, b = pairs()
    (found,), expected = native(name, a, b), theirs(a, b)
    np.testing.assert_allclose(found, expected, 1e-15, 5e-324)
    assert (np.signbit(found) == np.signbit(expected))[expected == expected].all()


@pytest.mark.parametrize("name", ["fmod", "floor_divide"])
def test_divisions_agree_with_numpy(name):
    a, b = pairs()
    assert as_bytes(*native(name, a, b)) == as_bytes(getattr(np, name)(a, b))


def test_powers_of_two_and_ten_are_exact():
    exponents = np.arange(-1074, 1024)
    powers = np.ldexp(1.0, exponents)
    assert as_bytes(*native("exp2", exponents)) == as_bytes(powers)
    assert as_bytes(*native("pow", np.full(len(powers), 2), exponents)) == as_bytes(powers)
    assert native("log2", powers)[0].tolist() == exponents.tolist()
    assert native("log10", [float(10**k) for k in range(23)])[0].tolist() == list(range(23))


def test_a_power_that_is_a_double_is_exact():
    cases = [(Fraction(x, 4), n) for x in range(-200, 200) if x for n in range(-6, 34)]
    cases = [(x, n) for x, n in cases if float(x**n) == x**n]
    assert native("pow", *np.float64(cases).T)[0].tolist() == [x**n for x, n in cases]
    roots = np.float64(np.random.default_rng(0).integers(1, 2**17, 1000))
    assert as_bytes(*native("pow", roots * roots, np.full(1000, 1.5))) == as_bytes(roots * roots * roots)


def test_ldexp_rounds_once():
    x = np.concatenate([SPECIAL, sample(2000)])
    exponents = np.random.default_rng(0).integers(-2200, 2200, len(x))
    assert as_bytes(*native("ldexp", x, exponents)) == as_bytes(np.ldexp(x, exponents))
