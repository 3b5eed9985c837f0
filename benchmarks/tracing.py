"""What the tracer of `check` costs on whole models, beside PyTorch's own."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.utils._debug_mode import DebugMode

from benchmarks import models
from benchmarks.timing import heading, race, row
from samebits.testing._repeats import Repeats


@contextmanager
def traced() -> Iterator[None]:
    """The tracer and recorder of `check`, writing to a real file."""
    with Repeats("benchmark") as repeats, repeats.traced():
        yield


def with_debug_mode(step: models.Step) -> None:
    with DebugMode(), DebugMode.log_tensor_hashes():
        step()


def times(name: str, step: models.Step, turn: float) -> None:
    rivals = {"plain": step, "traced": step, "debug": lambda: with_debug_mode(step)}
    found = race(rivals, rounds=9, turn=turn, around={"traced": traced})
    row(
        name,
        *(1e3 * seconds for seconds in found.values()),
        found["traced"] / found["plain"],
        found["traced"] / found["debug"],
    )


def main() -> None:
    torch.manual_seed(0)
    heading(
        "A traced step",
        ["Model", "Plain, ms", "Traced, ms", "`DebugMode`, ms", "Traced / plain", "Traced / `DebugMode`"],
    )
    times("small GPT-2", models.small_gpt2(), 0.1)
    times("small GPT-2, 1,000 words", models.small_gpt2(1000), 0.5)
    times("tiny MLP", models.tiny_mlp(), 0.3)
