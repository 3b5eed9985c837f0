"""Collectives on a device's tensors. One GPU can hold several of Gloo's ranks, but only one of NCCL's."""

import gc
import os
import weakref

import numpy as np
import pytest
import torch
import torch.distributed as dist
from hard_inputs import assert_same_bytes, hard_values
from ranks import on_ranks
from torch.utils._pytree import tree_leaves

from samebits import ops
from samebits.distributed import GradientSum, all_reduce, ddp_hook
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends.memory import tensor_from
from samebits.frameworks.torch.distributed import all_reduce as all_reduce_module


def sum_there(rank, size, device, backend):
    rng, group = np.random.default_rng(0), dist.new_group(backend=backend)
    cases = [tensor_from(hard_values(rng, "cancelling", (4, 20), name)) for name in ("float32", "bfloat16")]
    sums = [ops.index_add(case[:1], 0, [0] * (size - 1), case[1:size])[0] for case in cases]
    means = [ops.unsorted_segment_mean(case[:size], [0] * size, 1)[0] for case in cases]
    totals = [ops.index_add(case[:1], 0, [0] * 3, case[1:])[0] for case in cases]
    os.environ["SAMEBITS_KERNELS"] = "triton" if device == "cpu" else "auto"

    for case, expected, mean, total in zip(cases, sums, means, totals, strict=True):
        rows = case.to(device)
        all_reduce(mine := rows[rank].clone(), group)
        assert_same_bytes(mine, expected)

        model = torch.nn.Linear(20, 1, bias=False, device=device, dtype=case.dtype)
        gradients = GradientSum(model.parameters(), group)
        for row in rows[rank::size]:
            model.weight.grad = row[None].clone()
            gradients.add()
        gradients.finish()
        assert_same_bytes(model.weight.grad[0], total)

        model.zero_grad()
        model.weight.register_hook(lambda _, row=rows[rank]: row[None].clone())
        net = torch.nn.parallel.DistributedDataParallel(model, process_group=group)
        net.register_comm_hook(group, ddp_hook)
        net(torch.ones_like(rows)).sum().backward()
        assert_same_bytes(model.weight.grad[0], mean)
    return True


def test_gloo_gives_the_cpus_bytes(target):
    assert on_ranks(sum_there, 3, target, "gloo") == [True] * 3


def test_nccl_gives_the_cpus_bytes(device):
    assert on_ranks(sum_there, 1, device, "nccl") == [True]


class Allocations(internals.DispatchModeAroundCompiledCode):
    """The most bytes that were held at once, apart from some tensors' own."""

    def __init__(self, *known):
        super().__init__()
        self.known, self.held, self.peak = {x.untyped_storage().data_ptr() for x in known}, weakref.WeakSet(), 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        # The interpreter leaves a kernel's arguments in cycles.
        gc.collect()
        self.held.update(x.untyped_storage() for x in tree_leaves(result) if isinstance(x, torch.Tensor))
        self.peak = max(self.peak, sum(x.nbytes() for x in self.held if x.data_ptr() not in self.known))
        return result


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_the_scratch_of_an_average_does_not_follow_the_bucket(target, dtype, monkeypatch, request):
    monkeypatch.setattr(all_reduce_module, "_SCRATCH_BYTES", most := 1 << 15)
    total = (torch.arange(1200, device=target) % 500).to(dtype)
    rows, expected = total.repeat(2, 1), total.clone()
    # The first use checks the kernels.
    all_reduce_module.add_rows(total[:1], rows[:, :1])
    gc.freeze()
    request.addfinalizer(gc.unfreeze)
    with Allocations(total, rows) as allocations:
        all_reduce_module.add_rows(total, rows, 3)
    assert torch.allclose(total, expected)
    assert most // 4 < allocations.peak <= most
