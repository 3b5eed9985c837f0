import copy
import os
import threading

import numpy as np
import pytest
import torch
import torch.distributed as dist
from hard_inputs import assert_same_bytes
from ranks import on_ranks
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import DDPCommHookType, register_ddp_comm_hook
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.nn.parallel import DistributedDataParallel as DDP

import samebits
from samebits import ops
from samebits.distributed import ddp_hook
from samebits.frameworks.torch.distributed import ddp_hook as hook_module


def new_model(dtype=torch.float32):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(20, 300), nn.Tanh(), nn.Linear(300, 30), nn.Tanh(), nn.Linear(30, 1)).to(dtype)


def gradients(net, share, steps=2):
    """DDP lays its buckets out anew after the first step."""
    x = torch.randn(8, 20, generator=torch.Generator().manual_seed(share)).to(next(net.parameters()).dtype)
    for _ in range(steps):
        net.zero_grad()
        net(x).real.sum().backward()
    return torch.cat([p.grad.flatten() for p in net.parameters() if p.grad is not None])


def exact_mean(size, dtype=torch.float32):
    each = torch.stack([gradients(new_model(dtype), share) for share in range(size)])
    return ops.unsorted_segment_mean(each, [0] * size, 1)[0]


def is_exact(net, rank, size):
    return torch.equal(gradients(net, rank), exact_mean(size))


def hooked(model, group=None, **options):
    net = DDP(model, process_group=group, **options)
    net.register_comm_hook(group, ddp_hook)
    return net


def vary_buckets_and_ranks(rank, size):
    for dtype in (torch.float32, torch.bfloat16, torch.complex64):
        expected = exact_mean(size, dtype)
        for share, options in [
            (rank, {}),
            (size - 1 - rank, {"bucket_cap_mb": 0.001}),
            ((rank + 1) % size, {"bucket_cap_mb": 0.03, "gradient_as_bucket_view": True}),
            (rank, {"bucket_cap_mb": 0.001, "find_unused_parameters": True}),
            (rank, {"static_graph": True}),
        ]:
            assert_same_bytes(gradients(hooked(new_model(dtype), **options), share), expected, (dtype, options))
    pair = dist.new_group([0, 1][:size])
    assert rank > 1 or is_exact(hooked(new_model(), pair), rank, min(size, 2))
    return torch.equal(*(gradients(DDP(new_model()), share) for share in (rank, (rank + 1) % size)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("size", [1, 3])
def test_the_exact_mean_for_any_buckets_and_order_of_ranks_unlike_stock(size):
    assert on_ranks(vary_buckets_and_ranks, size) == [size == 1] * size


def overlap(rank, size):
    """The first layer's gradient and the last layer's reduction each wait for the other to be under way."""
    net, reduce = hooked(new_model(), bucket_cap_mb=0.001), hook_module.reduce_in_place
    asked, reduced = threading.Event(), threading.Event()
    gradients(net, rank)
    seen = []
    hook_module.reduce_in_place = lambda *args: (seen.append(asked.wait(30)), reduce(*args), reduced.set())
    net.module[0].weight.register_hook(lambda _: asked.set() or seen.append(reduced.wait(30)))
    gradients(net, rank, steps=1)
    return len(seen) > 2 and all(seen)


def test_reducing_overlaps_with_the_backward_pass():
    assert on_ranks(overlap, 2) == [True, True]


def get_the_hook(rank, size):
    before = DDP(new_model())
    found = {"without determinism": is_exact(before, rank, size)}
    with samebits.deterministic():
        net = DDP(new_model())
        found |= {"made before": is_exact(before, rank, size), "made after": is_exact(net, rank, size)}
        found["a copy"] = is_exact(copy.deepcopy(net), rank, size)
        found["compiled"] = is_exact(torch.compile(DDP(new_model()), backend="eager"), rank, size)

        own, builtin, late = DDP(new_model()), DDP(new_model()), DDP(new_model())
        own.register_comm_hook(None, noop_hook)
        builtin._register_builtin_comm_hook(dist.BuiltinCommHookType.ALLREDUCE)
        found["a built-in hook"] = is_exact(builtin, rank, size)
        gradients(builtin := DDP(new_model()), rank)
        builtin._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS)
        found["a late built-in hook"] = is_exact(builtin, rank, size)
        gradients(late, rank)
        late.register_comm_hook(None, noop_hook)
        for model in (own, late):
            assert torch.equal(gradients(model, rank), gradients(new_model(), rank))
            with pytest.raises(RuntimeError, match="only be called once"):
                model.register_comm_hook(None, noop_hook)
    found["after determinism"] = is_exact(net, rank, size)
    torch.testing.assert_close(gradients(net, rank), exact_mean(size))
    return [name for name, exact in found.items() if exact]


def test_determinism_gives_the_hook_to_models_that_have_none():
    assert on_ranks(get_the_hook, 3) == [["made before", "made after", "a copy", "compiled"]] * 3


def fill_with_state(state, bucket):
    future = torch.futures.Future()
    future.set_result(bucket.buffer().fill_(state))
    return future


LATE_HOOKS = {
    "the user's": lambda net: net.register_comm_hook(state=7.0, hook=fill_with_state),
    "PyTorch's in Python": lambda net: register_ddp_comm_hook(DDPCommHookType.FP16_COMPRESS, net),
    "PyTorch's average in C++": lambda net: net._register_builtin_comm_hook(dist.BuiltinCommHookType.ALLREDUCE),
    "PyTorch's float16 in C++": lambda net: net._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS),
}


