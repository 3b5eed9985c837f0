"""PyTorch's ops and samebits.ops give the same bytes, and the same errors, through the Triton kernels as on the CPU."""

import mmap
import sys
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hard_inputs import assert_same_bytes
from scatter_calls import ADDS, LOOKUPS, NAMES, SCATTERS, Calls, attempt, hard_case, outcome, spread
from torch.utils._pytree import tree_leaves, tree_map_only

import samebits
from samebits import ops
from samebits.frameworks.torch.backends import devices as torch_devices
from samebits.frameworks.torch.backends.memory import tensor_from
from samebits.kernels import _native
from samebits.kernels.triton import self_check

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta|deprecated)", "error:samebits")


def moved(tree, device):
    """Copies with the same strides."""

    def move(x):
        storage = x.untyped_storage()
        copy = torch.UntypedStorage(storage.nbytes(), device=device).copy_(storage)
        tensor = torch.empty(0, dtype=x.dtype, device=device).set_(copy, x.storage_offset(), x.shape, x.stride())
        return tensor.requires_grad_(x.requires_grad)

    return tree_map_only(torch.Tensor, move, tree)


@pytest.fixture
def on_both(target, monkeypatch):
    """Calls a function on the CPU's kernels, and then on Triton's with the CPU's taken away."""

    def call(function, *args, **settings):
        with monkeypatch.context() as patched:
            patched.setenv("SAMEBITS_KERNELS", "auto")
            with samebits.deterministic(**settings):
                expected = function(*moved(args, "cpu"))
        assert torch_devices.backend_for(torch.empty(0, device=target).device).xp is torch
        with monkeypatch.context() as patched, samebits.deterministic(**settings):
            for kernel in ("scatter_rows", "select", "multiply_others", "combine_indices"):
                patched.delattr(_native, kernel)
            return function(*moved(args, target)), expected

    return call


def assert_alike(actual, expected, note=""):
    for ours, cpus in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if not isinstance(cpus, Exception):
            assert not isinstance(ours, Exception), (note, ours)
            assert_same_bytes(ours, cpus, note)
        elif torch.cuda.is_available() and " is " not in str(cpus):
            # PyTorch words its own errors by device.
            assert isinstance(ours, Exception), (note, cpus)
        else:
            assert (type(ours), str(ours)) == (type(cpus), str(cpus)), note


