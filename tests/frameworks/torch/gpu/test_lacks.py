"""What the user is told where a device, a compiler or a version of PyTorch lacks something. The lack is planted."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
import torch._inductor.config

import samebits
from samebits.frameworks.torch import determinism
from samebits.frameworks.torch.backends import devices
from samebits.frameworks.torch.overrides import other_devices
from samebits.kernels.triton import self_check

pytestmark = pytest.mark.filterwarnings("error:samebits")


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setattr(devices, "_checked", {})
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 0))
    monkeypatch.setattr(self_check, "find_fault", lambda device: None)
    monkeypatch.setenv("CC", sys.executable)
    return torch.device("cuda", 0)


def assert_falls_back(card, reason):
    with pytest.warns(UserWarning, match=f"not used on cuda:0, because {reason}.* own deterministic kernels stay"):
        assert devices.backend_for(card) is None
    assert devices.backend_for(card) is None


def test_a_card_that_lacks_nothing(card):
    assert devices.backend_for(card) is not None


def test_an_old_card(card, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (6, 1))
    assert_falls_back(card, "the card has compute capability 6.1, and Triton needs 7.0")


@pytest.mark.skipif(sys.platform != "linux", reason="Triton finds its compiler in another way")
def test_no_compiler(card, monkeypatch, tmp_path):
    monkeypatch.delenv("CC")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert_falls_back(card, "Triton needs a C compiler")


def test_a_compiler_that_fails(card, monkeypatch):
    monkeypatch.setattr(self_check, "find_fault", lambda device: subprocess.check_call(["false"]))
    assert_falls_back(card, "Triton's call of false failed .*Python's headers")


def test_another_accelerator_is_warned_of_once_and_only_when_used(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda: torch.device("meta"))
    monkeypatch.setattr(other_devices, "_warned", set())
    samebits.enable_determinism()
    x, ids = torch.zeros(2), torch.tensor([0, 0])
    x.index_add_(0, ids, x + 1)
    x, ids = x.to("meta"), ids.to("meta")
    with pytest.warns(UserWarning, match="no kernels for meta tensors, so index_add") as caught:
        assert x.index_add_(0, ids, x.clone()) is x
    assert [warning.filename for warning in caught] == [__file__]
    x.scatter_add(0, ids, x)


def test_a_compiler_with_no_deterministic_mode_is_warned_of_on_a_gpu(monkeypatch):
    class Graph(SimpleNamespace):
        def __call__(self, inputs):
            return inputs

    monkeypatch.delitem(torch._inductor.config._config, "deterministic", raising=False)
    monkeypatch.setitem(sys.modules, "torch._inductor.output_code", SimpleNamespace(CompiledFxGraph=Graph))
    determinism._warn_of_autotuning.cache_clear()
    with samebits.deterministic():
        Graph(device_types={"cpu"})([])
        with pytest.warns(UserWarning, match="has no deterministic mode"):
            assert Graph(device_types={"cpu", "cuda"})([1]) == [1]
        Graph(device_types={"cuda"})([])
