"""A kernel's race shows in every check, and only where PyTorch's own kernel can race."""

import itertools
import random

import pytest
import torch
import torch.nn.functional as F
from torch.testing._internal.two_tensor import TwoTensor

import samebits
from samebits.frameworks.torch.tracing import racy_kernels
from samebits.testing import assert_deterministic


@pytest.fixture
def on_schedule(traced):
    """Calls a function under tracing, with a schedule and two threads."""
    torch.set_num_threads(2)

    def call(schedule, function):
        with traced(schedule):
            return function()

    return call


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype)


def ids(limit, *shape):
    return torch.randint(-limit, limit, shape, generator=torch.Generator().manual_seed(limit))


def put(shape, indices, values, accumulate=False):
    return lambda: torch.ops.aten.index_put(randn(*shape, dtype=values.dtype), indices, values, accumulate)


def unpool(*shape, memory_format=torch.contiguous_format):
    values = randn(*shape, 9, 9).contiguous(memory_format=memory_format)
    return lambda: F.max_unpool2d(values, ids(10, *shape, 9, 9).abs(), 2)


RACY = {
    "sum": put((50, 8), [ids(50, 4096)], randn(4096, 8), True),
    "sum in place": lambda: randn(100, 16)[::2, 3:11].index_put_([ids(50, 4096)], randn(4096, 8), True),
    "overwrite": put((50,), [ids(50, 3001)], randn(3001, dtype=torch.float64)),
    "float8": put((50,), [ids(50, 3001).int()], randn(3001, dtype=torch.float8_e5m2)),
    "two axes apart": put((5, 3, 7), [ids(5, 40, 1), None, ids(7, 50)], randn(40, 50, 3)),
    "a batch that splits": put((3, 50), [None, ids(50, 2000)], randn(3, 2000)),
    "one value a row": put((50, 4), [ids(50, 2000)], randn(2000, 1)),
    "a mask of one": put((3, 50), [torch.tensor([False, True, False]), ids(50, 4000)], randn(4000)),
    "put sum": lambda: randn(7, 9).T.put_(ids(63, 32768), randn(256, 128).T, True),
    "put": lambda: randn(7, 9).put(ids(63, 4000), randn(4000)),
    "index_copy": lambda: randn(51, 8).index_copy_(0, ids(50, 4097).abs(), randn(4097, 8)),
    "unpool": unpool(1, 3),
    "unpool, channels last": unpool(3, 2, memory_format=torch.channels_last),
}
REPEATABLE = {
    "a small sum": put((50,), [ids(50, 32767)], randn(32767), True),
    "a float64 sum": put((50,), [ids(50, 40000)], randn(40000, dtype=torch.float64), True),
    "whole numbers": lambda: torch.zeros(50).index_put_([ids(50, 40000)], randn(40000).round(), True),
    "two terms each": put((20000,), [torch.arange(20000).repeat_interleave(2)], randn(40000), True),
    "a small overwrite": put((50,), [ids(50, 3000)], randn(3000)),
    "equal values": put((50,), [ids(50, 4000)], randn(50)[ids(50, 4000)]),
    "no repeats": put((4000,), [torch.arange(4000).flip(0)], randn(4000)),
    "a batch for each thread": put((4, 50), [None, ids(50, 10000)], randn(4, 10000), True),
    "columns for each thread": put((50, 4), [ids(50, 10000)], randn(4, 10000).T, True),
    "a small index_copy": lambda: randn(51, 8).index_copy_(0, ids(50, 4096).abs(), randn(4096, 8)),
    "a plane for each thread": unpool(1, 2),
    "an image for each thread": unpool(2, 3, memory_format=torch.channels_last),
    "index_add": lambda: randn(51, 8).index_add(0, ids(50, 9000).abs(), randn(9000, 8)),
}


def bits(tensor):
    return tensor.contiguous().view({1: torch.uint8, 4: torch.int32, 8: torch.int64}[tensor.itemsize])


