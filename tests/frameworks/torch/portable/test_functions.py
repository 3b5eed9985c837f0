import math
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import samebits

UNARY = "exp exp2 expm1 sin cos tan atan sinh cosh tanh asinh erf erfc sigmoid sign sgn nan_to_num"
OF_POSITIVES = "log log2 log10 log1p lgamma digamma sinc"
OF_FRACTIONS = "asin acos atanh erfinv logit"
BINARY = "atan2 hypot logaddexp logaddexp2 fmax fmin fmod remainder"
ACTIVATIONS = """
    relu relu6 hardtanh leaky_relu elu selu celu gelu silu mish softplus logsigmoid hardsigmoid hardswish hardshrink
    softshrink glu
"""
# Each takes two tensors of either sign.
CALLS = {
    **{name: lambda x, y, name=name: getattr(torch, name)(x) for name in UNARY.split()},
    **{name: lambda x, y, name=name: getattr(torch, name)(x.abs() + 0.25) for name in OF_POSITIVES.split()},
    **{name: lambda x, y, name=name: getattr(torch, name)(x / 32 + 0.5) for name in OF_FRACTIONS.split()},
    **{name: getattr(torch, name) for name in BINARY.split()},
    **{name: lambda x, y, name=name: getattr(F, name)(x) for name in ACTIVATIONS.split()},
    **{f"power {n}": lambda x, y, n=n: x**n for n in (0, 1, 2, 3, 4, 5, -1, -2)},
    **{f"power {n}": lambda x, y, n=n: x.abs() ** n for n in (0.5, -0.5, 1.7)},
    **{f"div {mode}": lambda x, y, mode=mode: torch.div(x, y, rounding_mode=mode) for mode in (None, "floor", "trunc")},
    "acosh": lambda x, y: torch.acosh(x.abs() + 1.5),
    "power of tensors": lambda x, y: x.abs() ** y,
    "power of a number": lambda x, y: 2.5**x,
    "ldexp": torch.ldexp,
    "ldexp of integers": lambda x, y: torch.ldexp(x, y.detach().abs().int()),
    "xlogy": lambda x, y: torch.xlogy(x, y.abs()) + torch.xlogy(2, y.abs()) + torch.xlogy(x, 3),
    "xlog1py": lambda x, y: torch.special.xlog1py(x, y.abs()) + torch.special.xlog1py(2, y.abs()),
    "entr": lambda x, y: torch.special.entr(x.abs()),
    "logit with eps": lambda x, y: torch.logit(x / 4, eps=0.125),
    "trigamma": lambda x, y: torch.polygamma(1, x.detach() + 1 / 64),
    "heaviside": lambda x, y: torch.heaviside(x.detach(), y.detach()),
    "floor_divide": lambda x, y: x.detach() // y.detach() + x.detach() // 0.75,
    "remainder of numbers": lambda x, y: x % 0.75 + torch.remainder(5, y.detach()) + torch.fmod(x, -1.5),
    "round": lambda x, y: x.round(decimals=1) + (x * 32).round(decimals=-1),
    "threshold": lambda x, y: F.threshold(x, 0.5, -2),
    "hardtanh with bounds": lambda x, y: F.hardtanh(x, -0.5, 2),
    "prelu": lambda x, y: F.prelu(x, y[0]),
    "elu in place": lambda x, y: F.elu(x * 1, 0.7, inplace=True),
    "celu with alpha": lambda x, y: F.celu(x, 2.0) + F.celu(x, -3.0),
    "leaky_relu in place": lambda x, y: F.leaky_relu(x * 1, 0.2, inplace=True),
    "gelu tanh": lambda x, y: F.gelu(x, approximate="tanh"),
    "softplus with beta": lambda x, y: F.softplus(x, beta=2, threshold=3),
    "shrinks with widths": lambda x, y: F.softshrink(x, 1.5) + F.hardshrink(x, 2),
    "glu of rows": lambda x, y: F.glu(x, 0),
}
SPECIAL = torch.tensor([0, -0.0, math.inf, -math.inf, math.nan, 1e30, -1e30, 200, -200, 1, -1, 2, -3])


