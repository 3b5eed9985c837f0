"""Exact collectives beside Gloo's own, on two ranks of one thread each, over loopback."""

import copy
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from benchmarks.timing import heading, row
from samebits.distributed import GradientSum, all_reduce, ddp_hook

RANKS = 2


def in_turns(rivals: Mapping[str, Callable[[], object]], rounds: int, reset: Callable[[], object]) -> dict[str, float]:
    """Median milliseconds until both ranks are done. Unlike in `race`, the ranks must make the same number of calls."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + 2):
        for name, call in rivals.items():
            reset()
            dist.barrier()
            started = time.perf_counter()
            call()
            seconds = torch.tensor(time.perf_counter() - started)
            dist.all_reduce(seconds, dist.ReduceOp.MAX)
            times[name].append(1e3 * seconds.item())
    return {name: statistics.median(turns[2:]) for name, turns in times.items()}


def sums(size: int, dtype: torch.dtype) -> tuple[float, float]:
    source = torch.randn(size // dtype.itemsize).to(dtype)
    tensor = source.clone()
    rivals = {"ours": partial(all_reduce, tensor), "stock": partial(dist.all_reduce, tensor)}
    times = in_turns(rivals, 21 if size > 10**7 else 151, partial(tensor.copy_, source))
    return times["ours"], times["stock"]


def steps(model: nn.Module, batch: torch.Tensor) -> dict[str, float]:
    stock, hooked = (DistributedDataParallel(copy.deepcopy(model)) for _ in range(2))
    hooked.register_comm_hook(None, ddp_hook)
    total = GradientSum(model.parameters())

    def step(net: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        net(batch).square().mean().backward()
        if net is model:
            total.add()
            total.finish()
        optimizer.step()
        optimizer.zero_grad()

    nets = {"stock": stock, "hooked": hooked, "summed": model}
    rivals = {name: partial(step, net, torch.optim.AdamW(net.parameters(), 1e-5)) for name, net in nets.items()}
    return in_turns(rivals, 21 if sum(p.numel() for p in model.parameters()) > 2e6 else 151, lambda: None)


def run_rank(rank: int, store: str) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=RANKS)
    title, report = (heading, row) if rank == 0 else (lambda *_: None,) * 2
    torch.manual_seed(rank)
    title("`all_reduce` on two ranks", ["Bytes", "Type", "samebits, ms", "Gloo, ms", "Ratio"])
    cases = [(10**8, dtype) for dtype in (torch.float32, torch.bfloat16, torch.float64)]
    for size, dtype in [*cases, (10**6, torch.float32), (1000, torch.float32)]:
        ours, stock = sums(size, dtype)
        report(f"{size:,}", str(dtype).removeprefix("torch."), ours, stock, ours / stock)

    columns = ["Model", "Parameters", "Stock DDP, ms", "`ddp_hook`, ms", "Ratio", "`GradientSum`, ms", "Ratio"]
    title("A training step on two ranks", columns)
    layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    for name, model, batch in [
        ("Transformer, 8 x 128 tokens", nn.TransformerEncoder(layer, 4), torch.randn(8, 128, 256)),
        ("Wide MLP, 64 rows", nn.Sequential(*(nn.Linear(2048, 2048) for _ in range(6))), torch.randn(64, 2048)),
        ("Medium MLP, 64 rows", nn.Sequential(*(nn.Linear(512, 512) for _ in range(4))), torch.randn(64, 512)),
        ("Small MLP, 64 rows", nn.Sequential(*(nn.Linear(256, 256) for _ in range(4))), torch.randn(64, 256)),
    ]:
        stock, hooked, summed = steps(model, batch).values()
        count = sum(parameter.numel() for parameter in model.parameters())
        report(name, f"{count:,}", stock, hooked, hooked / stock, summed, summed / stock)
    dist.destroy_process_group()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run_rank, (os.path.join(folder, "store"),), RANKS)
