"""With determinism on, PyTorch's own functions and gradients meet the numerical contract."""

import mmap

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hard_inputs import FLOATS, as_numpy, assert_same_bytes
from scatter_calls import ADDS, LOOKUPS, hard_case, spread

import samebits
from samebits.frameworks.torch.backends.memory import tensor_from
from samebits.kernels import reference
from samebits.kernels.codes import Start

NO_RESERVE = 0x4000
pytestmark = pytest.mark.filterwarnings("ignore:.*(beta|deprecated)")


@pytest.mark.parametrize("type_name", [*FLOATS, "complex64", "int16", "bool"])
def test_every_form_of_sum(type_name):
    samebits.enable_determinism()
    for kind in ("wide", "ties", "cancelling", "not-finite", "zeros"):
        case = hard_case(kind, type_name)
        expected = reference.reduce_rows(*case, "sum", Start.KEEP)
        for name, add in ADDS.items():
            assert_same_bytes(add(*map(tensor_from, case)), expected, (name, kind))


@pytest.mark.parametrize("type_name", FLOATS)
@pytest.mark.parametrize("lookup", LOOKUPS.values(), ids=LOOKUPS)
def test_gradients_of_lookups(lookup, type_name):
    samebits.enable_determinism()
    for kind in ("normal", "ties", "cancelling"):
        case = hard_case(kind, type_name)
        x, ids, src = map(tensor_from, case)
        lookup(x.requires_grad_(), ids, src).backward(src)
        assert_same_bytes(x.grad, reference.reduce_rows(*case, "sum", Start.FRESH), kind)


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize(("reduce", "reduction"), [("prod", "prod"), ("amin", "min"), ("amax", "max")])
def test_other_reductions(reduce, reduction, include_self):
    samebits.enable_determinism()
    for kind in ("normal", "zeros", "not-finite"):
        case = hard_case(kind, "float32")
        dst, ids, src = map(tensor_from, case)
        expected = reference.reduce_rows(*case, reduction, Start.KEEP if include_self else Start.RESET)
        assert_same_bytes(dst.index_reduce(0, ids, src, reduce, include_self=include_self), expected)
        assert_same_bytes(dst.scatter_reduce(0, spread(ids, src), src, reduce, include_self=include_self), expected)
        by_lengths = torch.segment_reduce(src[ids.argsort()], reduction, lengths=ids.bincount(minlength=6))
        assert_same_bytes(by_lengths, reference.reduce_rows(*case, reduction, Start.FRESH))


def test_weighted_bincount_and_alpha():
    dst, ids, src = hard_case("normal", "float32")
    samebits.enable_determinism()
    counted = torch.bincount(tensor_from(ids), tensor_from(src[:, 0]), minlength=6)
    assert_same_bytes(counted, reference.reduce_rows(dst, ids, src, "sum", Start.FRESH)[:, 0])
    expected = reference.reduce_rows(dst, ids, np.float32(0.1) * src, "sum", Start.KEEP)
    assert_same_bytes(tensor_from(dst).index_add_(0, tensor_from(ids), tensor_from(src), alpha=0.1), expected)
    assert_same_bytes(samebits.ops.index_add(dst, 0, ids, src, alpha=0.1), expected)


def test_embedding_padding_and_frequency():
    dst, ids, src = hard_case("normal", "float32")
    expected = (
        reference.reduce_rows(dst, ids, src, "sum", Start.FRESH)
        / np.float32(np.bincount(ids, minlength=6).clip(1))[:, None]
    )
    expected[2] = 0
    samebits.enable_determinism()
    for lookup in (
        F.embedding,
        lambda ids, *args, **kwargs: F.embedding_bag(ids[:, None], *args, mode="sum", **kwargs),
    ):
        table = tensor_from(dst).requires_grad_()
        lookup(tensor_from(ids), table, padding_idx=2, scale_grad_by_freq=True).backward(tensor_from(src))
        assert_same_bytes(table.grad, expected)


def _reducing(reduce):
    return lambda dst, ids, src: dst.scatter_reduce(0, spread(ids, src), src, reduce)


@pytest.mark.parametrize(
    "call",
    [*ADDS.values(), _reducing("prod"), _reducing("mean")],
    ids=[*ADDS, "scatter_reduce prod", "scatter_reduce mean"],
)
def test_row_order_and_threads_change_stock_but_not_ours(call):
    generator = torch.Generator().manual_seed(0)
    src = torch.exp(0.01 * torch.randn(20_000, 16, generator=generator))
    ids = torch.randint(50, (20_000,), generator=generator)

    def results():
        found = set()
        for threads in (1, 2, 2, 5):
            torch.set_num_threads(threads)
            order = torch.randperm(len(ids), generator=generator)
            result = call(torch.ones(50, 16), ids[order], src[order])
            assert result.isfinite().all()
            assert result.all()
            found.add(as_numpy(result).tobytes())
        return found

    assert len(results()) > 1
    with samebits.deterministic():
        assert len(results()) == 1


