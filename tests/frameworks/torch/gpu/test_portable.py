"""Portable mode on a GPU's tensors. Without a GPU one is simulated, and the kernels run in Triton's interpreter."""

import io
import os
import runpy
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[3]
pytestmark = pytest.mark.skipif(os.environ["TRITON_INTERPRET"] == "0", reason="`make gpu` runs the script itself")
slow = pytest.mark.slow
# The ops that each model needs the CPU for.
ZOO = {
    **dict.fromkeys(["mlp", "resnet", "transformer", "llama", "llama_bfloat16"], "; on the CPU: random"),
    "lstm": "; on the CPU: cumsum",
    "unet": "",
    "policy": "; on the CPU: linalg_qr",
}
# No kernel of PyTorch's for CUDA that rounds may be reached. The simulated ones are the CPU's, and would hide it.
ROUNDING = "mm addmm bmm convolution native_layer_norm _softmax gelu exp sqrt lerp addcdiv normal uniform bernoulli"


def results_of(project, *words):
    done = project.call(sys.executable, TESTS / "portable_on_gpu.py", *words)
    assert done.code == 0, done.out + done.err
    results = dict(line.split(": ", 1) for line in done.out.splitlines())
    reached = {
        op.removeprefix("aten::").partition(".")[0].rstrip("_") for op in results.pop("CUDA kernels", "").split()
    }
    assert not reached & set(ROUNDING.split()) and not any(op.startswith(("_foreach", "_fused")) for op in reached)
    return results


@pytest.mark.parametrize("name", [pytest.param(name, marks=[slow] * (name != "mlp")) for name in ZOO])
def test_two_steps_end_on_the_cpus_weights(project, name):
    assert results_of(project, "models", 2, name) == {name: "same" + ZOO[name]}


@slow
def test_the_cpus_own_tensors_can_be_made_to_take_the_kernels(project):
    project.environment["SAMEBITS_KERNELS"] = "triton"
    results = results_of(project, "models", 3, "mlp", "llama", "unet")
    assert [verdict.partition(";")[0] for verdict in results.values()] == ["same"] * 3


@slow
@pytest.mark.parametrize(
    ("part", "fewest"), [("choices", 23), ("ops", 84), ("catalogue", 640), ("catalogue --bfloat16", 500)]
)
def test_each_op_has_the_cpus_bits(project, part, fewest):
    assert sum(verdict.startswith("same") for verdict in results_of(project, *part.split()).values()) >= fewest


SCRIPT = """
import sys, warnings
sys.path.append({tests!r})
import simulated_gpu, torch
simulated_gpu.install()
import samebits
{fault}
record = samebits.enable_determinism(0, portable=True)
x = torch.rand(5, 5)
try:
    print(torch.equal((x.cuda() @ x.cuda()).cpu(), x @ x), [text.split()[0] for text in record.ran_on_cpu][-1:])
    {more}
except RuntimeError as error:
    print(error)
"""
DENSE = "from samebits.kernels.triton.dense import products"


@slow
@pytest.mark.parametrize(
    ("fault", "more", "printed", "warned"),
    [
        ("", "torch.linalg.eig(x.cuda())", "True []\nlinalg_eig at", ""),
        ("", "x.cuda() + x", "True []\nadd: Expected all tensors to be on the same device", ""),
        ("", "torch._scaled_dot_product_efficient_attention(*[x.cuda()] * 3, None, False)", "no portable impl", ""),
        (f"{DENSE}; products.chain = products._chain", "", "True ['mm']", "give other bits for products"),
        ("sys.modules['triton.language'] = None", "torch.nn.LSTM(5, 2).cuda()(x.cuda())", "True ['mm']\n", "Triton"),
        ("torch.Tensor.round = lambda x: x + x.is_cuda", "", "differ from the CPU's in rounding", ""),
    ],
    ids=["not covered", "two devices", "a kernel of CUDA's", "a wrong product", "no Triton", "a wrong stock kernel"],
)
def test_what_cannot_be_done_on_the_gpu_is_refused_or_moves_to_the_cpu(project, fault, more, printed, warned):
    project.write(SCRIPT.format(tests=str(TESTS), fault=fault, more=more))
    done = project.call(sys.executable, "train.py")
    assert done.code == 0 and printed in done.out and warned in done.err, done.out + done.err


def test_the_report_of_make_gpu_has_each_jobs_lines_and_outcome(tmp_path):
    tool, file = runpy.run_path(str(TESTS.parent / "tools/gpu_report.py")), io.StringIO()
    (tmp_path / "late.py").write_text("import time; time.sleep(600)")
    report = tool["Report"](file)
    stages = [(600, {"good": "-c print('one')", "bad": "-c 1/0"}), (0, {"late": str(tmp_path / "late.py")})]
    assert not report.run(stages)
    assert report.outcomes == {"good": "passed", "bad": "FAILED", "late": "ran out of time"}
    assert "good: one\n" in file.getvalue() and "bad: ZeroDivisionError" in file.getvalue()
