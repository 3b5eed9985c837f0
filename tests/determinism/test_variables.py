import os

import pytest
import torch

import samebits

OURS = {"FLASH_ATTENTION_DETERMINISTIC": "1", "NVTE_ALLOW_NONDETERMINISTIC_ALGO": "0", "NCCL_ALGO": "Ring"}


@pytest.fixture(autouse=True)
def nccl_file(monkeypatch, tmp_path):
    for name in OURS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NCCL_CONF_FILE", str(file := tmp_path / "nccl.conf"))
    return file


def test_the_gpu_libraries_are_told(nccl_file):
    nccl_file.write_text("#NCCL_ALGO=Tree\nNCCL_DEBUG=WARN\n")
    with samebits.deterministic() as record:
        assert {name: os.environ.get(name) for name in OURS} == OURS
        assert "NCCL_ALGO=Ring" in record.applied
    assert not OURS.keys() & os.environ.keys()


@pytest.mark.parametrize("name", OURS)
def test_the_users_own_choice_stands(name, monkeypatch):
    monkeypatch.setenv(name, "2")
    assert f"{name}=2, your own choice" in str(samebits.enable_determinism())
    assert os.environ[name] == "2"


def test_so_does_one_in_nccls_file(nccl_file):
    nccl_file.write_text("NCCL_ALGO=allreduce:tree\n")
    assert f"NCCL_ALGO as in {nccl_file}" in samebits.enable_determinism().applied
    assert "NCCL_ALGO" not in os.environ


def test_a_group_that_has_started_may_not_heed_the_pin(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    with samebits.deterministic() as record:
        assert "NCCL" not in str(record.too_late)
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    assert "NCCL_ALGO=Ring" in str(samebits.enable_determinism().too_late)
