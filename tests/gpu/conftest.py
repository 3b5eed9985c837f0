"""`make gpu` runs these on a GPU. `make test` runs those that take `target` in Triton's interpreter, on the CPU."""

import os

import pytest
import torch

ON_GPU = os.environ["TRITON_INTERPRET"] == "0"


@pytest.fixture
def device():
    if not ON_GPU:
        pytest.skip("needs a GPU: run `make gpu`")
    assert torch.cuda.is_available(), "`make gpu` needs a GPU, and a CUDA build of PyTorch"
    return "cuda"


@pytest.fixture
def target(request, monkeypatch):
    """The device whose tensors go through the Triton kernels."""
    if ON_GPU:
        return request.getfixturevalue("device")
    monkeypatch.setenv("SAMEBITS_KERNELS", "triton")
    return "cpu"