def with_gradients(function):
    def call(dst, ids, src):
        result = function(dst.requires_grad_(), ids, src.requires_grad_())
        seed = src.detach().reshape(-1).repeat(result.numel() // src.numel() + 1)[: result.numel()].view(result.shape)
        return result, torch.autograd.grad(result, (dst, src), seed, materialize_grads=True)

    return call


def _bag(**options):
    return lambda dst, ids, src: F.embedding_bag(ids, dst, torch.tensor([0, 7, 7, 30]).to(ids), **options)


def _segments(reduce, **options):
    return lambda dst, ids, src: torch.segment_reduce(src, reduce, lengths=ids.bincount(minlength=6), **options)


OTHER_OPS = {
    "alpha": lambda dst, ids, src: dst.index_add(0, ids, src, alpha=0.1),
    "scatter of a number": lambda dst, ids, src: dst.scatter(0, spread(ids, src), 0.1, reduce="add"),
    "index_copy": lambda dst, ids, src: dst.index_copy(0, ids, src),
    "index_reduce": lambda dst, ids, src: dst.index_reduce(0, ids, src, "amax", include_self=False),
    "scatter_reduce prod": lambda dst, ids, src: dst.scatter_reduce(0, spread(ids, src), src, "prod"),
    "scatter_reduce mean": lambda dst, ids, src: dst.scatter_reduce(0, spread(ids, src), src, "mean"),
    "an index and a value on the CPU": lambda dst, ids, src: dst.index_put((ids.cpu(),), src[0, 0].cpu(), True),
    "bincount": lambda dst, ids, src: torch.bincount(ids, src[:, 0], minlength=9),
    "segment_reduce mean": _segments("mean"),
    "segment_reduce prod": _segments("prod", initial=0.3),
    "median": lambda dst, ids, src: (*src.median(0), *src.nanmedian(1, True), src.median(), *src.kthvalue(2)),
}
GRADIENTS = LOOKUPS | {
    "embedding by frequency": lambda x, ids, src: F.embedding(ids, x, padding_idx=2, scale_grad_by_freq=True),
    "embedding_bag with an empty bag": _bag(mode="max"),
    "embedding_bag with padding": _bag(mode="mean", padding_idx=1),
    "embedding_bag with weights": lambda x, ids, src: _bag(mode="sum", per_sample_weights=src.detach()[:, 0])(
        x, ids, src
    ),
}
OUR_OPS = {
    **{
        kind: lambda dst, ids, src, kind=kind: getattr(ops, f"unsorted_segment_{kind}")(src, ids - 1, 7)
        for kind in ("sum", "mean", "sqrt_n", "prod", "min", "max")
    },
    "segment_max": lambda dst, ids, src: ops.segment_max(src, 2 * ids.sort().values),
    "index_add": lambda dst, ids, src: ops.index_add(dst, 0, ids, src, alpha=3),
    "index_put": lambda dst, ids, src: ops.index_put(dst, (ids - 6,), src),
    "scatter_reduce": lambda dst, ids, src: ops.scatter_reduce(dst, 0, spread(ids, src), src, "prod"),
    "bincount": lambda dst, ids, src: ops.bincount(ids, src[:, 1]),
    "kthvalue": lambda dst, ids, src: ops.kthvalue(src, 9, 0).values,
}


@pytest.mark.parametrize("call", (ADDS | OTHER_OPS).values(), ids=ADDS | OTHER_OPS)
def test_pytorchs_ops(call, on_both):
    for kind, type_name in (("ties", "float32"), ("not-finite", "bfloat16")):
        assert_alike(*on_both(call, *map(tensor_from, hard_case(kind, type_name))), kind)


@pytest.mark.parametrize("type_name", ["complex64", "int8", "bool"])
def test_alpha_and_numbers_in_other_types(type_name, on_both):
    def call(dst, ids, src):
        alpha = {"complex64": 0.1 - 3j, "int8": -77, "bool": True}[type_name]
        return dst.index_add(0, ids, src, alpha=alpha), dst.scatter(0, spread(ids, src), alpha)

    assert_alike(*on_both(call, *map(tensor_from, hard_case("normal", type_name))))


@pytest.mark.parametrize("call", GRADIENTS.values(), ids=GRADIENTS)
def test_pytorchs_gradients(call, on_both):
    """The forward pass of a bag is PyTorch's own."""
    actual, expected = on_both(with_gradients(call), *map(tensor_from, hard_case("wide", "float32")))
    assert_alike(actual[1], expected[1])


@pytest.mark.parametrize("call", OUR_OPS.values(), ids=OUR_OPS)
def test_our_ops_and_their_gradients(call, on_both):
    assert_alike(*on_both(with_gradients(call), *map(tensor_from, hard_case("normal", "float32"))))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, ids: x.index_add_(0, ids, x[:4].clone()),
        lambda x, ids: x.view(2, 3).T.put_(ids, x[:4].clone()),
        lambda x, ids: x.view(3, 2).index_put_((ids % 3, ids), x[:4].clone()),
        lambda x, ids: x.index_copy_(0, ids % 6, x[:4].clone()),
        lambda x, ids: x.put_(ids % 6, x[:4].clone()),
        lambda x, ids: x.index_add_(0, ids % 6, x[:4]),
        lambda x, ids: ops.unsorted_segment_sum(x[:4], ids, 6),
        lambda x, ids: ops.segment_sum(x[:4], ids),
        lambda x, ids: ops.take(x, ids),
        lambda x, ids: ops.put(x, ids % 6, x[:4]),
        lambda x, ids: ops.bincount(-ids),
    ],
)
def test_an_error_is_the_cpus_and_nothing_is_written(call, on_both):
    x, ids = torch.arange(6.0), torch.tensor([1, 0, 7, 2])
    actual, expected = on_both(lambda x, ids: (attempt(call, x, ids), x), x, ids, duplicates="error")
    assert isinstance(expected[0], Exception)
    assert_alike(actual, (expected[0], x))


@pytest.mark.parametrize("accumulate", [False, True])
def test_a_huge_destination_is_neither_copied_nor_scanned(accumulate, target):
    if target == "cpu":
        # Pages that do not exist until touched.
        whole = torch.frombuffer(mmap.mmap(-1, 3 << 30, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS), dtype=torch.int8)
    else:
        whole = torch.zeros(3 << 30, dtype=torch.int8, device=target)
    index, source = torch.tensor([1, -1, 1], device=target), torch.tensor([1, 2, 4], dtype=torch.int8, device=target)
    samebits.enable_determinism()
    whole.put_(index, source, accumulate)
    whole.view(3, -1).T[5:].index_put_((index, index), source, accumulate)
    assert [whole[at].item() for at in (1, -1, (1 << 30) + 6)] == [4 + accumulate, 2 + 2 * accumulate, 4 + accumulate]


