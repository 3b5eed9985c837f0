"""The settings that a trace keeps, and which of them `diff` names."""

import sys
from types import SimpleNamespace

import pytest
import torch

from samebits.check.setups import differences
from samebits.frameworks.torch.tracing.hooks import settings

RELEASED = (
    *("torch", "torch threads", "torch CPU kernels", "torch deterministic", "torch oneDNN"),
    *("cuDNN deterministic", "cuDNN benchmark", "CUDA", "GPU"),
)


def trace(*environments):
    processes = {at: SimpleNamespace(facts={"environment": found}) for at, found in enumerate(environments)}
    return SimpleNamespace(about={}, processes=lambda: processes)


@pytest.fixture
def on_gpu(monkeypatch):
    def read(minor):
        with monkeypatch.context() as patch:
            patch.setattr(torch.cuda, "is_initialized", lambda: True)
            patch.setattr(torch.cuda, "get_device_name", lambda: f"card {minor}")
            patch.setattr(torch._C, "_cudnn", SimpleNamespace(getRuntimeVersion=lambda: (9, minor, 0)), raising=False)
            patch.setattr(torch._C, "_nccl_version", lambda: 2 << 32 | minor << 16, raising=False)
            patch.setattr(torch._C, "_nccl_version_suffix", bytes, raising=False)
            patch.setitem(sys.modules, "triton", SimpleNamespace(__version__=f"3.{minor}"))
            patch.setenv("NCCL_ALGO", "Ring") if minor == 1 else patch.delenv("NCCL_ALGO", raising=False)
            return settings()

    return read


def test_tf32_is_named_whichever_way_it_was_set():
    matmul, before = torch.backends.cuda.matmul, settings()
    try:
        for name, value in (("allow_tf32", True), ("fp32_precision", "tf32")):
            setattr(matmul, name, value)
            assert differences(trace(before), trace(settings())) == {"cuBLAS float32 precision": ("ieee", "tf32")}
            matmul.allow_tf32 = False
            assert settings() == before
    finally:
        matmul.fp32_precision = "none"


def test_the_gpus_libraries_are_named_even_under_a_launcher(on_gpu):
    launcher = settings() | {"GPU": None}
    assert differences(trace(launcher, on_gpu(1)), trace(launcher, on_gpu(2))).items() >= {
        ("GPU", ("card 1", "card 2")),
        ("cuDNN", ("9.1.0", "9.2.0")),
        ("NCCL", ("2.1.0", "2.2.0")),
        ("Triton", ("3.1", "3.2")),
        ("NCCL_ALGO", ("Ring", None)),
    }


def test_what_an_older_trace_lacks_is_no_difference(on_gpu):
    today = {name: "set" if value is None else value for name, value in on_gpu(1).items()}
    assert differences(trace({name: today[name] for name in RELEASED}), trace(today)) == {}
