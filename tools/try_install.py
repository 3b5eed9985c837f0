"""Runs the README's examples with the samebits that this Python has installed, in a folder outside the checkout.

It needs PyTorch and scikit-learn, and exits with a message at the first example that goes wrong.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Each command, with its exit code and a pattern for the start of its output.
EXAMPLES = [
    ("samebits check examples/digits_graph.py", 1, "diverged.*racy-kernel"),
    ("samebits check --fix examples/digits_graph.py", 0, "identical"),
    ("samebits record --steps 3 -o a.trace examples/portable.py", 0, ""),
    ("samebits diff a.trace a.trace", 0, "identical"),
    ("samebits compare --steps 3 examples/digits_graph.py examples/digits_graph.py --fix", 0, "same"),
    ("samebits audit --fix --framework torch --op index_add", 0, ""),
]
# Our kernels are loaded before PyTorch, which is the order in which two copies of OpenMP would stay apart.
THREADS = """
import os, signal, sys
from samebits.kernels import _native
import samebits, torch

assert samebits.__file__.startswith(sys.prefix), f"{samebits.__file__} is not an installed copy"
values, ids = torch.randn(1 << 18, 8), torch.randint(99, (1 << 18,))
def total(threads):
    torch.set_num_threads(threads)
    return samebits.ops.unsorted_segment_sum(values, ids, 99).numpy().tobytes()

expected = total(1)
assert total(3) == expected, "three threads give other bits"
if sys.platform == "linux":
    copies = {line.split()[-1] for line in open("/proc/self/maps") if "/libgomp" in line}
    assert len(copies) == 1, f"the copies of OpenMP are {copies}"
    assert _native.usable_threads(0) == 3, "our kernels do not share PyTorch's OpenMP"
if not os.fork():
    signal.alarm(60)
    os._exit(total(1) != expected or _native.usable_threads(3) != 1)
assert os.wait()[1] == 0, "a forked child fails"
"""


def run(folder: str, command: list[str], code: int = 0, pattern: str = "") -> str:
    program = Path(sys.executable).with_name(command[0])
    # On one thread, PyTorch has no race to find.
    environment = {**os.environ, "OMP_NUM_THREADS": "2"}
    done = subprocess.run([program, *command[1:]], cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode != code or not re.match(pattern, done.stdout, re.DOTALL):
        sys.exit(f"{' '.join(command)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    print("passed:", *command, flush=True)
    return done.stdout


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "examples", Path(folder, "examples"))
        Path(folder, "threads.py").write_text(THREADS)
        run(folder, ["python", "threads.py"])
        digits = run(folder, ["python", "examples/portable.py"], pattern=r"[0-9a-f]{32}\n")
        if digits not in (ROOT / "README.md").read_text():
            sys.exit(f"examples/portable.py printed {digits.strip()}, which is not what the README shows")
        for command, code, pattern in EXAMPLES:
            run(folder, command.split(), code, pattern)


if __name__ == "__main__":
    main()
