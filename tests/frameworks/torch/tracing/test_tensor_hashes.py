import math
import random
from contextlib import closing

import pytest
import torch

from samebits.frameworks.torch.backends.cpu import EXCHANGE
from samebits.frameworks.torch.tracing.storage_notes import is_whole
from samebits.frameworks.torch.tracing.tensor_hashes import hash_ordinary, hash_plain
from samebits.kernels._native import text_of_list
from samebits.trace import format
from samebits.trace.hashes import describe
from samebits.trace.later import Later
from samebits.trace.reader import Trace

pytestmark = pytest.mark.skipif(not EXCHANGE, reason="this PyTorch has no table of DLPack functions")

VIEWS = [
    lambda x: x,
    lambda x: x[2, 3, 1],
    lambda x: x[1:],
    lambda x: x[0].t(),
    lambda x: x[0, :, :7].t(),
    lambda x: x.permute(2, 0, 1),
    lambda x: x.transpose(1, 2)[::2, :, 1::3],
    lambda x: x[0, :1].expand(5, 4, 8),
    lambda x: x[:, None, 2:3].diagonal(),
]


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.int16, torch.int32, torch.int64, torch.half, torch.bfloat16, torch.float, torch.double]
)
def test_the_quick_hash_is_the_general_one(dtype):
    whole = torch.randint(-2, 3, (3, 5, 8), generator=torch.Generator().manual_seed(0)).to(dtype)
    for tensor in [*(view(whole) for view in VIEWS), whole.repeat(3000, 1, 1)]:
        (digest, label, size, is_contiguous), notes, stored = hash_ordinary(tensor, 2)
        assert (digest, label) == (hash_plain(tensor, 1), describe(dtype, tensor.shape).label)
        assert notes is tensor.untyped_storage().__dict__
        assert (size == stored, is_contiguous) == (is_whole(tensor), tensor.is_contiguous())


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_other_values_are_left_to_the_general_hash():
    freed = torch.ones(100)[50:]
    freed.untyped_storage().resize_(0)
    others = [3, None, freed, torch.ones(0), torch.ones(2, dtype=torch.cfloat), torch.ones(2, device="meta")]
    others += [torch.eye(2).to_sparse(), torch.eye(2).to_sparse_csr(), torch.nested.nested_tensor([torch.ones(2)])]
    others += [torch._efficientzerotensor(3), torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint32)]
    assert [hash_ordinary(value, 1) is None for value in others] == [True] * len(others)


def test_a_lazily_negated_view_is_hashed_by_its_values(traced, tmp_path):
    x = torch.arange(4.0)
    lazy, real, into = torch._neg_view(x), -x, torch.zeros(4)
    with traced() as recorder:
        into.copy_(lazy)
        into.copy_(real)
        torch._neg_view(into).copy_(real)
        recorder.finish()
    assert len({(op.inputs, op.outputs) for op in ops_in(tmp_path, "aten.copy_")}) == 1


def ops_in(folder, name):
    with closing(Trace(str(folder / "a.trace"))) as trace:
        stream = trace.streams()["main"]
        ops = [op for at in range(stream.length) if (op := trace.op(stream, at)).name == name]
    assert len(ops) > 1
    return ops


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: x.t(),
        lambda x: x.view(32, 128),
        lambda x: x.t().mul_(2).t(),
        lambda x: (x[3].add_(1), x)[1],
        lambda x: (x.numpy().fill(7), x)[1],
    ],
)
def test_an_input_is_known_by_its_last_write_only_while_that_is_its_true_hash(traced, tmp_path, change):
    with traced() as recorder:
        x = change(torch.arange(4096.0).view(64, 64) + 1)
        x.sum()
        # What NumPy shares is always hashed anew.
        torch.from_numpy(x.clone().numpy().copy()).sum()
        recorder.finish()
    assert len({op.inputs for op in ops_in(tmp_path, "aten.sum")}) == 1


def test_the_text_of_an_ops_inputs_is_their_repr():
    rng = random.Random(0)
    values = [0, -1, 2**63 - 1, 2**63, -(2**63), 10**30, True, None, 0.0, -0.0, math.nan, math.inf, 1e22, 1j]
    values += ["é\ud800", torch.float32, *(rng.random() * 10 ** rng.randint(-20, 20) for _ in range(200))]
    for items in (rng.choices(values, k=rng.randrange(8)) for _ in range(2000)):
        assert text_of_list(items, Later) == repr(items).encode()
    assert text_of_list([1, Later()], Later) is None


def test_the_quick_way_for_simple_ops_gives_the_rows_of_the_general_one(traced, tmp_path):
    def rows(dump_at):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(200, 100), torch.nn.LayerNorm(100), torch.nn.GELU())
        optimizer = torch.optim.Adam(model.parameters())
        # An op's values may be wanted only on the general way.
        with traced(dump_at=dump_at) as recorder:
            for _ in range(2):
                hidden = model(torch.randn(30, 200) + torch.empty(200).fill_(1))
                hidden[3:5].mul_(2)
                (hidden.t() @ hidden).sum(0).mean().backward()
                optimizer.step()
            recorder.finish()
        with closing(Trace(str(tmp_path / "a.trace"))) as trace:
            stream = trace.streams()["main"]
            found = [trace.op(stream, at) for at in range(stream.length)]
        (tmp_path / "a.trace").unlink()
        format.create(str(tmp_path / "a.trace"))
        return [(op.name, op.shape, op.inputs, op.outputs, op.flags) for op in found]

    quick = rows(-1)
    assert len(quick) > 100
    assert quick == rows(10**9)
