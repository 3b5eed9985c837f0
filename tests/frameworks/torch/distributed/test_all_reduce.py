import os
import time
from collections import Counter
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
from hard_inputs import FLOATS, KINDS, as_numpy, assert_same_bytes, hard_values
from ranks import on_ranks

from samebits.distributed import GradientSum, all_reduce
from samebits.frameworks.torch.backends.memory import tensor_from
from samebits.frameworks.torch.distributed import all_reduce as all_reduce_module
from samebits.kernels import reference
from samebits.kernels.codes import Start


def exact_sum(rows):
    flat = rows.reshape(len(rows), -1)
    ids = np.zeros(len(rows), int)
    # A lone row is added to -0, which changes only the payload of a NaN.
    start = np.full_like(flat[:1], -0.0 if flat.dtype.kind != "c" else complex(-0.0, -0.0))
    return reference.reduce_rows(start, ids, flat, "sum", Start.KEEP).reshape(rows.shape[1:])


def hard_cases(size):
    rng = np.random.default_rng(size)
    cases = [np.hstack([hard_values(rng, kind, (size, 7), name) for kind in KINDS]) for name in FLOATS]
    cases += [hard_values(rng, "wide", (size, 3, 5), name) for name in ("complex64", "int8", "uint64", "bool")]
    return cases + [hard_values(rng, "cancelling", (size, *shape), "float32") for shape in [(), (1,), (2,), (0, 3)]]


def sum_hard_cases(rank, size):
    # Several rounds, of which the last is uneven.
    all_reduce_module.ROUND_BYTES["cpu"], all_reduce_module._LEAST_PIECE_BYTES = 24, 24
    results = []
    for order in (rank, size - 1 - rank):
        tensors = [tensor_from(case[order, ...]) for case in hard_cases(size)]
        for tensor in tensors:
            assert all_reduce(tensor) is None
        results.append([as_numpy(tensor).copy() for tensor in tensors])
    return results


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_every_rank_gets_the_reference_bytes_in_either_order_of_ranks(size):
    expected = [exact_sum(case) for case in hard_cases(size)]
    for orders in on_ranks(sum_hard_cases, size):
        for results in orders:
            for actual, wanted in zip(results, expected, strict=True):
                assert_same_bytes(actual, wanted)


def sum_one_message_at_a_time(rank, size):
    """As NCCL does when PyTorch does not batch: each send and receive ends before the next begins."""

    def in_turn(operations):
        for each in operations:
            each.op(each.tensor, each.peer, tag=each.tag).wait(timedelta(seconds=20))
        return []

    dist.batch_isend_irecv = in_turn
    all_reduce_module.ROUND_BYTES["cpu"], all_reduce_module._LEAST_PIECE_BYTES = 24, 24
    all_reduce(x := torch.ones(41))
    total = GradientSum([weight := torch.zeros(9, requires_grad=True)])
    weight.grad = torch.ones(9)
    total.add()
    total.finish()
    return {*x.tolist(), *weight.grad.tolist()}


def test_messages_that_are_not_batched_do_not_deadlock():
    assert on_ranks(sum_one_message_at_a_time, 3) == [{3}] * 3


def sum_views_and_subgroups(rank, size):
    whole = torch.ones(4, 6)
    all_reduce(whole.T[::2])
    assert whole[0].tolist() == [3, 1] * 3
    all_reduce(lazy := torch.tensor([1 + 2j]).conj())
    assert lazy.item() == 3 - 6j

    weight = torch.ones(2, requires_grad=True)
    loss = weight.square().sum()
    all_reduce(weight)
    assert weight.tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()

    ends, x = dist.new_group([0, 2]), torch.tensor([10.0**rank])
    if rank == 1:
        with pytest.raises(ValueError, match="all_reduce: rank 1 is not in the group"):
            all_reduce(x, ends)
    else:
        all_reduce(x, ends)

    stock = torch.tensor([[1e30, 1.0, -1e30][rank]] * 30)
    all_reduce(ours := stock.clone())
    dist.all_reduce(stock)
    return x.item(), ours.unique().tolist(), 0 in stock


def test_views_leaves_and_subgroups_where_gloos_own_sum_is_wrong():
    assert on_ranks(sum_views_and_subgroups, 3) == [(total, [1], True) for total in (101, 10, 101)]


def count_bytes(rank, size):
    sent, start = Counter(), dist.batch_isend_irecv

    def counting(operations):
        sent.update({"sent": sum(op.tensor.nbytes for op in operations if op.op is dist.isend)})
        return start(operations)

    dist.batch_isend_irecv = counting
    all_reduce(torch.ones(3_000_000))
    return sent["sent"]


def test_it_moves_a_rings_bytes_and_one_header_to_each_rank():
    assert on_ranks(count_bytes, 4) == [2 * 3 * 12_000_000 // 4 + 3 * 96] * 4


def disagree(rank, size):
    odd = rank == 2
    for tensor, message in [
        (torch.ones(5 + odd), r"all_reduce: the ranks disagree: rank 0 has float32\[5\], and rank 2 has float32\[6\]"),
        (torch.ones((3, 2) if odd else (2, 3)), r"rank 2 has float32\[3, 2\]"),
        (torch.ones(2, dtype=torch.int32 if odd else None), r"rank 2 has int32\[2\]"),
        (torch.ones(1).expand(2) if odd else torch.ones(2), "rank 2 has an expanded tensor"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            all_reduce(tensor)
        assert (tensor == 1).all()
    with pytest.raises(TypeError, match="must be dense, with memory of its own, but it is a sparse"):
        all_reduce(torch.ones(2).to_sparse())
    with pytest.raises(RuntimeError, match=r"rank 0 has float32\[2\], and rank 2 has 1 parameters of 2 elements"):
        GradientSum([torch.ones(2, requires_grad=True)]).finish() if odd else all_reduce(torch.ones(2))
    all_reduce(x := torch.ones(1))
    return x.item()


def test_ranks_that_disagree_all_get_an_error_and_can_go_on():
    assert on_ranks(disagree, 3) == [3, 3, 3]


def die(rank, size, when, folder):
    calls, start = iter(range(99)), dist.batch_isend_irecv

    def dying(operations):
        if next(calls) == when:
            # Rank 0 is served and rank 1 is not, so that rank 0 goes on to wait for a rank that is alive.
            for work in start([op for op in operations if op.peer == 0]):
                work.wait()
            os._exit(1)
        return start(operations)

    if rank == 2:
        dist.batch_isend_irecv = dying
    with pytest.raises(RuntimeError, match=f"all_reduce: rank {rank} lost another rank"):
        all_reduce(torch.ones(1000))
    # Neither leaves, which would free the other, until both have had their error.
    Path(folder, str(rank)).touch()
    while len(os.listdir(folder)) < 2:
        time.sleep(0.01)
    return True


@pytest.mark.parametrize("when", [0, 1])
def test_a_rank_that_dies_gives_the_others_an_error(when, tmp_path):
    assert on_ranks(die, 3, when, tmp_path, dying=[2]) == [True, True]


def test_with_no_process_group_this_is_the_only_rank():
    all_reduce(x := torch.tensor([1.5, -0.0]))
    assert_same_bytes(x, np.float32([1.5, -0.0]))
    with pytest.raises(TypeError, match=r"tensor must be a torch\.Tensor, but it is a ndarray"):
        all_reduce(np.ones(2))
    with pytest.raises(TypeError, match="group must be a process group or None"):
        all_reduce(x, dist.ReduceOp.SUM)
