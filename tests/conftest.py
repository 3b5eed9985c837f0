import os
import sys

import pytest
from command_line import Project

import samebits
from samebits.base import let_through
from samebits.kernels import _native

# Triton reads this as it is imported, which PyTorch's compiler may do at any time.
os.environ.setdefault("TRITON_INTERPRET", "1")


@pytest.fixture
def eager_threads():
    """Share even tiny inputs among threads."""
    before = _native.set_work_per_thread(1)
    yield
    _native.set_work_per_thread(before)


@pytest.fixture
def instruction_sets():
    """A function that runs a loop's body once under each instruction set that this CPU has."""

    def each():
        for name in _native.instruction_sets():
            _native.use_instruction_set(name)
            yield name

    yield each
    _native.use_instruction_set(_native.instruction_sets()[-1])


@pytest.fixture(autouse=True)
def determinism_is_left_off():
    torch = sys.modules.get("torch")
    threads = torch and torch.get_num_threads()
    yield
    samebits.disable_determinism()
    let_through.ops.clear()
    if torch:
        torch.set_num_threads(threads)


@pytest.fixture(params=["numpy", "torch"])
def framework(request):
    """Converts a NumPy array to one framework's kind."""
    from samebits.frameworks.torch.backends.memory import tensor_from

    return tensor_from if request.param == "torch" else lambda array: array


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def device():
    """A GPU, under `make gpu`. Any other run skips the test."""
    if os.environ["TRITON_INTERPRET"] != "0":
        pytest.skip("needs a GPU: run `make gpu`")
    import torch

    assert torch.cuda.is_available(), "`make gpu` needs a GPU, and a CUDA build of PyTorch"
    return "cuda"


@pytest.fixture
def target(request, monkeypatch):
    """The device whose tensors go through the Triton kernels: a GPU under `make gpu`, else the interpreter's CPU."""
    if os.environ["TRITON_INTERPRET"] == "0":
        return request.getfixturevalue("device")
    monkeypatch.setenv("SAMEBITS_KERNELS", "triton")
    return "cpu"
