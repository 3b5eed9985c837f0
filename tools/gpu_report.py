"""Builds samebits offline, and tests and times it on a GPU within ten minutes: `python tools/gpu_report.py FILE`.

The most important jobs come first. Every line goes to the file at once, so a run that is cut off loses nothing.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO

ROOT = Path(__file__).parents[1]
TARGET = ROOT / "build/gpu"
MODELS = ["mlp", "transformer", "resnet", "llama", "llama_bfloat16", "lstm", "unet", "policy"]


class Stage(NamedTuple):
    # The seconds from the start of the whole run at which its jobs are stopped. What it does not use goes to the next.
    deadline: float
    # Python's arguments for each job. They run side by side.
    jobs: dict[str, str]


def _pytest(paths: str, workers: int) -> str:
    return f"-m pytest --verbose --tb=short --no-header --numprocesses={workers} -m not(slow) {paths}"


PORTABLE = "tests/portable_on_gpu.py"
BUILD = Stage(180, {"build": "-m pip install -q --no-index --no-deps --no-build-isolation --upgrade -t build/gpu ."})
STAGES = [
    Stage(
        270,
        {
            **{f"100 steps of {name}": f"{PORTABLE} models 100 {name}" for name in MODELS},
            "kernels": _pytest("tests/kernels/triton --ignore tests/kernels/triton/test_compiling.py", 4),
            "choices": f"{PORTABLE} choices",
            "hardware": _pytest("tests/frameworks/torch/gpu/test_hardware.py", 2),
        },
    ),
    # A timing has the card to itself.
    Stage(410, {"portable timings": "-m benchmarks portable_gpu"}),
    Stage(470, {"timings of sums": "-m benchmarks gpu"}),
    Stage(
        570,
        {
            "other tests": _pytest(
                "tests/frameworks/torch/gpu --ignore tests/frameworks/torch/gpu/test_hardware.py", 6
            ),
            "ops": f"{PORTABLE} ops",
            "other fields": f"{PORTABLE} models 100 speech burgers operator kriging clicks registration",
        },
    ),
]


class Report:
    def __init__(self, file: TextIO) -> None:
        self._file, self._began, self._lock = file, time.monotonic(), threading.Lock()
        self.outcomes: dict[str, str] = {}

    def write(self, name: str, line: str) -> None:
        with self._lock:
            for stream in (self._file, sys.stdout):
                print(f"{time.monotonic() - self._began:3.0f} s  {name}: {line.rstrip()}", file=stream, flush=True)

    def run(self, stages: Iterable[Stage]) -> bool:
        """Whether every job so far has passed."""
        for deadline, jobs in stages:
            with ThreadPoolExecutor(len(jobs)) as pool:
                outcomes = pool.map(partial(self._run_job, deadline), jobs, jobs.values())
                self.outcomes |= zip(jobs, outcomes, strict=True)
        return set(self.outcomes.values()) == {"passed"}

    def _run_job(self, deadline: float, name: str, arguments: str) -> str:
        paths = os.pathsep.join(filter(None, [str(TARGET), os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, "PYTHONPATH": paths, "TRITON_INTERPRET": "0", "OMP_NUM_THREADS": "2"}
        with subprocess.Popen(
            [sys.executable, "-u", *arguments.split()],
            cwd=ROOT,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        ) as process:
            timer = threading.Timer(self._began + deadline - time.monotonic(), _stop, [process.pid])
            timer.start()
            for line in process.stdout or ():
                self.write(name, line)
        is_late = timer.finished.is_set() or (process.returncode < 0 and time.monotonic() >= self._began + deadline)
        timer.cancel()
        return "passed" if not process.returncode else "ran out of time" if is_late else "FAILED"


def _stop(group: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def main(path: str) -> int:
    if subprocess.run([sys.executable, "-c", "import torch; exit(not torch.cuda.is_available())"]).returncode:
        sys.exit(f"make gpu: {sys.executable} sees no GPU through PyTorch")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w") as file:
        report = Report(file)
        has_passed = report.run([BUILD]) and report.run(STAGES)
        for name, outcome in report.outcomes.items():
            report.write(name, outcome)
    return int(not has_passed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
