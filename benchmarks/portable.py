"""Portable mode beside stock PyTorch with determinism off: whole training steps, their memory, and single large ops."""

import runpy
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

import samebits
from benchmarks.timing import heading, race, row

_ZOO, _FIELDS = (Path(__file__).parents[1] / f"tests/data/models/{name}.py" for name in ("zoo", "fields"))
_SIZE = 4
_PORTABLE = partial(samebits.deterministic, portable=True)


class LargerBatches:
    """Stands in for `torch` in the zoo, and draws each batch so many times as large."""

    def __init__(self, times: int, axis: int) -> None:
        self.times, self.axis = times, axis

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    def _larger(self, shape: tuple[int, ...]) -> list[int]:
        return [size * self.times if axis == self.axis else size for axis, size in enumerate(shape)]

    def rand(self, *shape: int, device: str) -> torch.Tensor:
        return torch.rand(self._larger(shape), device=device)

    def randn(self, *shape: int, device: str) -> torch.Tensor:
        return torch.randn(self._larger(shape), device=device)

    def randint(self, high: int, shape: tuple[int, ...], device: str) -> torch.Tensor:
        return torch.randint(high, self._larger(shape), device=device)


def model_names() -> list[str]:
    return list(runpy.run_path(str(_ZOO))["MODELS"])


def loop_of(name: str, times: int = 1, size: int = _SIZE, device: str = "cpu") -> Iterator[object]:
    model = runpy.run_path(str(_ZOO))["MODELS"][name]
    if times > 1:
        model.__globals__["torch"] = LargerBatches(times, axis=int(name == "lstm"))
    torch.manual_seed(0)
    return model(size, device)


def side_by_side(
    stock: Callable[[], object], ours: Callable[[], object], rounds: int, turn: float
) -> tuple[float, float]:
    times = race({"stock": stock, "ours": ours}, rounds, turn, around={"ours": _PORTABLE})
    return times["stock"] * 1e3, times["ours"] * 1e3


def peak_megabytes(name: str, is_portable: bool) -> float:
    """Of a fresh process that takes ten steps."""
    command = [sys.executable, "-m", "benchmarks.portable", name, str(int(is_portable))]
    return int(subprocess.check_output(command)) / 1024


def steps(title: str, times: int, rounds: int) -> None:
    memory = ["Stock, MB", "Portable, MB", "Memory ratio"] * (times == 1)
    heading(title, ["Model", "Stock, ms", "Portable, ms", "Ratio", *memory])
    ratios = []
    for name in model_names():
        stock, ours = side_by_side(*(partial(next, loop_of(name, times)) for _ in range(2)), rounds, 0.3)
        peaks = [peak_megabytes(name, is_portable) for is_portable in (False, True)] if memory else []
        row(name, stock, ours, ours / stock, *peaks, *(peaks and [peaks[1] / peaks[0]]))
        if "bfloat16" not in name:
            ratios.append(ours / stock)
    row("Geometric mean of the float32 models", "", "", statistics.geometric_mean(ratios), *[""] * len(memory))


def other_fields() -> None:
    heading("A step of models from other fields", ["Model", "Stock, ms", "Portable, ms", "Ratio"])
    ratios = []
    for name, model in runpy.run_path(str(_FIELDS))["MODELS"].items():
        stock, ours = side_by_side(*(partial(next, model(_SIZE, "cpu")) for _ in range(2)), 9, 0.3)
        row(name, stock, ours, ours / stock)
        ratios.append(ours / stock)
    row("Geometric mean", "", "", statistics.geometric_mean(ratios))


def _with_gradients(function: Callable[..., torch.Tensor], *shapes: tuple[int, ...]) -> Callable[[], object]:
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    grad = torch.randn_like(function(*inputs))
    return lambda: torch.autograd.grad(function(*inputs), inputs, grad)


def single_ops() -> None:
    heading("Single large ops", ["Op", "Stock, ms", "Portable, ms", "Ratio"])
    square, wide, same_size = torch.randn(2048, 2048), torch.randn(4096, 4096), partial(F.conv2d, padding=1)
    halves = square.bfloat16()
    ops = {
        "2048 by 2048 product": lambda: square @ square,
        "the same in bfloat16": lambda: halves @ halves,
        "one row through a 4096 by 4096 layer": lambda: F.linear(wide[:1], wide),
        "3 by 3 convolution, 16 x 64 x 56 x 56, with gradients": _with_gradients(
            same_size, (16, 64, 56, 56), (64, 64, 3, 3)
        ),
        "1 by 1 convolution, 16 x 512 x 28 x 28, with gradients": _with_gradients(
            F.conv2d, (16, 512, 28, 28), (128, 512, 1, 1)
        ),
        "depthwise convolution, 16 x 128 x 56 x 56, with gradients": _with_gradients(
            partial(same_size, groups=128), (16, 128, 56, 56), (128, 1, 3, 3)
        ),
        "causal attention, 2 x 8 x 1024 x 64, with gradients": _with_gradients(
            partial(F.scaled_dot_product_attention, is_causal=True), *[(2, 8, 1024, 64)] * 3
        ),
    }
    for name, call in ops.items():
        stock, ours = side_by_side(call, call, 5, 0.2)
        row(name, stock, ours, ours / stock)


def _enter_and_leave() -> None:
    with _PORTABLE():
        pass


def main() -> None:
    steps("A step of each model of the zoo", times=1, rounds=9)
    steps("The same with ten times the batch", times=10, rounds=3)
    other_fields()
    single_ops()
    print(
        f"\nEntering a portable block again and leaving it: {race({'': _enter_and_leave}, turn=0.2)[''] * 1e3:.0f} ms"
    )


if __name__ == "__main__":
    with _PORTABLE() if int(sys.argv[2]) else nullcontext():
        loop = loop_of(sys.argv[1])
        for _ in range(10):
            next(loop)
    # Linux hands `getrusage`'s peak on from the parent.
    print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
