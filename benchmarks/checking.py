"""What a whole `samebits check` costs, and how that grows with the size of a run's outputs.

With BASELINE set to the `samebits` command of another install, the first table also times that.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.recording import peak_megabytes
from benchmarks.timing import heading, row

_CASES = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "tests", "data", "cases")
_TRAINING = """
import torch
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 10))
optimizer = torch.optim.Adam(model.parameters())
for step in range(100):
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(torch.randn(64, 64)), torch.randint(10, (64,)))
    loss.backward()
    optimizer.step()
    print(step, loss.item())
"""
_SCRIPTS = {
    "a NumPy fit": "import numpy as np\nx = np.random.default_rng(0).random((200, 20))\nprint(np.polyfit(*x.T[:2], 3))",
    "100 steps of PyTorch": _TRAINING,
    "100,000 printed lines": "import numpy as np\nw = np.ones(3)\nfor i in range(100_000):\n    print(i, i / 7)",
    "1,000 small files": "import numpy as np\nfor i in range(1000):\n    np.save(f'{i}.npy', np.full(100, i))",
    "100 MB saved": "import numpy as np\nw = np.random.default_rng(0).random(12_500_000)\nnp.save('w.npy', w)",
}
_WRITER = """
import sys
block = bytes(range(256)) * 3907 if sys.argv[2] == "file" else b"0.123456789\\n" * 83_334
with open("out", "wb") if sys.argv[2] == "file" else sys.stdout.buffer as file:
    for _ in range(int(sys.argv[1])):
        file.write(block)
"""
_ROUNDS = 5


def seconds(command: list[str], folder: str) -> float:
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return time.perf_counter() - began


def whole_checks(folder: str) -> None:
    baseline = os.environ.get("BASELINE")
    columns = ["Script", "Two plain runs, s", "`check`, s", *["Baseline, s", "`check` / baseline"] * bool(baseline)]
    heading("A check that ends in `identical`", columns)
    scripts = {
        f"{name}, which prints times": os.path.join(_CASES, name) for name in ("clean_numpy.py", "clean_torch.py")
    }
    for number, (name, text) in enumerate(_SCRIPTS.items()):
        scripts[name] = os.path.join(folder, f"script{number}.py")
        with open(scripts[name], "w") as file:
            file.write(text)
    for name, script in scripts.items():
        commands = [[sys.executable, script], [sys.executable, "-m", "samebits", "check", script]]
        commands += [[baseline, "check", script]] if baseline else []
        rounds = [[seconds(command, folder) for command in commands] for _ in range(_ROUNDS)]
        plain, ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
        row(name, 2 * plain, ours, *theirs, *(ours / other for other in theirs))


def large_outputs(folder: str) -> None:
    heading("Large outputs", ["Output", "Two plain runs, s", "`check`, s", "Peak memory, MB"])
    with open(script := os.path.join(folder, "writer.py"), "w") as file:
        file.write(_WRITER)
    for kind in ("file", "stdout"):
        for megabytes in (100, 1000):
            target = [script, str(megabytes), kind]
            plain = ["sh", "-c", '"$@" | cat >/dev/null', "sh", sys.executable, *target]
            commands = plain, [sys.executable, "-m", "samebits", "check", *target]
            times = [min(seconds(command, folder) for _ in range(3)) for command in commands]
            row(f"{megabytes:,} MB, {kind}", 2 * times[0], times[1], peak_megabytes("check", *target, folder=folder))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        whole_checks(folder)
        large_outputs(folder)
