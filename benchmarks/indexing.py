"""PyTorch's own index ops with determinism on, beside the same calls with it off."""

import math
from collections.abc import Callable

import torch

import samebits
from benchmarks.sums import WORKLOADS
from benchmarks.timing import heading, race, row


def on_and_off(call: Callable[[], object], rounds: int = 7) -> tuple[float, float]:
    times = race({"ours": call, "stock": call}, rounds, around={"ours": samebits.deterministic})
    return times["ours"], times["stock"]


def put_and_take(tensor: torch.Tensor, count: int, limit: int) -> None:
    index, source = torch.randint(limit, (count,)), torch.randn(count)
    cells = []
    for call, factor in [
        (lambda: tensor.put_(index, source), 1.1),
        (lambda: tensor.put_(index, source, True), 2),
        (lambda: tensor.take(index), 1.1),
    ]:
        ours, stock = (1e6 * seconds for seconds in on_and_off(call))
        cells.append(f"{ours:.1f} / {stock:.1f}" + " (over)" * (ours > 15 + factor * stock))
    row(" x ".join(map(str, tensor.shape)), f"{count:,}", f"{limit:,}", *cells)


def fixed_costs() -> None:
    """Calls so small that nearly all of their time is the way through the dispatcher and back."""
    vector, matrix, index = torch.zeros(100), torch.zeros(100, 8), torch.randint(100, (16,))
    values, rows, spread = torch.randn(16), torch.randn(16, 8), torch.randint(100, (16, 8))
    # With the most that each may cost beyond stock.
    calls: dict[str, tuple[Callable[[], object], float]] = {
        "`index_add_`": (lambda: vector.index_add_(0, index, values), 6),
        "`index_add_`, rows of 8": (lambda: matrix.index_add_(0, index, rows), 6),
        "`put_`": (lambda: vector.put_(index, values), 6),
        "Accumulating `put_`": (lambda: vector.put_(index, values, True), 6),
        "Accumulating `index_put_`": (lambda: vector.index_put_((index,), values, True), math.inf),
        "`index_add`": (lambda: vector.index_add(0, index, values), math.inf),
        "`scatter_add_`, 16 x 8 indices": (lambda: matrix.scatter_add_(0, spread, rows), math.inf),
    }
    heading("16 indices on one thread: microseconds", ["Call", "samebits", "Stock", "Difference"])
    for name, (call, bound) in calls.items():
        ours, stock = (1e6 * seconds for seconds in on_and_off(call, rounds=21))
        row(name, ours, stock, f"{ours - stock:.1f}" + " (over)" * (ours - stock > bound))


def reductions(name: str, data: torch.Tensor, ids: torch.Tensor, segments: int) -> None:
    near_one, spread = torch.exp(0.01 * data), ids if data.ndim == 1 else ids[:, None].expand_as(data)
    cells: list[float] = []
    for reduce in ("prod", "mean", "amax"):
        ours, stock = on_and_off(
            lambda: data.new_ones(segments, *data.shape[1:]).scatter_reduce_(0, spread, near_one, reduce),  # noqa: B023
            rounds=3,
        )
        cells += [1e3 * ours, stock / ours]
    row(name, *cells)


def main() -> None:
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    fixed_costs()
    columns = ["Tensor", "Indices", "Below", "`put_`", "Accumulating `put_`", "`take`"]
    heading("`put_` and `take` on one thread: microseconds, samebits / stock", columns)
    for shape, counts, limit in [((1000,) * 3, (10, 1000, 10_000), 3000), ((10_000,) * 2, (100_000,), 20_000)]:
        tensor = torch.zeros(shape)
        for count in counts:
            put_and_take(tensor, count, limit)
        put_and_take(tensor, counts[-1], tensor.numel())
        del tensor
    torch.set_num_threads(threads)

    heading(
        "`scatter_reduce_`",
        ["Workload", *(f"{name}{unit}" for name in ("prod", "mean", "amax") for unit in (", ms", ", speed-up"))],
    )
    for workload in WORKLOADS:
        if not workload.wide:
            reductions(workload.name, *workload.inputs(), workload.segments)
