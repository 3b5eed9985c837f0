"""Portable mode gives the stored bits, whatever the threads and the kernels. `make test-arm` tries another CPU."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import portable_digests
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import samebits
from samebits.kernels import _native

ROOT = Path(__file__).parents[4]
OTHER_KERNELS = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41", "MKL_CBWR": "COMPATIBLE"}
NOT_COVERED = "linalg.eig", "linalg.ldl_", "sparse.mm"
# These come out otherwise on PyTorch 2.16, which changed some of its own formulas and one cast.
CHANGED_LATER = {"casts in float64", "numbers", "quantile", "special functions", "clicks", "unet"}


@pytest.mark.parametrize("name", _native.instruction_sets())
def test_each_instruction_set_gives_the_stored_bits(name):
    _native.use_instruction_set(name)
    work = _native.set_work_per_thread(2000)
    torch.set_num_threads(1 if name == "avx2" else 3)
    try:
        changed = {case for part in ("formulas", "ops", "3") for case in portable_digests.differences(part)}
        assert changed <= (CHANGED_LATER if torch.__version__ >= "2.14" else set())
    finally:
        _native.set_work_per_thread(work)
        _native.use_instruction_set(_native.instruction_sets()[-1])


def test_the_example_prints_the_fingerprint_in_the_readme(capsys):
    runpy.run_path(str(ROOT / "examples/portable.py"))
    assert f"$ python examples/portable.py\n{capsys.readouterr().out}```" in (ROOT / "README.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    "variables",
    [
        *({"OMP_NUM_THREADS": count} for count in "125"),
        *({"SAMEBITS_INSTRUCTION_SET": name} for name in _native.instruction_sets()[:-1]),
        OTHER_KERNELS,
    ],
    ids=lambda variables: "=".join(next(iter(variables.items()))),
)
def test_a_hundred_steps_end_on_the_stored_weights(variables):
    command = [sys.executable, portable_digests.__file__, "formulas", "ops", "100"]
    finished = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr


def catalogue(*flags, **variables):
    command = [sys.executable, ROOT / "tests/portable_catalogue.py", *flags]
    return json.loads(subprocess.check_output(command, env={**os.environ, **variables}))


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--bfloat16"], ["--float64"]], ids=["float32", "bfloat16", "float64"])
def test_each_op_of_pytorchs_catalogue_is_refused_or_is_right_and_keeps_its_bits(flags):
    found = catalogue(*flags, OMP_NUM_THREADS="3")
    assert {op: fault for op, fault in found.items() if fault[0] not in ([], ["refused"])} == {}
    refused = {op for op, (faults, _) in found.items() if faults}
    assert len(found) > 500 and {op for op in refused if not op.startswith(NOT_COVERED)} == set()
    assert catalogue(*flags, "--reference", OMP_NUM_THREADS="1", **OTHER_KERNELS) == found


@pytest.mark.slow
def test_a_model_of_the_digits_is_as_accurate_as_under_stock():
    from sklearn.datasets import load_digits

    images, labels = map(torch.tensor, load_digits(return_X_y=True))
    images = images.float().view(-1, 1, 8, 8) / 16

    def accuracy(seed):
        torch.manual_seed(seed)
        body = nn.Conv2d(1, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.2)
        model = nn.Sequential(*body, nn.Linear(144, 10))
        optimizer = torch.optim.AdamW(model.parameters(), 0.01)
        for batch in torch.randint(1400, (400, 64)):
            optimizer.zero_grad()
            F.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
        return (model.eval()(images[1400:]).argmax(1) == labels[1400:]).float().mean().item()

    stock = sum(map(accuracy, range(5))) / 5
    with samebits.deterministic(portable=True):
        ours = sum(map(accuracy, range(5))) / 5
    print(f"stock {stock:.4f}, portable {ours:.4f}")
    assert ours > max(stock - 0.01, 0.93)
