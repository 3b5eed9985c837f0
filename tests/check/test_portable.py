"""What `check`, `record` and `diff` say of portable mode and of other CPUs."""

from contextlib import closing

import pytest

from samebits.base import let_through, settings
from samebits.check import commands, setups
from samebits.check.result import Factor
from samebits.kernels import portable
from samebits.launch import other_cpu
from samebits.launch.plans import Options
from samebits.launch.runs import Launcher
from samebits.launch.target import Target
from samebits.report import terminal, wording
from samebits.trace import format
from samebits.trace.format import OpFlag
from samebits.trace.reader import Trace
from samebits.trace.recorder import Recorder
from samebits.trace.stream import Stream

on_x86 = pytest.mark.skipif(not other_cpu.can_be_imitated(), reason="the libraries' switches need AVX2")

ON = {"version": 1}
XEON, EPYC = {"CPU": "Xeon"}, {"CPU": "EPYC"}
VALUE = {"op": "watch(w)", "flags": OpFlag.OBSERVED}
USE_IT, ONLY_PYTORCH, SAME_KERNELS = "Use --portable", "covers only PyTorch's ops", "name the same kernels"

# What both runs share, what each has of its own, the cause, and some words of the advice.
PAIRS = {
    "one run in the mode": ({}, ON, {}, "portable-mode", "with --portable, or neither"),
    "the mode takes another path": ({}, {}, ON | {"op": "aten.mul", "inputs": 8}, "portable-mode", "or neither"),
    "the mode, and another machine": ({}, ON | XEON, EPYC | {"threads": 2}, "portable-mode", "or neither"),
    "two versions": ({}, ON, {"version": 2}, "portable-mode", "the same release of samebits"),
    "the mode, but other data": ({}, ON, {"inputs": 8}, "unknown", "samebits.watch"),
    "the mode, but NumPy's value": (VALUE, ON, {}, "unknown", "samebits.watch"),
    "threads": ({}, {}, {"threads": 2}, "thread-count", USE_IT),
    "the CPU": ({}, XEON, EPYC, "instruction-set", USE_IT),
    "TensorFlow's threads": ({"op": "tf.Sum"}, {}, {"threads": 2}, "thread-count", "one thread count"),
    "TensorFlow's CPU": ({"op": "tf.Sum"}, XEON, EPYC, "instruction-set", SAME_KERNELS),
    "NumPy's CPU": (VALUE, XEON, EPYC, "instruction-set", SAME_KERNELS),
    "NumPy's data for PyTorch": ({}, XEON, EPYC | {"inputs": 8}, "instruction-set", SAME_KERNELS),
    "threads in the mode": (ON, {}, {"threads": 2}, "unknown", "a fault in samebits"),
    "the CPU in the mode": (ON, XEON, EPYC, "unknown", "a fault in samebits"),
    "a draw in the mode": (ON | {"flags": OpFlag.RANDOM}, XEON, EPYC, "unknown", "samebits.watch"),
    "two PyTorchs in the mode": (ON, {"torch": "2.9"}, {"torch": "2.13"}, "unknown", "same version of PyTorch"),
    "NumPy's value in the mode": (ON | VALUE, XEON, EPYC, "instruction-set", ONLY_PYTORCH),
    "NumPy's data in the mode": (ON, XEON, EPYC | {"inputs": 8}, "instruction-set", ONLY_PYTORCH),
    "an op let through": (ON | {"let": "sum at /project/a.py:1"}, XEON, EPYC, "instruction-set", "let it through"),
    "one inside the op": (ON | {"let": "fft at /project/a.py:9"}, {}, {"threads": 2}, "thread-count", "let it through"),
    "another op let through": (ON | {"let": "fft at /project/a.py:1"}, XEON, EPYC, "unknown", "a fault in samebits"),
}


def trace(path, result, op="aten.sum", flags=0, inputs=7, threads=1, version=None, let=None, **setup):
    format.create(str(path), folder="/project", command="", environment=setup, key=result, poison=result)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(settings, "current", settings.Settings(portable=version is not None))
        patch.setattr(portable, "VERSION", version)
        patch.setattr(let_through, "ops", [let] if let else [])
        stream = Stream(Recorder(str(path), "main"), "main", daemon=False)
        stream.add(op, result, ("/project/a.py", 9), "float32[8]", flags, inputs, threads=threads)
        stream.recorder.finish()
    format.describe(str(path), status=0, stopped=False, limited=False)
    return str(path)


@pytest.mark.parametrize("name", PAIRS)
def test_the_cause_and_the_advice_between_two_traces(tmp_path, name):
    shared, ours, theirs, cause, advice = PAIRS[name]
    result = commands.diff(trace(tmp_path / "a", 1, **shared | ours), trace(tmp_path / "b", 2, **shared | theirs))
    assert result.cause.kind.label == cause, result.cause
    assert advice in wording.advice(result)


