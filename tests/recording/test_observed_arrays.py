"""Which arrays a script is judged by, besides its ops."""

import textwrap

import pytest
from command_line import quick_but

PRELUDE = """
import collections, multiprocessing, os, pickle, tempfile, time, types
import numpy as np
import samebits

steady, second = np.ones(2), os.path.exists("ran")
os.makedirs("ran", exist_ok=True)

def noise():
    return np.full(2, float(second))

class Slotted:
    __slots__ = ("w",)
"""


def verdict(project, body):
    project.write(PRELUDE + textwrap.dedent(body))
    return project.check()


BODIES = [
    "model = types.SimpleNamespace(layers=collections.deque([{(0, 1): noise()}]))",
    "model = Slotted(); model.w = noise()",
    "pickle.dump({'w': noise()}, open('model', 'wb'))",
    "np.save('classes', ['a', str(second)])",
    "w = np.empty(3); w[:2] = noise()",
    "import torch\ntorch.save({'w': torch.from_numpy(noise())}, 'model')",
    """
        import torch
        model = torch.nn.Linear(2, 1, bias=False).to(torch.float64) if torch.manual_seed(0) else None
        torch.optim.SGD(model.parameters()).step()
        model.weight.detach().numpy()[0] = noise()
        """,
    """
        def work(count):
            for i in range(count):
                samebits.watch("i", i)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(work, [2 + second])
        """,
]


@pytest.mark.parametrize("body", quick_but(BODIES, *(body for body in BODIES if "torch" in body)))
def test_a_difference_is_seen(project, body):
    assert verdict(project, body).verdict == "diverged"


def test_what_is_no_result_raises_no_alarm(project):
    finished = verdict(
        project,
        """
        buffers = [np.empty(50, dtype) for dtype in (np.float16, np.float32, np.int64, np.uint8, complex)]
        for buffer in buffers:
            buffer[:3] = 1
        by_path = {tempfile.mktemp(): np.ones(1)}
        scores = {"fit_time": noise(), "test_score": np.ones(3)}
        best = np.full(3, np.inf)
        durations = np.zeros(2)
        with samebits.ignore():
            durations[0] = time.time()
            stamps = np.array([time.time()])
        """,
    )
    finished.assert_identical()
    assert "never written" in finished.out