def hook_after_determinism(rank, size):
    for name, register in LATE_HOOKS.items():
        register(untouched := DDP(new_model()))
        expected = gradients(untouched, rank)
        hooked_while_off, hooked_while_on = DDP(new_model()), DDP(new_model())
        with samebits.deterministic():
            gradients(hooked_while_off, rank, steps=1)
            gradients(hooked_while_on, rank, steps=1)
            register(hooked_while_on)
        register(hooked_while_off)
        for net in (hooked_while_off, hooked_while_on):
            assert torch.equal(gradients(net, rank), expected), name
            with samebits.deterministic():
                assert torch.equal(gradients(net, rank), expected), name
            with pytest.raises(RuntimeError, match="only be called once"):
                register(net)

    with samebits.deterministic():
        (net := DDP(nn.Linear(1, 1, bias=False)))(torch.ones(1)).backward()
    with pytest.raises(TypeError, match="must be callable"):
        net.register_comm_hook(None, "no hook")
    with net.join(divide_by_initial_world_size=False):
        for _ in range(1 + rank):
            net.zero_grad()
            net(torch.tensor([6.0])).backward()
    return net.module.weight.grad.item()


def test_a_model_that_ran_under_determinism_takes_any_hook_and_averages_as_stock_afterwards():
    assert on_ranks(hook_after_determinism, 2) == [6, 6]


def sparse_and_uneven(rank, size):
    samebits.enable_determinism()
    table = DDP(nn.Embedding(5, 2, sparse=True))
    rows = table(torch.tensor([[1, 3, 3], [1], [1, 0]][rank]))
    rows.backward(torch.full_like(rows, [1e30, 3, -1e30][rank]))
    assert table.module.weight.grad.is_sparse
    assert_same_bytes(table.module.weight.grad.to_dense()[:, 1], np.float32([-1e30, 3, 0, 2e30, 0]) / np.float32(3))

    found = []
    for by_all in (True, False):
        net = DDP(nn.Linear(1, 1, bias=False))
        with net.join(divide_by_initial_world_size=by_all):
            for _ in range(1 + (rank > 0)):
                net.zero_grad()
                net(torch.tensor([6.0])).backward()
        found.append(net.module.weight.grad.item())

    net = DDP(nn.Linear(1, 1, bias=False).half())
    with net.join():
        for _ in range(rank > 0):
            net(torch.tensor([48_000.0]).half()).backward()
            # The sum is beyond float16.
            assert net.module.weight.grad.item() == 32_000
    return found


def test_sparse_gradients_and_ranks_that_run_out_of_inputs():
    assert on_ranks(sparse_and_uneven, 3) == [[6, 6], [4, 6], [4, 6]]


def fail(rank, size, how):
    if how == "buckets":
        net = hooked(new_model(), bucket_cap_mb=0.001 if rank else 25, find_unused_parameters=True)
    else:
        gradients(net := hooked(new_model()), rank)
        if rank:
            os._exit(1)
    with pytest.raises(RuntimeError) as caught:
        gradients(net, rank, steps=1)
    return str(caught.value)


def test_a_rank_that_dies_fails_the_backward_pass():
    (message,) = on_ranks(fail, 2, "death", dying=[1])
    assert "ddp_hook: rank 0 lost another rank" in message


def test_ranks_with_other_buckets_fail_the_backward_pass():
    for message in on_ranks(fail, 2, "buckets"):
        assert "ddp_hook: the ranks disagree: rank 0 has a bucket of float32" in message
