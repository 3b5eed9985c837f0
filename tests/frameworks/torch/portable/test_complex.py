"""Complex numbers in portable mode."""

import cmath
import json
import math
import operator
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from portable_calls import Inputs, check_calls, check_errors, portable
from portable_digests import digest
from portable_reference import same, scrambled, values
from torch import linalg, view_as_real
from torch.nn import functional

import samebits
from samebits.kernels.portable import evaluation

TESTS = Path(__file__).parents[3]
TYPES = pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128], ids=str)

# Each takes two complex matrices of one shape.
CALLS = {
    "add and sub": lambda a, b: (a + b, a - 2j, 1 - a, torch.add(a, b, alpha=1 + 2j), a.sub(b.real, alpha=3), -a),
    "mul": lambda a, b: (a * b, a * b.conj(), a * b.imag, a.real * 1j, a[:, :1] * b, a * torch.arange(a.shape[1])),
    "div": lambda a, b: (a / b, a / b.real, a.real / b, a / 3, 2j / a, a.reciprocal()),
    "in place": lambda a, b: (a.clone().mul_(b).add_(1j).div_(b.real), a.clone().conj().mul_(b)),
    "three operands": lambda a, b: (a.addcmul(a, b, value=2j), a.addcdiv(a, b, value=3), a.lerp(b, 0.9), a.lerp(b, a)),
    "polar forms": lambda a, b: (a.abs(), a.angle(), a.real.angle(), a.sgn(), torch.polar(a.abs(), b.real)),
    "functions": lambda a, b: (a.exp(), (a / 1e4).expm1(), a.log(), a.sqrt(), a.rsqrt(), (b.sgn() * 0.999).log()),
    "powers": lambda a, b: (a**2, a**3, a**-2, a**1, a**0.5, a**1.7, a ** (b / 4), 2**a, a ** b.real.sin()),
    "sums": lambda a, b: (a.sum(), a.sum(0), a.mean(-1, True), a.cumsum(1), b.trace(), a.var(), a.std(0)),
    "running products": lambda a, b: (a.sgn().cumprod(1), a.sgn().prod(0), b[0].sgn().prod()),
    "norms": lambda a, b: (a.norm(), linalg.vector_norm(a, 1, 0), linalg.vector_norm(a, math.inf), a.dist(b, 3)),
    "matrices": lambda a, b: (a @ b.mT, a.mH @ b, a.conj() @ b[0], torch.einsum("bi,bj->bij", a, b.conj())),
    "vectors": lambda a, b: (a[0].dot(b[0]), a[0].vdot(b[1]), a[0].conj().vdot(b[1].conj())),
    "layers": lambda a, b: (
        functional.linear(a, b, b[:, 0].conj()),
        torch.addmm(a[:, 0].conj(), a, b.mH, beta=2j, alpha=0.5),
        torch.baddbmm(a[:, 0], a[None], b.mT[None], beta=0),
        functional.conv1d(a[None], b[None, :, :2]),
    ),
    "views": lambda a, b: (a.unfold(1, 2, 1), functional.pad(a[None], (1, 1), "reflect"), a[[0, 0, 1]], b.flip(0)),
}


def on_parts(call):
    def wrapped(a, b):
        results = call(*(torch.complex(*x.unbind(-1)) for x in (a, b)))
        return [view_as_real(y.resolve_conj()) if y.is_complex() else y for y in results]

    return wrapped


def numbers(seed, shape, dtype=torch.complex64, kind=0):
    return torch.view_as_complex(values(np.random.default_rng(seed), (*shape, 2), kind)).to(dtype)


@pytest.mark.parametrize("seeds", [range(1), pytest.param(range(1, 10), marks=pytest.mark.slow)], ids=str)
def test_calls_and_their_gradients_are_accurate(seeds):
    for inputs in map(Inputs, seeds):
        shape = inputs.size() + 1, inputs.choice(3, 9, 20), 2
        operands = [inputs.normal(*shape), inputs.normal(*shape)]
        check_calls([(name, on_parts(call), operands) for name, call in CALLS.items()], torch.float32)


def results_of(a, b):
    results = [y for call in CALLS.values() for y in call(a, b)]
    return [view_as_real(y.resolve_conj()) if y.is_complex() else y for y in results]