@pytest.mark.parametrize("name", RACY)
def test_two_schedules_give_two_results_that_the_kernel_can_give(on_schedule, name):
    call = RACY[name]
    forwards, backwards, real = on_schedule(1, call), on_schedule(2, call), call()
    assert not torch.equal(bits(forwards), bits(backwards))
    assert torch.equal(bits(backwards), bits(on_schedule(2, call)))
    if "sum" in name:
        torch.testing.assert_close(backwards, real, atol=1e-3, rtol=0)
    else:
        assert ((bits(real) == bits(forwards)) | (bits(real) == bits(backwards))).all()
    torch.set_num_threads(1)
    for serial in (call(), on_schedule(2, call)):
        assert torch.equal(bits(serial), bits(forwards))


@pytest.mark.parametrize("name", REPEATABLE)
def test_a_call_that_cannot_race_keeps_its_bits(on_schedule, name):
    call = REPEATABLE[name]
    for schedule in (1, 2):
        assert torch.equal(bits(on_schedule(schedule, call)), bits(call()))


def test_deterministic_kernels_keep_their_bits(on_schedule):
    def assert_kept(names):
        for name in names:
            assert torch.equal(bits(on_schedule(2, RACY[name])), bits(RACY[name]())), name

    with samebits.deterministic():
        assert_kept(RACY)
        # The exact kernels stay when a library turns PyTorch's switch off.
        torch._C._set_deterministic_algorithms(False)
        assert_kept(["sum", "overwrite", "put sum", "index_copy"])
    torch._C._set_deterministic_algorithms(True)
    try:
        assert_kept(["sum", "overwrite", "put sum", "index_copy"])
    finally:
        torch._C._set_deterministic_algorithms(False)


def test_without_a_schedule_nothing_is_reordered(on_schedule, monkeypatch):
    monkeypatch.setattr("samebits.frameworks.torch.tracing.races.run_on_schedule", None)
    torch.testing.assert_close(on_schedule(0, RACY["sum"]), RACY["sum"](), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("indices", "values"),
    [([ids(60, 40000)], randn(40000)), ([ids(50, 40000)], randn(39999)), ([randn(40000)], randn(40000))],
    ids=["out of range", "shapes", "type"],
)
def test_an_invalid_call_raises_pytorchs_error(on_schedule, indices, values):
    def error_of(run):
        with pytest.raises((IndexError, RuntimeError)) as caught:
            run(lambda: torch.zeros(50).index_put_(indices, values, True))
        return caught.type, "".join(filter(str.isalpha, str(caught.value)))

    assert error_of(lambda call: on_schedule(2, call)) == error_of(lambda call: call())


def test_the_walk_is_in_the_order_of_pytorchs_loops():
    """An elementwise op lays its result out in the order of its loops."""
    draw, memory = random.Random(0), torch.zeros(2000)
    for _ in range(500):
        shape = [draw.randint(2, 4) for _ in range(draw.randint(1, 4))]
        operands = [memory.as_strided(shape, [draw.choice([0, 0, 1, 5, 25, 125]) for _ in shape]) for _ in range(3)]
        result = torch.addcmul(*operands)
        strides = [result.stride(axis) for axis in racy_kernels.walk_order(operands)]
        assert all(outer > inner for outer, inner in itertools.pairwise(strides))


def test_a_race_inside_a_subclass_shows(on_schedule):
    def call():
        pair = TwoTensor(randn(50), randn(50))
        return pair.index_put([ids(50, 4000)], TwoTensor(randn(4000), randn(4000))).b

    assert not torch.equal(on_schedule(1, call), on_schedule(2, call))


def test_a_function_with_a_race_fails_its_assertion():
    torch.set_num_threads(2)
    with pytest.raises(AssertionError, match="racy-kernel"):
        assert_deterministic(RACY["sum"], runs=2)