def test_ties_go_to_the_first():
    x = torch.tensor([[5.0, 0.0, -0.0, 0.0, -0.0, -1.0, 0.0], [1.0, np.nan, 1.0, 1.0, -np.nan, 1.0, 0.0]])
    samebits.enable_determinism()
    for module in (torch, samebits.ops):
        assert module.median(x, 1).indices.tolist() == [1, 1]
        assert module.kthvalue(x, 4).indices.tolist() == [1, 0]
        assert module.kthvalue(x, 7).indices.tolist() == [0, 1]
        assert_same_bytes(module.median(-x[0]), -x[0, 1])
    assert x.nanmedian(1).indices.tolist() == [1, 0]


def test_flush_to_zero_changes_nothing_and_is_left_on():
    dst, ids, src = hard_case("subnormal", "float32")
    tensors = tensor_from(ids), tensor_from(src)
    samebits.enable_determinism()

    def results():
        mean = tensor_from(dst).index_reduce_(0, *tensors, "mean")
        return np.stack([as_numpy(tensor_from(dst).index_add_(0, *tensors, alpha=0.75)), as_numpy(mean)])

    expected = results()
    assert torch.set_flush_denormal(True)
    try:
        actual = results()
        assert torch.tensor(2.0**-126) / 2 == 0
    finally:
        torch.set_flush_denormal(False)
    assert_same_bytes(actual, expected)


class TestPutAndTake:
    @pytest.fixture(autouse=True)
    def on(self):
        samebits.enable_determinism()

    def test_the_last_write_wins_in_row_major_order(self):
        index, source = torch.tensor([[0, -3], [0, 2]]).T, torch.tensor([1j, 2j, 3j, 4j])
        assert torch.zeros(3, dtype=torch.complex64).put_(index, source).tolist() == [3j, 0, 4j]

    def test_scalars_and_empty_tensors(self):
        assert torch.tensor(1.0).put_(torch.tensor(-1), torch.tensor(5.0), True) == 6
        nothing = torch.tensor([], dtype=torch.long)
        assert torch.ones(2).put_(nothing, torch.ones(0, 3)).tolist() == [1, 1]
        assert torch.ones(0).put_(nothing, torch.ones(0)).shape == torch.ones(0).take(nothing).shape == (0,)
        with pytest.raises(IndexError):
            torch.ones(0).put_(torch.tensor([0]), torch.ones(1))

    @pytest.mark.parametrize("accumulate", [False, True])
    def test_a_huge_strided_destination_is_neither_copied_nor_scanned(self, accumulate):
        # A terabyte of pages that do not exist until touched: a copy or a scan could not finish.
        memory = mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | NO_RESERVE)
        whole = torch.frombuffer(memory, dtype=torch.float32).view(1 << 19, 1 << 19)
        whole.T[::2].put_(torch.tensor([1, -1, 1]), torch.tensor([1.0, 2.0, 4.0]), accumulate)
        assert (whole[1, 0], whole[-1, -2]) == (4 + accumulate, 2)

    def test_overlapping_inputs_are_refused(self):
        x, index = torch.arange(8), torch.tensor([0, 1])
        for dst, places, source in [(x, index, x[:2]), (x, x[:2], index), (x[::2], index, x[:4:2])]:
            with pytest.raises(RuntimeError, match="single memory location"):
                dst.put_(places, source)
        with pytest.raises(RuntimeError, match="single memory location"):
            x[:1].expand(3).put_(index, index)
        assert x[::2].put_(index, x[1:4:2]).tolist() == [1, 3, 4, 6]

    def test_the_gradient_when_source_and_index_differ_in_shape(self):
        x, source = torch.randn(5, dtype=torch.double), torch.randn(2, 2, dtype=torch.double)
        for put in (torch.put, samebits.ops.put):
            call = lambda x, source: put(x, torch.tensor([4, 0, -1, 2]), source, True)  # noqa: B023, E731
            assert torch.autograd.gradcheck(call, (x.requires_grad_(), source.requires_grad_()))


def test_a_source_that_shares_memory_is_read_before_it_is_written():
    samebits.enable_determinism()
    x = torch.arange(8.0)
    x[::2].index_copy_(0, torch.tensor([1, 2, 3]), x[:6:2])
    assert x.tolist() == [0, 1, 0, 3, 2, 5, 4, 7]


def test_tensors_stay_resizable_and_versions_are_counted():
    samebits.enable_determinism()
    x, src = torch.zeros(3, requires_grad=True).exp(), torch.ones(2)
    x.index_add_(0, torch.tensor([0, 0]), src)
    assert src.resize_(100).shape == (100,)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        x.sum().backward()
