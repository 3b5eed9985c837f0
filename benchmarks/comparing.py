"""What `samebits compare` costs beside the two plain runs, and how its memory goes with the number of steps."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.recording import peak_megabytes
from benchmarks.timing import heading, row

_SCRIPT = f"""
import functools, sys, torch
sys.path.append({str(Path(__file__).parents[1])!r})
from benchmarks import models
torch.manual_seed(0)
name, steps, change = sys.argv[1:]
if change == "different":
    torch.optim.AdamW = functools.partial(torch.optim.AdamW, eps=1e-7)
if change == "rounding":
    torch.nn.functional.layer_norm = lambda x, shape, w, b, eps: torch.layer_norm(x, shape, eps=eps) * w + b
step = getattr(models, name)()
for _ in range(int(steps)):
    step()
"""


def _timed(command: list[str], folder: str) -> tuple[float, str]:
    began = time.perf_counter()
    output = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout
    return time.perf_counter() - began, output.partition(":")[0]


def _command(script: str, first: str, second: str) -> list[str]:
    return [sys.executable, "-m", "samebits", "compare", f"{script} {first}", f"{script} {second}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(script := os.path.join(folder, "train.py")).write_text(_SCRIPT)
        heading("Comparing 20 steps of the small GPT-2", ["Verdict", "Two plain runs, s", "`compare`, s", "Ratio"])
        for change in ("same", "rounding", "different"):
            a, b = "small_gpt2 20 same", f"small_gpt2 20 {change}"
            plain = sum(_timed([sys.executable, script, *words.split()], folder)[0] for words in (a, b))
            seconds, verdict = _timed(_command(script, a, b), folder)
            row(verdict, plain, seconds, seconds / plain)
        heading("The memory of comparing a tiny model with itself", ["Steps", "Peak of any process, MB"])
        for steps in (100, 3000):
            row(steps, peak_megabytes("compare", *[f"{script} tiny_mlp {steps} same"] * 2))
