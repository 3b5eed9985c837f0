"""The products that replace cuSPARSE's, put under the CPU's keys."""

import dataclasses
from pathlib import Path

import pytest
import torch
import torchgen
import yaml

import samebits
from samebits.frameworks.torch.overrides import sparse_products
from samebits.frameworks.torch.overrides.forms import forms_of
from samebits.frameworks.torch.overrides.sparse_products import SPARSE_PRODUCTS

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* beta")

# Any sum in order loses the 1 of the first row or that of the last.
A = torch.tensor([[2.0**30, 1, -(2.0**30), 0], [0, 0, 0, 0], [0, 2, 0, 3], [1, 2.0**30, 0, -(2.0**30)]])
B = torch.tensor([1.0, 2, 4]).expand(4, 3)
X = torch.arange(3.0)
LAYOUTS = {
    "coo": lambda x: x.to_sparse_coo(),
    "csr": lambda x: x.to_sparse_csr(),
    "csc": lambda x: x.to_sparse_csc(),
    "bsr": lambda x: x.to_sparse_bsr((2, 2)),
    "bsc": lambda x: x.to_sparse_bsc((2, 2)),
}
CALLS = {
    "sparse.mm": lambda a, b, x: torch.sparse.mm(a, b),
    "mm out": lambda a, b, x: torch.mm(a, b, out=b.new_empty(0)),
    "dense first": lambda a, b, x: b.T @ a.t(),
    "addmm": lambda a, b, x: torch.addmm(x, a, b, beta=2, alpha=3),
    "addmm_": lambda a, b, x: b.clone().addmm_(a, b),
    "beta of 0": lambda a, b, x: torch.addmm(x / 0, a, b, beta=0),
    "mv": lambda a, b, x: a @ b[:, 1],
}


@pytest.fixture(autouse=True)
def on_cpu(monkeypatch):
    moved = [dataclasses.replace(o, keys=tuple(k.replace("CUDA", "CPU") for k in o.keys)) for o in SPARSE_PRODUCTS]
    monkeypatch.setattr(sparse_products, "SPARSE_PRODUCTS", moved)
    monkeypatch.setattr(sparse_products, "_MOST_TERMS", 16)
    samebits.enable_determinism()


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_each_sum_is_exact(call, layout):
    assert torch.equal(call(layout(A), B, X), call(A.double(), B.double(), X.double()).float())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64, torch.complex64])
def test_other_types_and_no_entries(dtype):
    a, b = A.to(dtype), B.to(dtype)
    assert torch.equal(a.to_sparse() @ b, (A.double() @ B.double()).to(dtype))
    assert torch.equal((a * 0).to_sparse() @ b, b * 0)


def test_the_gradient_of_the_dense_factor_is_exact():
    b = B.clone().requires_grad_()
    torch.sparse.mm(A.T.to_sparse(), b).backward(B)
    assert torch.equal(b.grad, (A.double() @ B.double()).float())


def test_hspmm_keeps_the_rows_that_have_entries():
    for out in (None, torch.empty(0).to_sparse()):
        result = torch.hspmm(A.to_sparse(), B, out=out)
        assert result.indices().tolist() == [[0, 2, 3]]
        assert torch.equal(result.to_dense(), (A.double() @ B.double()).float())


def test_batches():
    """The CPU has no kernel here to replace."""
    kernels, a, b = {o.op: o.kernel for o in SPARSE_PRODUCTS}, torch.stack([A, A.flip(0)]), torch.stack([B, -B])
    expected = (a.double() @ b.double()).float()
    assert torch.equal(kernels["bmm"](a.to_sparse_csr(), b), expected)
    assert torch.equal(kernels["baddbmm"](X, a.to_sparse_csr(), b, alpha=2), X + 2 * expected)


def test_other_calls_are_pytorchs():
    assert (A.to_sparse() @ A.to_sparse()).is_sparse
    with pytest.raises(RuntimeError, match="addmm"):
        A.to_sparse() @ B.T


def test_every_sparse_product_on_cuda_is_accounted_for():
    listed = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    theirs = {
        (name, key)
        for function in yaml.load(listed.read_bytes(), yaml.CSafeLoader)
        if (name := function["func"].partition("(")[0]).partition(".")[0].rstrip("_").endswith(("mm", "mv"))
        for keys in function.get("dispatch", ())
        for key in {"SparseCUDA", "SparseCsrCUDA"}.intersection(keys.split(", "))
    }
    ours = {(form.overload, key) for o in SPARSE_PRODUCTS for form in forms_of(o.op) for key in o.keys}
    # In turn: it heeds the switch, it calls `mm`, it only raises, and its factors are dense.
    assert {name.partition(".")[0] for name, _ in theirs - ours} == {"bmm", "mv", "sspaddmm", "sparse_sampled_addmm"}
