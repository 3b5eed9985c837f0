"""Whole training steps: under samebits, under PyTorch's own switch, and with neither."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

import samebits
from benchmarks import models
from benchmarks.timing import heading, race, row


@contextmanager
def pytorch_switch() -> Iterator[None]:
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def main() -> None:
    torch.manual_seed(0)
    heading(
        "A training step", ["Model", "samebits, ms", "PyTorch's switch, ms", "Neither, ms", "Speed-up over the switch"]
    )
    for name, step in [("matrix factors", models.factors()), ("small GPT-2", models.small_gpt2())]:
        around = {"ours": samebits.deterministic, "switch": pytorch_switch}
        times = race(dict.fromkeys(("ours", "switch", "plain"), step), rounds=9, turn=0.1, around=around)
        row(name, *(1e3 * seconds for seconds in times.values()), times["switch"] / times["ours"])
