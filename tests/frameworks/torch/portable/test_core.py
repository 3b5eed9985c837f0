"""The portable kernels give the reference's bytes, for any strides, instruction set and number of threads."""

import math

import numpy as np
import pytest
import torch
from portable_reference import DTYPES, checked, same, scrambled, values

from samebits.frameworks.torch.overrides.portable import core
from samebits.kernels import _native
from samebits.kernels.portable import reference

SIZES = [1, 1, 2, 3, 5, 7, 16, 17, 33, 70]


@pytest.fixture(params=_native.instruction_sets())
def rng(request):
    """A generator, on one instruction set, with even small calls shared among three threads half of the time."""
    threads, work = torch.get_num_threads(), _native.set_work_per_thread(64)
    _native.use_instruction_set(request.param)
    torch.set_num_threads(3)
    yield np.random.default_rng(len(request.param) * 31 + ord(request.param[-1]))
    torch.set_num_threads(threads)
    _native.set_work_per_thread(work)
    _native.use_instruction_set(_native.instruction_sets()[-1])


def shape_of(rng, rank, most=6000, sizes=SIZES):
    _native.set_work_per_thread(int(rng.choice([64, 1 << 30])))
    while True:
        shape = [int(rng.choice(sizes)) for _ in range(rank)]
        if math.prod(filter(None, shape)) <= most:
            return shape


def tensor(rng, shape, kind=None):
    return scrambled(rng, values(rng, shape, kind).to(rng.choice(DTYPES)))


def broadcastable(rng, shape):
    return tensor(rng, [size if rng.integers(3) else 1 for size in shape][rng.integers(len(shape) + 1) :])


def test_formulas(rng):
    for _ in range(60):
        shape = shape_of(rng, rng.integers(5), sizes=[*SIZES, 300, 1030, 5000])
        inputs = tensor(rng, shape), broadcastable(rng, shape), float(rng.standard_normal())
        checked("map", core.map)("multiply_add", rng.choice([*DTYPES, torch.bool]), *inputs)
        checked("map", core.map)("deviations", [tensor(rng, shape), inputs[0]], *inputs[:2])
        checked("map", core.map)(
            "add", torch.float32, inputs[0] > 0, torch.tensor(rng.integers(-(2**40), 2**40, shape))
        )


@pytest.mark.parametrize("name", ["sum", "maximum"])
def test_reductions(rng, name):
    for _ in range(80):
        shape = shape_of(rng, rng.integers(5), sizes=[*SIZES, 0, 300, 1030, 2500])
        axes, x = [axis for axis in range(len(shape)) if rng.integers(2)], tensor(rng, shape)
        reduce = checked(name, getattr(core, name))
        assert reduce("copy", rng.choice(DTYPES), axes, bool(rng.integers(2)), x) is not None
        assert reduce("deviations", [torch.float32] * 2, axes, True, x, broadcastable(rng, shape)) is not None


def test_a_sum_that_doubles_get_wrong(rng):
    terms = torch.tensor([2.0**60, 1, 2.0**-24, 2.0**-100, -(2.0**60)])
    for x in (terms, terms[:, None].repeat(1, 20), terms.repeat(20, 1).T):
        assert core.sum("copy", torch.float32, [0], False, x).eq(1 + 2**-23).all()
        assert core.scan(torch.float32, x, 0)[-1].eq(1 + 2**-23).all()


def test_sums_that_nearly_cancel(rng):
    for _ in range(20):
        x = values(rng, (6, int(rng.choice([5, 700, 3000]))), 0) * 2.0 ** int(rng.integers(-130, 120))
        x[:, ::7] *= 2.0 ** -int(rng.integers(10, 60))
        x[:, -1] = -x[:, :-1].double().sum(1)
        checked("sum", core.sum)("copy", torch.float32, [1], False, scrambled(rng, x))


def test_scans(rng):
    for _ in range(30):
        shape = shape_of(rng, rng.integers(1, 4), 2000, [*SIZES, 200])
        checked("scan", core.scan)(rng.choice(DTYPES), tensor(rng, shape), int(rng.integers(len(shape))))


def test_products_of_any_axes(rng):
    for _ in range(120):
        counts = rng.integers(3, size=4)
        shape = shape_of(rng, counts.sum(), 30_000, SIZES if rng.integers(10) else [0, 1, 3])
        batch, m, k, n = (part.tolist() for part in np.split(np.array(shape, int), counts.cumsum()[:3]))
        if math.prod(k) > 300:
            continue
        out = tensor(rng, batch + m + n)
        addend = broadcastable(rng, out.shape) if rng.integers(2) else None
        operands = tensor(rng, batch + m + k), tensor(rng, batch + k + n)
        checked("contract", core.contract)(out, *operands, *map(int, counts[:3]), addend, not rng.integers(4))


@pytest.mark.parametrize(("m", "k", "n"), [(1, 70, 1100), (3, 1100, 70), (55, 530, 270), (1600, 3, 20), (7, 8200, 18)])
def test_products_that_are_cut_into_blocks(rng, m, k, n):
    a, b, bias = (values(rng, shape, 0) for shape in ((m, k), (k, n), n))
    expected = reference.product(a.numpy(), b.numpy()) + bias.numpy()
    for _ in range(6):
        shape_of(rng, 0)
        assert same(core.matmul(2, scrambled(rng, a), scrambled(rng, b), bias), expected)