def test_complex128_is_accurate():
    a, b = (numbers(seed, (5, 9), torch.complex128) / 3 for seed in range(2))
    expected = results_of(a, b)
    with portable():
        found = results_of(a, b)
    torch.testing.assert_close(found, expected, rtol=1e-14, atol=1e-14)


@TYPES
def test_bits_ignore_strides_lazy_conjugates_and_instruction_sets(dtype, instruction_sets):
    rng = np.random.default_rng(0)
    with portable():
        # Real and imaginary numbers give zeros, whose signs count.
        a, b = numbers(0, (4, 19), dtype), numbers(1, (4, 19), dtype, kind=3)
        a.imag[0], b.imag[0], a.real[1] = 0, 0, 0
        expected = results_of(a, b)
        for _ in instruction_sets():
            for change in (lambda x: scrambled(rng, x), lambda x: x.conj().resolve_conj().conj()):
                assert all(map(same, results_of(change(a), change(b)), expected))


def test_calls_keep_their_digest():
    with portable():
        torch.manual_seed(0)
        a, b = torch.randn(3, 5, dtype=torch.cfloat), torch.rand(3, 5, dtype=torch.cfloat)
        assert digest(results_of(a, b)) == "61f9ea18a2b9f6b5"


@TYPES
def test_elementwise_ops_give_their_formulas_bytes(dtype, instruction_sets):
    a, b = numbers(0, (3, 37), dtype, kind=3), numbers(1, (3, 37), dtype, kind=1)
    parts = [part.numpy() for x in (a, b) for part in (x.real, x.imag)]
    with portable(), np.errstate(all="ignore"):
        for name, op in (("complex_multiply", operator.mul), ("complex_divide", operator.truediv)):
            expected = np.stack(evaluation.evaluate(name, *parts, in_doubles=dtype is torch.complex128), -1)
            assert all(same(view_as_real(op(a, b)), expected) for _ in instruction_sets())


@TYPES
def test_negation_flips_the_sign_of_every_zero(dtype):
    """PyTorch's own kernel does so only in the tail after its vectors."""
    with portable():
        assert view_as_real(-torch.zeros(37, dtype=dtype)).signbit().all()


@TYPES
def test_a_lazy_negation_changes_no_bit_of_a_copy(dtype):
    z = torch.full((37,), 1j, dtype=dtype)
    with portable():
        expected = view_as_real(torch.empty_like(z).copy_(-z.imag))
        assert same(view_as_real(torch.empty_like(z).copy_(z.conj().imag)), expected)
        assert z.clone().conj().imag.copy_(z.imag * 2).tolist() == [2] * 37
        assert z.clone().conj().imag.copy_((z * 3).conj().imag).tolist() == [-3] * 37


@TYPES
def test_a_result_is_finite_where_only_a_size_is_not(dtype):
    limits = torch.finfo(dtype)
    z = torch.tensor([size * (1 + 1j) for size in (limits.max, limits.tiny * limits.eps)], dtype=dtype)
    w = torch.tensor(complex(math.log(limits.max) + 0.2, 0.8), dtype=dtype)
    with portable():
        found = [*z.log().tolist(), w.exp().item() / 2]
    for result, true in zip(found, [*map(cmath.log, z.tolist()), cmath.exp(w.item()) / 2], strict=True):
        assert cmath.isclose(result, true, rel_tol=4 * limits.eps)


@TYPES
def test_functions_keep_their_range_and_their_cuts(dtype):
    limits = torch.finfo(dtype)
    sizes = [0.0, limits.tiny, 0.6, 0.8, 4.0, limits.max / 2]
    parts = [sign * size for size in sizes for sign in (1, -1)]
    z = torch.tensor([complex(a, b) for a in parts for b in parts if a or b], dtype=dtype)
    with portable():
        found = [z.sqrt().tolist(), z.log().tolist(), (z / z).tolist()]
        assert (z.new_zeros(1) ** 1.5).item() == 0
        assert z.new_tensor([math.inf, -math.inf]).exp().tolist() == [math.inf, 0]
    for results, function in zip(found, (cmath.sqrt, cmath.log, lambda _: 1), strict=True):
        for number, result in zip(z.tolist(), results, strict=True):
            assert cmath.isclose(result, function(number), rel_tol=4 * limits.eps), number


