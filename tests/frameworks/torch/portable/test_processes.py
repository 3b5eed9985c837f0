"""Portable mode holds in loader workers and on every rank, so neither their number nor their threads change a bit."""

import pytest
import torch
import torch.distributed as dist
from ranks import on_ranks
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

import samebits
from samebits.distributed import GradientSum
from samebits.kernels import _native

pytestmark = pytest.mark.slow
MICRO_BATCHES = 5


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.recurrent = nn.Embedding(50, 64), nn.LSTM(64, 64, batch_first=True)
        self.layer, self.head = nn.TransformerEncoderLayer(64, 4, 1024, batch_first=True), nn.Linear(64, 50)

    def forward(self, tokens):
        scores = self.head(self.layer(self.recurrent(self.embed(tokens[:, :-1]))[0]))
        return nn.functional.cross_entropy(scores.flatten(0, 1), tokens[:, 1:].flatten())


def train(rank, size, threads, is_ddp=False):
    """The weights after three steps. With DDP, each rank has one micro-batch."""
    torch.set_num_threads(threads)
    _native.set_work_per_thread(1)
    samebits.enable_determinism(0, portable=True)
    model = Network()
    optimizer, total = torch.optim.AdamW(model.parameters(), 0.01), GradientSum(model.parameters())
    run = nn.parallel.DistributedDataParallel(model) if is_ddp else model
    for step in range(3):
        for number in [rank] if is_ddp else range(rank, MICRO_BATCHES, size):
            torch.manual_seed(samebits.derive_seed(0, step, number))
            run(torch.randint(50, (8, 33))).backward()
            if not is_ddp:
                total.add()
        if not is_ddp:
            total.finish()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
    return samebits.fingerprint(model)


def test_one_rank_with_one_thread_and_three_with_two_end_with_the_same_weights():
    assert on_ranks(train, 3, 2) == on_ranks(train, 1, 1) * 3


def test_ddp_ends_with_the_same_weights_on_any_threads():
    assert len({*on_ranks(train, 2, 1, True), *on_ranks(train, 2, 3, True)}) == 1


def reduce_as_scripts_do(rank, size):
    samebits.enable_determinism(portable=True)
    found, mine = [], torch.tensor([[2.0**60, 3], [1, -5], [-(2.0**60), 8]])[rank]
    for op in (dist.ReduceOp.SUM, dist.ReduceOp.AVG, dist.ReduceOp.MAX, dist.ReduceOp.MIN):
        with torch.inference_mode():
            metric = mine.double()
        dist.all_reduce(metric, op, async_op=True).wait()
        found.append(metric.tolist())
    with pytest.raises(samebits.NondeterministicError, match="allreduce"):
        dist.all_reduce(mine, dist.ReduceOp.PRODUCT)
    dist.all_reduce(count := torch.tensor(rank))
    model = nn.parallel.DistributedDataParallel(nn.Linear(2, 1, bias=False))
    model.register_comm_hook(None, allreduce_hook)
    with model.join():
        for _ in range(1 + (rank == 1)):
            model(3 * mine).backward()
            found.append(model.module.weight.grad[0].tolist())
    return found[:5], count.item()


def test_pytorchs_own_all_reduce_is_exact():
    expected = [[1, 6], [1 / 3, 2], [2**60, 8], [-(2**60), -5], [1, 6]]
    assert on_ranks(reduce_as_scripts_do, 3) == [(expected, 3)] * 3


def test_loader_workers_compute_as_the_main_process_does(project):
    project.write("""
        import torch, samebits

        class Noisy(torch.utils.data.Dataset):
            def __len__(self):
                return 4

            def __getitem__(self, number):
                image = torch.randn(1, 3, 40, 40, generator=torch.Generator().manual_seed(number))
                image = torch.nn.functional.interpolate(image, 25, mode="bilinear", antialias=True).sigmoid()
                return (image - image.mean()) / image.std()

        def load(start):
            options = {"num_workers": 2, "multiprocessing_context": start} if start else {}
            return samebits.fingerprint(list(torch.utils.data.DataLoader(Noisy(), 2, **options)))

        if __name__ == "__main__":
            torch.set_num_threads(3)
            stock = load(None)
            samebits.enable_determinism(portable=True)
            print(stock, *map(load, [None, "fork", "spawn", "forkserver"]))
    """)
    finished = project.call("python", "train.py")
    stock, *ours = finished.out.split()
    assert ours == ours[:1] * 4 and stock not in ours, finished.err
