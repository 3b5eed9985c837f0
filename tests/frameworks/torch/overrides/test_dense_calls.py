"""The short way for dense CPU tensors gives the bytes and the errors of the general way."""

import random

import pytest
import torch

import samebits
from samebits.frameworks.torch.backends import cpu
from samebits.frameworks.torch.overrides.arguments import TYPES

OPS = {
    "index_add_": lambda dst, index, src: dst.index_add_(0, index, src),
    "index_copy_": lambda dst, index, src: dst.index_copy_(0, index, src),
    "scatter_add_": lambda dst, index, src: dst.scatter_add_(-1, index, src),
    "index_put_": lambda dst, index, src: dst.index_put_((index,), src),
    "accumulating index_put_": lambda dst, index, src: dst.index_put_((index,), src, True),
    "put_": lambda dst, index, src: dst.put_(index, src),
    "accumulating put_": lambda dst, index, src: dst.put_(index, src, True),
}
each_op = pytest.mark.parametrize("op", OPS.values(), ids=OPS)
ODD_TYPES = [torch.uint16, torch.uint4, torch.int4, torch.float8_e5m2, torch.bits8]


def random_call(seed):
    """Mostly a valid call on dense tensors, and otherwise one that is off in a single way."""
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    dtype = rng.choice([*sorted(TYPES, key=str) * 3, *ODD_TYPES])
    rows, count, row = rng.randint(1, 6), rng.randint(1, 9), rng.choice([(), (), (), (1,), (3,), (2, 2)])

    def tensor(*shape, dtype=dtype):
        values = torch.randn(2, *shape, generator=generator) * 50
        return (values.to(torch.uint8).view(dtype) if dtype in ODD_TYPES[1:] else values.to(dtype))[1]

    dst, src, index = tensor(rows, *row), tensor(count, *row), torch.randint(rows, (count,), generator=generator)
    changes = [
        lambda: (dst, index.int(), src),
        lambda: (dst, index - rng.randint(1, rows), src),
        lambda: (dst, index + 1, src),
        lambda: (dst, index.to(rng.choice([torch.uint8, torch.bool, torch.int16, torch.float32])), src),
        lambda: (dst, index[:, None], src),
        lambda: (dst, index[0], src[:1]),
        lambda: (dst, index[1:], src),
        lambda: (dst, index[:0], src[:0]),
        lambda: (dst, index, src[:1]),
        lambda: (dst, index, src[None]),
        lambda: (dst, index, tensor(count, *row[:-1], 4)),
        lambda: (dst, index, tensor(count, *row, dtype=torch.float64)),
        lambda: (dst, index, tensor(2 * count, *row)[::2]),
        lambda: (dst, index[:1].expand(count), src),
        lambda: (tensor(2 * rows, *row)[::2], index, src),
        lambda: (dst[:1].expand(dst.shape), index, src),
        lambda: (dst, index[:1], dst[-1:]),
        lambda: (dst.reshape(-1)[0], index * 0, src),
        lambda: (dst.conj(), index, torch._neg_view(src) if src.dtype is torch.float32 else src.conj()),
    ]
    return rng.choice(changes)() if rng.random() < 0.6 else (dst, index, src)


def outcome(op, seed):
    dst, index, src = random_call(seed)
    try:
        result = op(dst, index, src) is dst
    except (RuntimeError, IndexError) as error:
        result = repr(error)
    return result, bytes(dst.untyped_storage().tolist())


@each_op
@pytest.mark.filterwarnings("ignore")
def test_random_calls_end_as_they_do_the_general_way(op, monkeypatch):
    taken, scatter_dense = [], cpu.scatter_dense
    monkeypatch.setattr(cpu, "scatter_dense", lambda *args: taken.append(scatter_dense(*args)) or taken[-1])
    samebits.enable_determinism()
    short = [outcome(op, seed) for seed in range(600)]
    assert sum(taken) > 80
    monkeypatch.setattr(cpu, "EXCHANGE", False)
    taken.clear()
    for seed, found in enumerate(short):
        assert found == outcome(op, seed), seed
    assert not any(taken)


@each_op
@pytest.mark.parametrize("freed", range(3))
@pytest.mark.parametrize("offset", [0, 4])
def test_a_tensor_whose_storage_was_freed_is_refused(op, freed, offset):
    tensors = [torch.zeros(offset + 4, dtype=dtype)[offset:] for dtype in (torch.float32, torch.int64, torch.float32)]
    tensors[freed].untyped_storage().resize_(0)
    samebits.enable_determinism()
    with pytest.raises(RuntimeError, match=r"has no memory|out of bounds for storage|not allocated"):
        op(*tensors)


@each_op
def test_a_copy_on_write_destination_is_parted_from_its_twin(op):
    twin = torch.zeros(3)
    dst = twin._lazy_clone()
    samebits.enable_determinism()
    op(dst, torch.tensor([1]), torch.ones(1))
    assert (dst.tolist(), twin.tolist()) == ([0, 1, 0], [0, 0, 0])