def test_types_are_promoted_as_in_pytorch():
    z, wide = numbers(0, (3,)), numbers(1, (3,), torch.complex128)
    calls = [
        lambda: z * wide,
        lambda: z * wide[0],
        lambda: z[0] * wide.real[0],
        lambda: z.real.double() + z[0],
        lambda: z.real.bfloat16() * z,
        lambda: torch.arange(3) * 1j,
        lambda: z * True,
        lambda: z.clone().mul_(wide),
        lambda: torch.mul(z, z, out=wide.new_empty(0)),
        lambda: torch.abs(z, out=torch.empty(0)),
        lambda: torch.polar(z.real, z.imag, out=torch.empty_like(z)),
        lambda: torch.mm(z[:, None], z[None], out=z.new_empty(3, 3)),
        lambda: z.sum(dtype=torch.complex128),
        lambda: z.real.sum(dtype=torch.complex64),
        lambda: z.clone().cumsum_(0),
    ]
    expected = [call() for call in calls]
    with portable():
        found = [call() for call in calls]
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=1e-6)


def test_invalid_calls_get_pytorchs_errors():
    z, x = numbers(0, (4,)), torch.ones(4)
    check_errors(
        [
            lambda: x.clone().mul_(1j),
            lambda: x.clone().add_(z),
            lambda: torch.add(x, x, alpha=1j),
            lambda: torch.add(z, z, alpha=True),
            lambda: torch.addcmul(x, x, x, value=1j),
            lambda: z - True,
            lambda: z + z[:3],
            lambda: z.clone().abs_(),
            lambda: z[:1].expand(4).mul_(z),
            lambda: z.div(z, rounding_mode="floor"),
            lambda: z.lerp(x, 0.5),
            lambda: z.dot(x),
            lambda: z.sum(3),
            lambda: torch.polar(x, x.double()),
        ]
    )
    with portable(), pytest.raises(RuntimeError, match="single memory location"):
        z[1:].mul_(z[:-1])


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_what_is_not_covered_is_refused():
    z = numbers(0, (2, 2))
    with portable():
        for call in (z.acosh, z.logdet, lambda: z.chalf() * z.chalf()):
            with pytest.raises(samebits.NondeterministicError):
                call()


def test_draws_are_those_of_the_parts():
    with portable():
        found = [draw(500, dtype=torch.cfloat, generator=torch.manual_seed(0)) for draw in (torch.rand, torch.randn)]
        assert same(view_as_real(found[0]), torch.rand(500, 2, generator=torch.manual_seed(0)))
        assert 0.9 < found[1].abs().square().mean() < 1.1


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize("name", ["Adam", "AdamW", "SGD", "RMSprop", "Adagrad"])
def test_optimizers_and_clipping_take_complex_parameters(name, foreach):
    def trained():
        weights = [torch.nn.Parameter(numbers(0, (3, 4))), torch.nn.Parameter(torch.ones(3))]
        optimizer = getattr(torch.optim, name)(weights, 0.01, weight_decay=0.1, foreach=foreach)
        for _ in range(3):
            optimizer.zero_grad()
            (weights[0] @ numbers(1, (4,)) * weights[1]).abs().sum().backward()
            torch.nn.utils.clip_grad_norm_(weights, 0.5, foreach=foreach)
            optimizer.step()
        return weights

    expected = trained()
    with portable():
        found = trained()
    torch.testing.assert_close(found, expected)


@pytest.mark.slow
def test_pytorchs_catalogue_is_refused_or_accurate_and_keeps_its_bits():
    def run(**variables):
        script = TESTS / "portable_complex_catalogue.py"
        return json.loads(subprocess.check_output([sys.executable, script], env=os.environ | variables))

    found = run()
    assert run(ATEN_CPU_CAPABILITY="default", OMP_NUM_THREADS="1") == found
    faults = {name: faults for name, (faults, _) in found.items() if faults not in ([], ["refused"])}
    # Autograd takes another way through a lazy conjugate's views, to a zero of the other sign. One gradient of `cov`
    # is a difference of large and equal terms, which PyTorch happens to round alike on some CPUs.
    assert faults.pop("cov", None) in (None, ["accuracy"])
    assert faults == {name: ["conjugates"] for name in ("real", "imag", "repeat_interleave")}
    assert sum(not faults for faults, _ in found.values()) >= 275
    assert not any(faults for name, (faults, _) in found.items() if "fft" in name)
