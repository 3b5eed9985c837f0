"""What the tracer sees of values that no plain op holds or writes: subclasses, extensions and large buffers."""

import copy
import ctypes
import itertools
from importlib.machinery import ExtensionFileLoader

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map_only

from samebits.frameworks.torch.tracing import outside_writes, storage_notes, tensor_hashes, uninitialized
from samebits.testing import assert_deterministic

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
# It gives another number in each run.
_runs = itertools.count(2)


def report_on(function):
    with pytest.raises(AssertionError) as caught:
        assert_deterministic(function, runs=2)
    return str(caught.value)


def line_of(function, offset=0):
    return f"test_memory.py:{function.__code__.co_firstlineno + offset} "


class Wrapper(torch.Tensor):
    """A subclass that keeps its values in a NumPy array inside a list, and does not declare them."""

    def __new__(cls, inner):
        made = cls._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        made.kept = [inner.numpy()]
        return made

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return cls(op(*tree_map_only(cls, lambda x: torch.from_numpy(x.kept[0]), args), **kwargs or {}))


class WithMemory(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        with torch._C._DisableTorchDispatch():
            return op(*args, **kwargs or {}).as_subclass(cls)


class Named(torch.Tensor):
    pass


KINDS = {
    "masked": lambda x: torch.masked.masked_tensor(x, x > 0),
    "wrapper": Wrapper,
    "with memory": lambda x: torch.Tensor._make_subclass(WithMemory, x),
    "named": lambda x: x.as_subclass(Named),
    "jagged": lambda x: torch.nested.as_nested_tensor([x, x[:1]], layout=torch.jagged),
    "nested": lambda x: torch.nested.as_nested_tensor([x, x[:1]]),
    "sparse": torch.Tensor.to_sparse,
    "compressed": torch.Tensor.to_sparse_csr,
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_difference_inside_any_kind_of_tensor_is_found_at_its_line(kind):
    def scale(factor=None):
        x = KINDS[kind](torch.ones(2, 2))
        x * (factor or next(_runs))

    assert line_of(scale, 2) in report_on(scale)
    assert_deterministic(scale, 3, runs=2)


def test_quantized_tensors_are_compared_but_not_while_empty():
    def quantize(scale=None):
        torch._empty_affine_quantized([999], scale=1, zero_point=0, dtype=torch.quint8).clone()
        copy.deepcopy(torch.quantize_per_tensor(torch.ones(999), 1 + 0.001 * (scale or next(_runs)), 0, torch.quint8))

    assert_deterministic(quantize, 3, runs=3)
    assert line_of(quantize, 2) in report_on(quantize)


def test_a_subclass_may_leave_its_own_empty_memory_unwritten():
    def allocate():
        rows = torch.empty_like(KINDS["jagged"](torch.ones(50, 4)))
        assert uninitialized.allocation_of(rows._values)
        rows.clone()

    assert_deterministic(allocate, runs=2)


def fill(address):
    ctypes.memset(address, next(_runs) % 60, 2)


ADDRESSES = {
    "data_ptr": lambda x: x.data_ptr(),
    "storage": lambda x: x.untyped_storage().data_ptr(),
    "numpy": lambda x: x.numpy().ctypes.data,
    "asarray": lambda x: np.asarray(x).ctypes.data,
    "dlpack": lambda x: np.from_dlpack(x).ctypes.data,
}


@pytest.mark.parametrize("way", ADDRESSES)
@pytest.mark.parametrize(("make", "size"), [(torch.zeros, 10), (torch.zeros, 100_000), (torch.empty, 100_000)])
def test_a_write_through_an_address_is_found_at_the_line_that_took_it(make, size, way):
    def write():
        x = make(size)
        fill(ADDRESSES[way](x[3:]))
        x.data_ptr()
        x.clone()

    report = report_on(write)
    assert line_of(ADDRESSES[way]) in report
    assert "racy-kernel" not in report


def test_an_address_that_is_only_looked_at_adds_nothing():
    def look():
        x = torch.zeros(100_000)
        if next(_runs) % 2:
            x.data_ptr()
        x.add_(1).sum()

    assert_deterministic(look, runs=2)


@pytest.mark.parametrize("way", ADDRESSES)
def test_a_write_through_an_old_address_is_not_blamed_on_the_next_op(way):
    def write():
        x = torch.zeros(100_000)
        address = ADDRESSES[way](x)
        x.add_(1)
        fill(address)
        x * 2

    report = report_on(write)
    assert "racy-kernel" not in report


@torch.library.custom_op("test::secretly_fill", mutates_args=())
def secretly_fill(x: torch.Tensor) -> None:
    fill(x.data_ptr())


def test_a_write_that_a_custom_op_does_not_declare_is_not_blamed_on_the_next_op():
    def write():
        secretly_fill(x := torch.zeros(100_000))
        x * 2

    report = report_on(write)
    assert "racy-kernel" not in report


def test_a_compiled_module_that_takes_tensors_may_write_to_any(traced):
    storage = torch.zeros(3).untyped_storage()
    with traced():
        outside_writes._look_at_extension(ExtensionFileLoader("other", np.random.mtrand.__file__))
        assert not storage_notes.is_exposed(storage)
        outside_writes._look_at_extension(ExtensionFileLoader("other", torch._C.__file__))
        assert storage_notes.is_exposed(storage)
    assert not storage_notes.is_exposed(storage)


WRITES = {
    "slice": lambda buffer, at, row: buffer.__setitem__(int(at), row[0]),
    "index": lambda buffer, at, row: buffer.__setitem__(at, row),
    "index_copy_": lambda buffer, at, row: buffer.index_copy_(0, at, row),
    "scatter_": lambda buffer, at, row: buffer.scatter_(0, at.expand(1, 100), row),
    "put_": lambda buffer, at, row: buffer.put_(at * 100 + torch.arange(100), row),
    "index_add_": lambda buffer, at, row: buffer.index_fill_(0, at, 0).index_add_(0, at, row),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_buffer_that_is_filled_row_by_row_is_read_only_where_it_is_used(name, monkeypatch):
    sizes = []
    hash_memory, holds_poison = tensor_hashes.hash_memory, uninitialized.holds_poison
    monkeypatch.setattr(tensor_hashes, "hash_memory", lambda *args: sizes.append(args[1]) or hash_memory(*args))
    monkeypatch.setattr(uninitialized, "holds_poison", lambda x, n: sizes.append(x.nbytes) or holds_poison(x, n))

    def replay(last=None):
        buffer = torch.empty(2000, 100)
        for at in range(5):
            WRITES[name](buffer, torch.tensor([at]), torch.full((1, 100), float(at)))
            buffer[torch.arange(at + 1)].sum()
        row = np.full((1, 100), last or next(_runs), np.float32)
        WRITES[name](buffer, torch.tensor([9]), torch.from_numpy(row))

    assert_deterministic(replay, 1, runs=2)
    assert 0 < max(sizes) <= 2000
    assert "diverged" in report_on(replay)


def test_an_unwritten_row_of_a_large_buffer_is_still_found():
    def read():
        buffer = torch.empty(2000, 100)
        buffer[torch.tensor([0])] = torch.ones(100)
        buffer[torch.tensor([0, 1])].sum()

    def add():
        torch.empty(2000, 100).index_add_(0, torch.tensor([0]), torch.ones(1, 100))

    for function in (read, add):
        assert "uninitialized-memory" in report_on(function)
