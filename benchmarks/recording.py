"""What `samebits record` costs at each detail, as a user runs it: the time of a step, the file, and the memory."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.timing import heading, row

# For each number that it is sent, it takes so many steps and prints their mean time, with the writing of the trace.
_MLP = """
import sys, time, torch
from torch import nn

torch.set_num_threads(1)
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 10))
optimizer = torch.optim.Adam(model.parameters())
inputs, labels = torch.randn(4096, 64), torch.randint(10, (4096,))
for count in map(int, sys.stdin):
    began = time.perf_counter()
    for step in range(count):
        batch = slice(step % 64 * 64, step % 64 * 64 + 64)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs[batch]), labels[batch]).backward()
        optimizer.step()
    print((time.perf_counter() - began) / count, flush=True)
"""
# The same parameters, with no work on them. Plain SGD leaves alone what has no gradient.
_IDLE_STEPS = """
import sys, torch
from torch import nn

model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(int(sys.argv[1])):
    optimizer.step()
    if step % 100 == 0:
        print(step)
"""
_OPS = "import sys, torch\nx = torch.zeros(4)\nfor _ in range(int(sys.argv[1])):\n    x = x + 1\n"
_IDLE_MODE = """
from torch.utils._python_dispatch import TorchDispatchMode

class Idle(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return op(*args, **(kwargs or {}))

Idle().__enter__()
"""
# A child's peak starts from its parent's, so a small process in between does the measuring.
_MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
_SAMEBITS = [sys.executable, "-m", "samebits"]


def peak_megabytes(*words: str, folder: str | None = None) -> float:
    command = [sys.executable, "-c", _MEASURE, *_SAMEBITS, *words]
    return int(subprocess.check_output(command, cwd=folder)) / (2**20 if sys.platform == "darwin" else 2**10)


def step_times(folder: str, rounds: int = 15, steps: int = 300) -> None:
    """Four live processes take turns, so that each meets the same noise."""
    Path(folder, "mlp.py").write_text(_MLP)
    Path(folder, "idle_mode.py").write_text(_IDLE_MODE + _MLP)
    commands = {
        "plain": [sys.executable, "mlp.py"],
        "`record --detail steps`": [*_SAMEBITS, "record", "--detail", "steps", "-o", "steps.trace", "mlp.py"],
        "a dispatch mode that does nothing": [sys.executable, "idle_mode.py"],
        "`record`, every op": [*_SAMEBITS, "record", "-o", "ops.trace", "mlp.py"],
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    with ExitStack() as exits:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": folder}
        runs = {name: exits.enter_context(subprocess.Popen(command, **pipes)) for name, command in commands.items()}
        for _ in range(1 + rounds):
            for name, run in runs.items():
                print(steps, file=run.stdin, flush=True)
                times[name].append(float(run.stdout.readline()))
    heading("A step of a 64-256-10 MLP with Adam, batch 64, one thread", ["Run", "Step, ms", "Times the plain step"])
    for name, turns in times.items():
        ratios = [turn / plain for turn, plain in zip(turns, times["plain"], strict=True)]
        row(name, 1e3 * median(turns[1:]), median(ratios[1:]))


def sizes(folder: str) -> None:
    heading("Peak memory and the file", ["Detail", "Length", "`record`, MB", "`diff`, MB", "Trace, MB"])
    trace = os.path.join(folder, "long.trace")
    for detail, code in (("ops", _OPS), ("steps", _IDLE_STEPS)):
        for count in (100_000, 1_000_000):
            job = [sys.executable, "-c", code, str(count)]
            recording = peak_megabytes("record", "--detail", detail, "-o", trace, "--", *job)
            comparing = peak_megabytes("diff", trace, trace)
            row(detail, f"{count:,} {detail}", recording, comparing, os.path.getsize(trace) / 1e6)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        step_times(folder)
        sizes(folder)
