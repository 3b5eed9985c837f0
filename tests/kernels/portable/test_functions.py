import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
import torch

from samebits.frameworks.torch.overrides.portable import core
from samebits.kernels.portable.evaluation import evaluate
from samebits.kernels.portable.formulas import FORMULAS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# In units in the last place. docs/functions.md has the measured errors.
BOUNDS = {
    "exp": 0.9,
    "log": 0.94,
    "tanh": 1.46,
    "sigmoid": 2.41,
    "sin": 1.56,
    "cos": 1.55,
    "erf": 1.9,
    "gelu": 5.39,
    "exp2": 0.88,
    "expm1": 1.57,
    "log2": 1.05,
    "log10": 0.99,
    "log1p": 1.45,
    "tan": 3.01,
    "asin": 1.91,
    "acos": 1.14,
    "atan": 1.41,
    "sinh": 2.29,
    "cosh": 1.35,
    "asinh": 1.87,
    "acosh": 2.03,
    "atanh": 1.81,
    "erfc": 4.7,
    "erfinv": 2.83,
    "logit": 3.28,
    "sinc": 0.5,
    "lgamma": 1.07,
    "digamma": 4,
}
SIZES = [0, 1e-45, 1e-39, 1.1754944e-38, 1e-20, 0.1, 0.5, 1, 1.5, 2, 3, 88.7, 104, 2**23 + 1, 2**24, 1e30, 3.4028235e38]
SPECIAL = np.float32([sign * size for size in [*SIZES, math.inf, math.nan] for sign in (1.0, -1.0)])


def native(name, *inputs):
    outs = [torch.empty(len(inputs[0])) for _ in FORMULAS[name].outputs]
    core.map(name, outs if len(outs) > 1 else outs[0], *map(torch.from_numpy, inputs))
    return [out.numpy() for out in outs]


def true_gelu(x):
    return x.clamp(min=-100) * torch.erfc(x * -math.sqrt(0.5)) / 2


def true_sinc(x):
    """Stock's loses the digits of pi * x."""
    offset = torch.where(x.round() % 2 == 0, x - x.round(), x.round() - x)
    return torch.where(x == 0, 1, torch.sin(math.pi * offset) / (math.pi * x))


def truth(name, *inputs):
    function = {"gelu": true_gelu, "sinc": true_sinc}.get(name) or getattr(torch, name)
    return function(*(torch.from_numpy(x).double() for x in inputs)).numpy()


def worst_error(found, exact):
    """In units in the last place, of the results that are not correctly rounded. A wrong special value is far off."""
    rounded = exact.astype(np.float32)
    off = np.flatnonzero((found.view(np.int32) != rounded.view(np.int32)) & ((found == found) | (rounded == rounded)))
    found, exact = found[off], exact[off]
    power_of_two = (exact.view(np.int64) & 0x7FF << 52).view(np.float64)
    worst = (abs(found - exact) / np.maximum(power_of_two, 2.0**-126)).max(initial=0) * 2**23
    return math.inf if math.isnan(worst) or (np.signbit(found) != np.signbit(exact)).any() else worst


def sample(count, seed=0):
    """Floats of every exponent, and as many of the sizes at which functions bend."""
    random = np.random.default_rng(seed)
    anywhere = random.integers(2**32, size=count, dtype=np.uint32).view(np.float32)
    return np.concatenate([anywhere, np.float32(random.normal(size=count) * random.choice([0.5, 3, 40], count))])


def pairs():
    special = np.float32(list(itertools.product(SPECIAL, SPECIAL))).T
    return [np.concatenate([special[i], sample(20_000, seed=i)]) for i in range(2)]


def as_bytes(x):
    return np.where(np.isnan(x), np.float32("nan"), x).tobytes()


@pytest.mark.parametrize("name", FORMULAS)
def test_each_instruction_set_gives_the_bits_of_the_reference(name, instruction_sets):
    random = np.random.default_rng(0)
    inputs = [
        np.concatenate([sample(500, seed), random.choice(SPECIAL, 1501)]) for seed in range(FORMULAS[name].inputs)
    ]
    expected = [as_bytes(result) for result in evaluate(name, *inputs)]
    for instruction_set in instruction_sets():
        assert [as_bytes(result) for result in native(name, *inputs)] == expected, instruction_set


@pytest.mark.parametrize("name", BOUNDS)
def test_a_sample_is_within_the_bound(name):
    x = np.concatenate([SPECIAL, sample(50_000)])
    assert worst_error(*native(name, x), truth(name, x)) <= BOUNDS[name]


@pytest.mark.parametrize("name", BOUNDS)
def test_zeros_infinities_and_nan_give_exact_results(name):
    x = np.float32([0, -0.0, math.inf, -math.inf, math.nan])
    assert as_bytes(*native(name, x)) == as_bytes(np.float32(truth(name, x)))


@pytest.mark.slow
@pytest.mark.parametrize("name", BOUNDS)
def test_every_float_is_within_the_bound(name):
    torch.set_num_threads(1)
    worst, block = 0, np.arange(2**16, dtype=np.uint32)
    for start in range(0, 2**32, len(block)):
        x = (block + np.uint32(start)).view(np.float32)
        (found,) = native(name, x)
        # Most blocks lie where a function is flat, undefined or the identity. There the two ends speak for the rest.
        codes = found.view(np.uint32)
        if (codes == codes[0]).all() or (found == x).all() or np.isnan(found).all():
            ends = [0, -1]
            if not worst_error(found[ends], truth(name, x[ends])):
                continue
        worst = max(worst, worst_error(found, truth(name, x)))
    print(f"{name}: {worst:.3f} ULP")
    assert worst <= BOUNDS[name]


@pytest.mark.parametrize(("name", "bound"), [("pow", 0.501), ("atan2", 2), ("hypot", 1.5), ("xlogy", 2.5)])
def test_a_function_of_two_arguments_is_within_its_bound(name, bound):
    a, b = pairs()
    assert worst_error(*native(name, a, b), truth(name, a, b)) <= bound


@pytest.mark.parametrize("name", ["fmod", "remainder", "floor_divide"])
def test_divisions_agree_with_numpy(name):
    a, b = pairs()
    (found,), expected = native(name, a, b), getattr(np, name)(a, b)
    # PyTorch gives a remainder of zero the sign of the dividend, and NumPy that of the divisor.
    if name == "remainder":
        expected = np.where(expected == 0, np.copysign(expected, a), expected)
    assert as_bytes(found) == as_bytes(expected)


def test_powers_of_two_and_ten_are_exact():
    exponents = np.arange(-149, 128)
    powers = np.ldexp(np.float32(1), exponents)
    assert as_bytes(*native("exp2", np.float32(exponents))) == as_bytes(powers)
    assert as_bytes(*native("log2", powers)) == as_bytes(np.float32(exponents))
    assert native("log10", np.float32([10**k for k in range(11)]))[0].tolist() == list(range(11))


def test_a_power_that_is_a_float_is_exact():
    cases = [(Fraction(x, 4), n) for x in range(-200, 200) if x for n in range(-12, 25)]
    cases = [(x, n) for x, n in cases if float(np.float32(x**n)) == x**n]
    bases, exponents = np.float32(cases).T.copy()
    assert native("pow", bases, exponents)[0].tolist() == [x**n for x, n in cases]


def test_ldexp_rounds_once():
    x = np.concatenate([SPECIAL, sample(5000)])
    exponents = np.random.default_rng(0).integers(-320, 320, len(x))
    assert as_bytes(*native("ldexp", x, np.float32(exponents))) == as_bytes(np.ldexp(x, exponents))