def assert_near(found, expected, name, tolerance=3e-6):
    """`torch.testing.assert_close` takes seconds to import what it needs."""
    assert found.shape == expected.shape, name
    found, expected = (x.double().numpy(force=True) for x in (found, expected))
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=name)


def result_and_gradients(call, x, y, weights):
    inputs = x.clone().requires_grad_(), y.where(y != 0, 1).requires_grad_()
    result = call(*inputs)
    if not result.requires_grad:
        return [result]
    loss = (result * weights[: result.shape[0], : result.shape[1]]).sum() / 4
    return [result.detach(), *torch.autograd.grad(loss, inputs, materialize_grads=True)]


def test_results_and_gradients_are_near_those_in_float64():
    # The grid has the kinks of the activations.
    grid = torch.randint(-96, 97, (3, 20, 34), generator=torch.Generator().manual_seed(0)) / 16
    expected = {name: result_and_gradients(call, *grid.double()) for name, call in CALLS.items()}
    with samebits.deterministic(portable=True):
        found = {name: result_and_gradients(call, *grid) for name, call in CALLS.items()}
    for name in CALLS:
        for pair in zip(found[name], expected[name], strict=True):
            assert_near(*pair, name)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_16_bit_type_is_rounded_once(dtype):
    x = torch.linspace(-5, 5, 100).to(dtype)
    with samebits.deterministic(portable=True):
        for function in (torch.exp, F.gelu, F.logsigmoid, F.glu, F.softplus, lambda x: x**3):
            assert function(x).dtype == dtype
            assert torch.equal(function(x), function(x.float()).to(dtype))


def test_special_values_give_what_pytorch_gives():
    x, y = torch.cartesian_prod(SPECIAL, SPECIAL).T
    names = f"{UNARY} {BINARY} {ACTIVATIONS} heaviside xlogy entr floor_divide threshold".split()
    # At an infinity PyTorch's own GELU depends on the machine.
    calls = {name: CALLS[name] for name in names if name not in ("gelu", "glu")}
    expected = {name: call(x, y) for name, call in calls.items()}
    with samebits.deterministic(portable=True):
        found = {name: call(x, y) for name, call in calls.items()}
    for name in calls:
        assert_near(found[name], expected[name], name)


def test_in_place_and_out_forms_agree_with_the_plain_one():
    x = torch.linspace(0.1, 0.9, 50)
    with samebits.deterministic(portable=True):
        for name, arguments in {"exp": (), "pow": (1.7,), "logit": (0.2,), "nan_to_num": (), "fmod": (0.3,)}.items():
            plain = getattr(torch, name)(x, *arguments)
            assert torch.equal(getattr(x.clone(), f"{name}_")(*arguments), plain), name
            assert torch.equal(getattr(torch, name)(x, *arguments, out=torch.empty(0)), plain), name
        assert torch.equal(x.clone().polygamma_(1), x.polygamma(1))


def test_integers_become_floats_where_pytorch_makes_them_so():
    def results(n):
        return [n.exp(), n**0.5, n**2, 2.0**n, n // 2, n % 2, n.relu(), n.sign(), n.nan_to_num(), n.atan2(n + 1)]

    n = torch.arange(5)
    with samebits.deterministic(portable=True):
        found = results(n)
    for position, (ours, stock) in enumerate(zip(found, results(n), strict=True)):
        assert ours.dtype == stock.dtype, position
        assert_near(ours, stock, str(position))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.gelu(x, approximate="other"),
        lambda x: F.softshrink(x, -1.0),
        lambda x: F.celu(x, 0.0),
        lambda x: F.glu(x),
        lambda x: torch.div(x, x, rounding_mode="up"),
        lambda x: torch.polygamma(-1, x),
        lambda x: F.leaky_relu(x.requires_grad_() * 1, -1.0, inplace=True).sum().backward(),
        lambda x: F.elu(x.requires_grad_() * 1, -1.0, inplace=True).sum().backward(),
    ],
)
def test_a_bad_argument_gets_pytorchs_error(call):
    with pytest.raises(RuntimeError) as stock:
        call(torch.ones(3))
    with samebits.deterministic(portable=True), pytest.raises(RuntimeError, match=re.escape(str(stock.value)[:40])):
        call(torch.ones(3))