def test_a_trace_holds_the_mode_and_what_was_let_through_though_the_scripts_block_has_ended(project):
    project.write("""
        import samebits
        from samebits.base import let_through
        with samebits.deterministic(portable=True):
            samebits.watch("x", 1.5)
            let_through.note("fft", f"{__file__}:5")
    """)
    project.samebits("record", "-o", "a", "train.py")
    with closing(Trace(path := str(project.folder / "a"))) as saved:
        assert setups.setup_of(saved)["portable arithmetic"] == portable.VERSION
    assert commands.diff(path, path).warnings == [
        "another CPU may give other bits, since portable mode let through fft at train.py:5"
    ]


def test_portable_implies_fix_and_takes_a_seed(project):
    project.write("""
        import random
        from samebits.base import settings
        assert settings.current.portable
        print(random.random())
    """)
    assert project.samebits("record", "--portable", "--seed", 1, "-o", "a", "train.py").out == "0.13436424411240122\n"
    project.check("--portable", "train.py").assert_identical()


@on_x86
@pytest.mark.parametrize(
    "compute",
    [
        "[math.exp(9 * v) + math.sin(9 * v) for v in x]",
        pytest.param("np.exp(x.astype('float32'))", marks=pytest.mark.slow),
        pytest.param("x.reshape(100, -1) @ x.reshape(-1, 100)", marks=pytest.mark.slow),
        pytest.param("__import__('numba').njit(fastmath=True)(lambda v: v * v + 0.3)(x)", marks=pytest.mark.slow),
        pytest.param("np.array(__import__('jax').jit(lambda v: v * v + v)(x))", marks=pytest.mark.slow),
    ],
    ids=["libm", "NumPy", "BLAS", "numba", "XLA"],
)
def test_each_librarys_other_kernels_are_found_at_their_line(project, compute):
    line = project.write(f"""
        import hashlib, math, numpy as np
        x = np.random.default_rng(0).random(50_000)
        y = {compute}  # here
        print(hashlib.md5(np.array(y).tobytes()).hexdigest())
    """)
    finished = project.check("--vary", "cpu", "train.py")
    assert (*finished.blame, finished.divergence["varied"]) == ("instruction-set", line, "cpu")
    assert "--portable" not in finished.divergence["advice"]


@on_x86
def test_the_users_own_choice_of_kernels_stays(monkeypatch):
    for name, value in {"ATEN_CPU_CAPABILITY": "avx2", "DNNL_MAX_CPU_ISA": "AVX2", "GLIBC_TUNABLES": "a=1"}.items():
        monkeypatch.setenv(name, value)
    found = other_cpu.variables()
    assert not found.keys() & {"ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA"}
    assert found["GLIBC_TUNABLES"].startswith("a=1:glibc.cpu.hwcaps=")


def test_a_cpu_that_cannot_be_varied_is_not_claimed_to_have_been(project, monkeypatch):
    project.write("print(1)")
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(other_cpu.instruction_sets, "available", lambda: ["baseline"])
    with Launcher(Target.parse(["train.py"]), lambda text: None) as launcher:
        result = commands.check(launcher, Options(), 2, [Factor.CPU], full=False)
    assert (result.verdict.value, result.runs, result.varied) == ("identical", 2, [])
    assert "no other CPU kernels could be tried" in terminal.render(result)


TRAINING = """
    import torch, samebits
    from torch import nn
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(20, 67), nn.GELU(), nn.Dropout(0.1), nn.LayerNorm(67), nn.Linear(67, 1))  # here
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.randn(600, 20)).square().mean().backward()
        optimizer.step()
    print(samebits.fingerprint(model))
"""


@on_x86
@pytest.mark.slow
def test_the_advice_for_another_cpu_cures_a_training_run(project):
    line = project.write(TRAINING)
    finished = project.check("--vary", "cpu", "train.py")
    assert finished.blame == ("instruction-set", line)
    assert finished.divergence["advice"].startswith(USE_IT)
    finished = project.check("--portable", "--vary", "threads,cpu", "train.py")
    finished.assert_identical()
    assert (finished.report["varied"], finished.report["warnings"]) == (["threads", "cpu"], [])


@pytest.mark.slow
def test_recording_keeps_the_portable_bits_and_diff_names_the_mode(project):
    line = project.write(TRAINING)
    untraced = project.samebits("run", "--portable", "train.py").out
    assert project.samebits("record", "--portable", "-o", "a", "train.py").out == untraced != ""
    project.samebits("record", "--fix", "-o", "b", "train.py")
    assert project.reporting("diff", "a", "b").blame == ("portable-mode", line)
