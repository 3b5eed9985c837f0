"""Portable mode's Triton kernels give the native kernels' bytes, on a GPU or in the interpreter."""

import math

import numpy as np
import pytest
import torch
from portable_digests import formula_inputs
from portable_reference import same, scrambled, values
from torch.utils._pytree import tree_leaves, tree_map_only

from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.devices.primitives import Primitives
from samebits.kernels._native import dense
from samebits.kernels.portable.formulas import DOUBLE_FORMULAS, FORMULAS
from samebits.kernels.triton.dense import maps, products, reductions

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
FLOATS = [torch.float32, torch.float32, torch.bfloat16, torch.float16, torch.float64]
SEEDS = [0, pytest.param(1, marks=pytest.mark.slow), pytest.param(2, marks=pytest.mark.slow)]


def copy_on(device, x):
    whole = x.as_strided((x.untyped_storage().nbytes() // x.itemsize,), (1,), 0)
    return whole.to(device, copy=True).as_strided(x.shape, x.stride(), x.storage_offset())


@pytest.fixture
def agree(target):
    """Calls a primitive on copies, natively and in Triton, and compares the results and all that was written."""
    primitives = Primitives(torch.zeros(1, device=target).device)

    def call(owner, device, name, args):
        copies = {id(x): copy_on(device, x) for x in tree_leaves(args) if torch.is_tensor(x)}
        result = getattr(owner, name)(*tree_map_only(torch.Tensor, lambda x: copies[id(x)], args))
        return [x for x in tree_leaves([result, *copies.values()]) if torch.is_tensor(x)]

    def check(name, *args):
        expected, found = call(dense, "cpu", name, args), call(primitives, target, name, args)
        assert len(found) == len(expected) and all(same(a, b.cpu()) for a, b in zip(expected, found, strict=True))

    return check


@pytest.fixture
def small_tiles(monkeypatch):
    """Small inputs then take many programs in the interpreter, as large ones do on a GPU."""
    for module, name, size in (
        *((maps, "_TILE", 256), (reductions, "_TILE", 256), (reductions, "_FINISHED", 32)),
        *((products, "_MOST_ROWS", 32), (products, "_MOST_COLUMNS", 32), (products, "_DEPTH", 16)),
        (products, "_LONGEST_TABLE", 20),
    ):
        monkeypatch.setattr(module, name, size)


def tensor(rng, shape, dtype):
    x = values(rng, shape).to(dtype)
    return scrambled(rng, x / 3 if dtype is torch.float64 else x)


def formulas(table, *quick):
    return [
        pytest.param(name, table is DOUBLE_FORMULAS, marks=[pytest.mark.slow] * (name not in quick)) for name in table
    ]


@pytest.mark.parametrize(
    ("name", "in_doubles"),
    formulas(FORMULAS, "adam", "gelu", "sin", "pow", "draw_dropout", "maximum") + formulas(DOUBLE_FORMULAS, "sqrt"),
)
def test_a_formula(agree, name, in_doubles):
    formula = DOUBLE_FORMULAS[name]
    outs = [REAL] * len(formula.outputs)
    agree("map", name, outs if len(outs) > 1 else REAL, *formula_inputs(in_doubles)[: formula.inputs])


@pytest.mark.parametrize("seed", SEEDS)
def test_maps_of_any_type_and_layout(agree, small_tiles, seed):
    rng = np.random.default_rng(seed)
    rare = next(name for name, formula in DOUBLE_FORMULAS.items() if name not in FORMULAS and formula.inputs == 1)
    for dtype in [*FLOATS[1:], torch.bool]:
        shape = tuple(rng.integers(1, 9, rng.integers(5)).tolist())
        x, y = tensor(rng, shape, rng.choice(FLOATS)), tensor(rng, shape[1:], rng.choice(FLOATS))
        integers = torch.from_numpy(rng.integers(-(2**62), 2**62, shape)).to(
            rng.choice([torch.int64, torch.uint8, torch.bool])
        )
        agree("map", "multiply_add", dtype, x, y, 0.1)
        agree("map", "add", tensor(rng, shape, dtype), integers, -0.0)
        agree("map", rare, dtype, x)
        agree("apply", "divide", x, x, torch.tensor(0.1, dtype=torch.float64))
        agree("apply_mixed", "multiply", None, y, integers)
    line = tensor(rng, (700,), torch.float32).contiguous()
    agree("map", "copy", (torch.zeros(700), 699, (700,), (-1,)), line)
    # These are refused: an overlap, and two types.
    assert Primitives(line.device).apply("add", line[1:], line[:-1], 1) is None
    agree("apply", "add", None, line, line.half())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", ["sum", "maximum"])
def test_reductions_of_any_type_and_layout(agree, small_tiles, name, seed):
    rng = np.random.default_rng(seed)
    shapes = [((9, 5), (1,)), ((300, 3), (0,)), ((3, 2, 70), (0, 2)), ((600,), None), ((0, 2), (0,)), ((), None)]
    for shape, axes in shapes:
        dtype = rng.choice(FLOATS)
        agree(name, "copy", dtype, axes, bool(rng.integers(2)), tensor(rng, shape, dtype))
    agree(name, "deviations", [REAL, torch.bfloat16], (0,), True, tensor(rng, (300, 2), torch.float32), 0.1)
    agree(name, "copy", REAL, (0, -2), False, torch.ones(2, 2))


@pytest.mark.parametrize("length", [6, pytest.param(300, id="in parts")])
@pytest.mark.parametrize("dtype", [torch.float32, pytest.param(torch.float64, marks=pytest.mark.slow)])
def test_sums_that_tie_cancel_and_overflow(agree, monkeypatch, dtype, length):
    monkeypatch.setattr(reductions, "_tile", lambda *_: (32, 128))
    limits = torch.finfo(dtype)
    top, half, least = limits.max, limits.eps / 2, limits.smallest_normal * limits.eps
    rows = [
        *([1, half], [1, half, least], [1, half, -least], [1 + 2 * half, half], [1, -half / 2, -least]),
        *([top, top, -top], [top, top], [top, top * half / 2], [top, 1, least, -top, -1], [least, least], [-0.0, -0.0]),
        *([math.inf, -math.inf], [math.inf, -top, -top], [math.nan, 1], [2.0**31, 2.0**31, -(2.0**-100)]),
    ]
    x = torch.zeros(len(rows), length, dtype=dtype)
    for row, terms in zip(x, rows, strict=True):
        row[torch.linspace(0, length - 1, len(terms)).long()] = torch.tensor(terms, dtype=dtype)
    agree("sum", "copy", REAL, (1,), False, torch.cat([x, -x]))


@pytest.mark.parametrize("seed", SEEDS)
def test_products_of_any_type_and_layout(agree, small_tiles, seed):
    rng = np.random.default_rng(seed)
    for dtype, (m, k, n) in zip(FLOATS, [(35, 37, 33), (1, 1, 5), (3, 20, 1), (4, 0, 2), (5, 9, 3)], strict=True):
        a, b = tensor(rng, (2, m, k), dtype), tensor(rng, (2, k, n), dtype)
        agree("matmul", 3, a, b, tensor(rng, (n,), dtype))
        agree("contract", tensor(rng, (2, m, n), dtype), a, b, 1, 1, 1, None, True)
    image, weight = values(rng, (3, 8, 8), 0), values(rng, (3, 3, 3, 4), 0)
    agree("contract", REAL, (image, 18, (6, 6, 3, 3, 3), (8, 1, 64, -8, -1)), weight, 0, 2, 3)
    agree("contract", REAL, (image, 0, (7, 7, 2, 2, 2), (8, 1, 64, 8, 1)), weight[:2, :2, :2], 0, 2, 3)
    # A product that underflows to -0.
    agree("matmul", 2, torch.tensor([[-1e-30]]), torch.tensor([[1e-30]]))


def test_a_long_product_is_cut_into_chains(agree):
    rng = np.random.default_rng(0)
    agree("contract", values(rng, (2, 3), 0), *(values(rng, x, 0) for x in [(2, 8200), (8200, 3)]), 0, 1, 1, 0.1, True)


@pytest.mark.parametrize(("key", "stream", "first"), [(1, 0, 0), (2**63 + 5, 7, 2**40 + 19)])
def test_uniform_numbers(agree, key, stream, first):
    agree("uniform", (3, 411), key, stream, first)


def test_wide_indices(agree, monkeypatch):
    monkeypatch.setattr("samebits.kernels.triton.dense.operands._MOST_NARROW", 0)
    x = values(np.random.default_rng(0), (5, 7), 0)
    agree("map", "add", REAL, x, x[0])
    agree("sum", "copy", REAL, (0,), False, x)
    agree("matmul", 2, x, x.T)


def test_a_new_tensor_follows_its_inputs_layout(target):
    rng = np.random.default_rng(0)
    for _ in range(10):
        inputs = [tensor(rng, shape, torch.float32) for shape in [(4, 1), (2, 3, 4, 5)]]
        there = [copy_on(target, x) for x in inputs]
        assert Primitives(there[0].device).map("add", REAL, *there).stride() == dense.map("add", REAL, *inputs).stride()
