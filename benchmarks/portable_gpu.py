"""A training step in portable mode on one GPU, beside stock PyTorch with determinism off. `make gpu` runs this."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch

import samebits
from benchmarks.gpu import DEVICE, finished
from benchmarks.portable import loop_of
from benchmarks.timing import heading, race, row

# Each model's size, and how many times its batch, to fill a card. The most telling come first.
SHAPES = {
    "transformer": (8, 2),
    "resnet": (4, 16),
    "llama": (8, 4),
    "unet": (8, 4),
    "lstm": (8, 8),
    "mlp": (64, 512),
    "policy": (64, 32),
}
# The target, against float32 with TF32 off.
MOST_SLOWDOWN = 1.5


@contextmanager
def with_tf32(is_on: bool) -> Iterator[None]:
    before = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = is_on
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = before


def step_in_bfloat16(loop: Iterator[object]) -> None:
    # A block for each step, since autocast keeps its copies of the weights until the block ends.
    with torch.autocast(DEVICE, torch.bfloat16):
        next(loop)


def main() -> None:
    columns = ["Model", "Portable, ms", "float32, ms", "Over float32", "Over TF32", "Over bfloat16"]
    heading(f"A step of each model of the zoo on {torch.cuda.get_device_name()}", columns)
    around = {"ours": partial(samebits.deterministic, portable=True)}
    around |= {"float32": partial(with_tf32, False), "TF32": partial(with_tf32, True)}
    for name, (size, times) in SHAPES.items():
        steps = {rival: partial(next, loop_of(name, times, size, DEVICE)) for rival in around}
        steps["bfloat16"] = partial(step_in_bfloat16, loop_of(name, times, size, DEVICE))
        # The first step compiles the kernels, and the second is the first that has the optimizer's state.
        with around["ours"]():
            steps["ours"](), steps["ours"]()
        found = race({rival: partial(finished, step) for rival, step in steps.items()}, 3, 0.2, around=around)
        ours, plain = found["ours"], found["float32"]
        over = f"{ours / plain:.2f}" + " (missed)" * (ours > MOST_SLOWDOWN * plain)
        row(name, ours * 1e3, plain * 1e3, over, ours / found["TF32"], ours / found["bfloat16"])