@pytest.mark.parametrize("count", [30, pytest.param(600, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", SCATTERS)
def test_random_calls_in_any_layout(name, count, on_both):
    def call(cases):
        return [
            (attempt(getattr(torch.ops.aten, f"{name}_"), dst, *args, **kwargs), dst) for dst, args, kwargs in cases
        ]

    cases = [(calls.dst, *calls.arguments(name)) for calls in map(Calls, range(count))]
    if torch.cuda.is_available():
        # A call that is left to PyTorch may meet a bad index in its kernel, which would stop the device for good.
        with samebits.deterministic():
            outcomes = call(moved(cases, "cpu"))
        cases = [case for case, (result, _) in zip(cases, outcomes, strict=True) if torch.is_tensor(result)]
        cases = [case for case in cases if all(x.numel() for x in tree_leaves(case) if torch.is_tensor(x))]
    for case, actual, expected in zip(cases, *on_both(call, cases), strict=True):
        assert_alike(actual, expected, case)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(NAMES))
def test_opinfo_samples(name, on_both):
    from torch.testing._internal.common_methods_invocations import op_db

    checked = 0
    for op in (op for op in op_db if op.name == name):
        for dtype in {torch.float32, torch.bfloat16, torch.complex128, torch.int16} & op.supported_dtypes("cpu"):
            with_grad = dtype in op.supported_backward_dtypes("cpu") and op.supports_autograd
            for sample in op.sample_inputs("cpu", dtype, requires_grad=with_grad):
                assert_alike(*on_both(lambda: outcome(op.op, sample)), sample)  # noqa: B023
                checked += 1
    assert checked


class TestSelfCheck:
    @pytest.fixture(autouse=True)
    def unchecked(self, monkeypatch):
        monkeypatch.setattr(torch_devices, "_checked", {})

    def sums(self, target):
        ids, src = torch.zeros(3, dtype=torch.int64, device=target), torch.tensor([1e30, 1, -1e30], device=target)
        with samebits.deterministic():
            return src.new_zeros(1).index_add_(0, ids, src).item(), ops.unsorted_segment_sum(src, ids, 1).item()

    def assert_falls_back(self, target, reason):
        with pytest.warns(UserWarning, match=f"Triton kernels are not used on {target}.*, because {reason}") as caught:
            pytorchs, ours = self.sums(target)
            self.sums(target)
        assert len(caught) == 1
        assert (ours, pytorchs) == (1, 1 if target == "cpu" else 0)

    def test_it_runs_once(self, target, monkeypatch):
        checks, find_fault = [], self_check.find_fault
        monkeypatch.setattr(self_check, "find_fault", lambda device: checks.append(device) or find_fault(device))
        with warnings.catch_warnings(record=True) as caught:
            assert self.sums(target) == self.sums(target) == (1, 1)
        assert (len(checks), caught) == (1, [])

    def test_a_device_that_flushes_subnormals_is_caught(self, target, monkeypatch):
        def flushing(dst, ids, src, *rest):
            reduce_rows(dst, ids, src * (src.abs() >= np.finfo("f").tiny), *rest)

        reduce_rows = self_check.reduce_rows
        monkeypatch.setattr(self_check, "reduce_rows", flushing)
        self.assert_falls_back(target, "a sum of a tie broken by a subnormal differs")

    def test_a_wrong_hash_is_caught(self, target, monkeypatch):
        monkeypatch.setattr(self_check, "add_hash", lambda *_: None)
        self.assert_falls_back(target, "a hash differs")

    def test_a_kernel_that_cannot_run(self, target, monkeypatch):
        monkeypatch.setattr(self_check, "reduce_rows", lambda *_: 1 / 0)
        self.assert_falls_back(target, "they failed with ZeroDivisionError")

    def test_without_triton(self, target, monkeypatch):
        for name in [name for name in sys.modules if name.startswith(("samebits.kernels.triton.", "triton."))]:
            monkeypatch.delitem(sys.modules, name)
        monkeypatch.delitem(sys.modules, "samebits.frameworks.torch.backends.triton", raising=False)
        monkeypatch.setitem(sys.modules, "triton", None)
        self.assert_falls_back(target, "Triton is not installed")

    def test_an_unknown_choice_is_refused(self, monkeypatch):
        monkeypatch.setenv("SAMEBITS_KERNELS", "cuda")
        with pytest.raises(ValueError, match="SAMEBITS_KERNELS must be 'triton' or 'auto', but it is 'cuda'"):
            samebits.enable_determinism()
        assert not samebits.is_enabled()
