"""The Triton kernels beside PyTorch's atomic and deterministic ones, on one GPU. `make gpu` runs this."""

from collections.abc import Callable, Mapping
from functools import partial

import torch
import triton

import samebits
from benchmarks.sums import WORKLOADS, torch_stock
from benchmarks.timing import heading, race, row
from benchmarks.training import pytorch_switch
from samebits.ops import unsorted_segment_sum

DEVICE = "cuda"
COLUMNS = ["samebits, µs", "Atomic, µs", "Deterministic, µs", "Speed-up over deterministic", "Time over atomic"]
# The targets for the last two columns.
LEAST_SPEED_UP, MOST_SLOWDOWN = 3, 2

Calls = Mapping[str, Callable[[], object]]


def finished(call: Callable[[], object]) -> None:
    call()
    torch.cuda.synchronize()


def is_refused(call: Callable[[], object]) -> bool:
    try:
        with pytorch_switch():
            call()
    except RuntimeError as error:
        if "deterministic implementation" not in str(error):
            raise
        return True
    return False


def compare(ours: Callable[[], object], stock: Calls) -> list[object]:
    """Each of PyTorch's two modes gets its fastest call. Every call is timed until the device has finished it."""
    deterministic = {f"deterministic {name}": call for name, call in stock.items() if not is_refused(call)}
    rivals = {"ours": ours, **{f"atomic {name}": call for name, call in stock.items()}, **deterministic}
    around = {"ours": samebits.deterministic, **dict.fromkeys(deterministic, pytorch_switch)}
    times = race({name: partial(finished, call) for name, call in rivals.items()}, rounds=3, around=around)
    own = 1e6 * times["ours"]
    atomic = 1e6 * min(times[f"atomic {name}"] for name in stock)
    slowdown = f"{own / atomic:.2f}" + " (missed)" * (own > MOST_SLOWDOWN * atomic)
    if not deterministic:
        return [own, atomic, "refused", "", slowdown]
    ordered = 1e6 * min(times[name] for name in deterministic)
    return [own, atomic, ordered, f"{ordered / own:.2f}" + " (missed)" * (ordered < LEAST_SPEED_UP * own), slowdown]


def put_and_take(tensor: torch.Tensor, count: int, limit: int) -> None:
    index, source = torch.randint(limit, (count,), device=DEVICE), torch.randn(count, device=DEVICE)
    # With `data`, the writes below do not count as changes to what `take` saved.
    taken = tensor.data.requires_grad_().take(index)
    calls = {
        "`put_`": lambda: tensor.put_(index, source),
        "Accumulating `put_`": lambda: tensor.put_(index, source, True),
        "`take`": lambda: tensor.take(index),
        "Gradient of `take`": lambda: taken.grad_fn(source),
    }
    for name, call in calls.items():
        row(name, " x ".join(map(str, tensor.shape)), f"{count:,}", f"{limit:,}", *compare(call, {name: call}))


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}, Triton {triton.__version__}")
    torch.manual_seed(0)
    heading("`unsorted_segment_sum` in float32", ["Workload", "Shape", *COLUMNS])
    for workload in WORKLOADS:
        inputs = (*(x.to(DEVICE) for x in workload.inputs()), workload.segments)
        row(workload.name, workload.shape, *compare(partial(unsorted_segment_sum, *inputs), torch_stock(*inputs)))

    heading("`put_` and `take`", ["Op", "Tensor", "Indices", "Below", *COLUMNS])
    for shape, counts, limit in [((1000,) * 3, (10, 1000, 10_000), 3000), ((10_000,) * 2, (100_000,), 20_000)]:
        tensor = torch.zeros(shape, device=DEVICE)
        for count in counts:
            put_and_take(tensor, count, limit)
        put_and_take(tensor, counts[-1], tensor.numel())