@pytest.mark.parametrize(("batch", "m", "k"), [(5, 100, 9), (70, 9, 300), (300, 2, 3), (4, 1, 8200)])
def test_products_whose_vectors_go_across_the_batch(rng, batch, m, k):
    a, b = values(rng, (m, k, batch)).permute(2, 0, 1), values(rng, (k, 1, batch)).permute(2, 0, 1)
    for out in (tensor(rng, (batch, m, 1)), torch.empty(m, 1, batch).permute(2, 0, 1)):
        checked("contract", core.contract)(out, a, b, 1, 1, 1, values(rng, (batch, 1, 1)))


@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 1100, 19), (2, 53, 300), (5, 8250, 9), (1, 23, 4200), (1, 8203, 130), (13, 230, 290)]
)
def test_a_few_rows_against_a_large_matrix(rng, m, k, n):
    a, b, bias = values(rng, (m, k), 0), values(rng, (k, n), 0).bfloat16(), values(rng, n, 0)
    expected = reference.product(a.numpy(), b.float().numpy()) + bias.numpy()
    for weight in (b, b.T.contiguous().T, b.float(), b.float().T.contiguous().T):
        for x in (a, scrambled(rng, a)):
            shape_of(rng, 0)
            assert same(core.contract(torch.float32, x, weight, 0, 1, 1, bias), expected)


def test_a_long_sum_is_cut_into_chains_that_are_summed_exactly():
    a = torch.zeros(3 * 8192)
    a[[0, 8191, 8192, 16384]] = torch.tensor([2.0**30, 1, 3, -(2.0**30)])
    assert core.contract(torch.float32, a, torch.ones_like(a), 0, 0, 1).item() == 3


def doubles(rng, shape):
    """`values` with all their digits in use half of the time, and now and then near either end of the range."""
    x = values(rng, shape).double()
    if rng.integers(2):
        x = x * torch.from_numpy(np.asarray(rng.uniform(1, 2, shape)))
    return scrambled(rng, x * float(rng.choice([1, 1, 1, 2.0**-1000, 2.0**960, 2.0**1022])))


def test_formulas_and_reductions_of_doubles(rng):
    for _ in range(40):
        shape = shape_of(rng, rng.integers(4), 1500, [*SIZES, 0, 300, 1030])
        axes, x = [axis for axis in range(len(shape)) if rng.integers(2)], doubles(rng, shape)
        checked("map", core.map)("divide", rng.choice([core.REAL, torch.float32, torch.bool]), x, tensor(rng, shape))
        checked("map", core.map)("add", doubles(rng, shape), broadcastable(rng, shape), 0.1)
        if shape:
            checked("scan", core.scan)(torch.float64, x, int(rng.integers(len(shape))))
        for name in ("sum", "maximum"):
            assert checked(name, getattr(core, name))("copy", None, axes, False, x).dtype is torch.float64


@pytest.mark.parametrize(
    ("terms", "total"),
    [
        ([2.0**200, 1, 2.0**-53, 2.0**-300, -(2.0**200)], 1 + 2.0**-52),
        ([1, 2.0**-53, 2.0**-107, 0, 0], 1 + 2.0**-52),
        ([1, 2.0**-53, 2.0**-107, -(2.0**-106), 0], 1),
        ([1.5e308, 1.5e308, -1.5e308, -1.5e308, 5e-324], 5e-324),
    ],
)
def test_a_sum_that_two_doubles_get_wrong(rng, terms, total):
    for _ in range(5):
        terms = torch.tensor(rng.permutation(terms))
        for x in (terms, terms[:, None].repeat(1, 20), terms.repeat(20, 1).T):
            assert core.sum("copy", None, [0], False, x).eq(total).all()


@pytest.mark.parametrize(("m", "k", "n"), [(1, 9, 70), (13, 11, 19), (50, 2, 35), (3, 0, 2), (1, 8200, 1)])
def test_products_of_doubles(rng, m, k, n):
    for _ in range(2):
        checked("matmul", core.matmul)(2, doubles(rng, (m, k)), doubles(rng, (k, n)), doubles(rng, (n,)))


def test_uniform_numbers(rng):
    for first in (0, 5, 64, 2**34 - 70, 2**50 + 3):
        checked("uniform", core.uniform)(shape_of(rng, 2), int(rng.integers(2**63)), int(rng.integers(3)), first)


def test_the_reference_is_philox():
    # The known answer that Random123 publishes, for the digits of pi.
    counter = [np.array([word], np.uint64) for word in (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344)]
    words = reference.philox(counter, (0xA4093822, 0x299F31D0))
    assert [int(word[0]) for word in words] == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


def test_subnormals_are_kept_when_the_thread_flushes_them():
    x = torch.full((20,), 1e-40)
    expected = core.map("add", torch.float32, x, 1e-40), core.sum("copy", torch.float32, None, False, x)
    assert torch.set_flush_denormal(True)
    try:
        results = core.map("add", torch.float32, x, 1e-40), core.sum("copy", torch.float32, None, False, x)
    finally:
        torch.set_flush_denormal(False)
    assert all(map(same, results, expected)) and expected[0][0] > x[0]


def test_a_window_cannot_leave_its_tensor():
    with pytest.raises(ValueError, match="outside its tensor"):
        core.map("copy", torch.float32, (torch.ones(4), 1, (3,), (-1,)))
