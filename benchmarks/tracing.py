"""What tracing costs in time, and that its memory does not grow with the run."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.utils._debug_mode import DebugMode

from benchmarks import models
from benchmarks.timing import heading, race, row
from samebits.testing._repeats import Repeats

_OPS = "import sys, torch\nx = torch.zeros(4)\nfor _ in range(int(sys.argv[1])):\n    x = x + 1\n"
# A child's peak starts from its parent's, so a small process in between does the measuring.
_MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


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


def peak_megabytes(*words: str, folder: str | None = None) -> float:
    command = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "samebits", *words]
    return int(subprocess.check_output(command, cwd=folder)) / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    torch.manual_seed(0)
    heading(
        "A traced step",
        ["Model", "Plain, ms", "Traced, ms", "`DebugMode`, ms", "Traced / plain", "Traced / `DebugMode`"],
    )
    times("small GPT-2", models.small_gpt2(), 0.1)
    times("small GPT-2, 1,000 words", models.small_gpt2(1000), 0.5)
    times("tiny MLP", models.tiny_mlp(), 0.3)

    heading("Peak memory", ["Ops", "`record`, MB", "`diff`, MB", "Trace, MB"])
    with tempfile.TemporaryDirectory() as folder:
        trace = os.path.join(folder, "a.trace")
        for ops in (100_000, 1_000_000):
            recording = peak_megabytes("record", "-o", trace, "--", sys.executable, "-c", _OPS, str(ops))
            row(f"{ops:,}", recording, peak_megabytes("diff", trace, trace), os.path.getsize(trace) / 1e6)
