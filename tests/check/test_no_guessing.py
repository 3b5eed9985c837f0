"""`diff` cannot rerun, so it names a cause only where the traces leave no other."""

import pytest

from samebits.check import commands
from samebits.trace import format
from samebits.trace.format import OpFlag, ReadingKind
from samebits.trace.recorder import Recorder
from samebits.trace.stream import Stream

SCRIPT = "/project/data/load.py"
AVX2, AVX512 = {"torch CPU kernels": "AVX2"}, {"torch CPU kernels": "AVX512"}
VALUE = {"op": "watch(w)", "flags": OpFlag.OBSERVED}


def listed(*ranks):
    return {"readings": [(ReadingKind.LISTING, "a directory listing", ranks, 3)]}


def timed(seconds):
    """A timer on each side of the reading that became a seed."""
    clocks = [(ReadingKind.CLOCK, "time.time", seconds + 3 * line, line) for line in (2, 3, 4)]
    return {"readings": [*clocks, (ReadingKind.SEED, "random", str(int(seconds + 9)), 5)]}


# What both runs share, what each has of its own, and the cause with its line.
PAIRS = {
    "kernels": ({}, AVX2, AVX512, "instruction-set", 9),
    "a variable of MKL": ({}, {}, {"MKL_CBWR": "COMPATIBLE"}, "instruction-set", 9),
    "a draw": ({"op": "aten.randn", "flags": OpFlag.RANDOM}, AVX2, AVX512, "instruction-set", 9),
    "threads": (AVX2, {}, {"threads": 2, "ATEN_CPU_CAPABILITY": "avx2"}, "thread-count", 9),
    "both, on a small op": ({}, AVX2, AVX512 | {"threads": 2}, "instruction-set", 9),
    "both, on a large op": ({"shape": "float32[300, 300]"}, AVX2, AVX512 | {"threads": 2}, "unknown", None),
    "threads and a version": ({}, {"torch": "2.9"}, {"torch": "2.13", "threads": 2}, "unknown", None),
    "a GPU's op": ({"GPU": "H100"}, {"CPU": "Xeon"}, {"CPU": "EPYC"}, "unknown", None),
    "NumPy's BLAS": (VALUE, {}, {"OPENBLAS_CORETYPE": "Haswell"}, "instruction-set", 9),
    "integers": (VALUE | {"shape": "int64[8]"}, {"CPU": "Xeon"}, {"CPU": "EPYC"}, "unknown", None),
    "another command": (VALUE, {"CPU": "Xeon"}, {"CPU": "EPYC", "command": "train.py --lr 1"}, "unknown", None),
    "a listing's order": (VALUE, listed(0, 1), listed(1, 0), "file-order", 3),
    "a longer listing": (VALUE, listed(0, 1), listed(0, 1, 2), "unknown", None),
    "a seed among timers": (VALUE, timed(1e9 + 0.5), timed(1.1e9), "clock-or-pid", 3),
}


def trace(path, result, op="aten.sum", readings=(), shape="float32[8]", threads=1, flags=0, command="", **settings):
    format.create(str(path), folder="/project", command=command, environment=settings, key=result, poison=result)
    stream = Stream(Recorder(str(path), "main"), "main", daemon=False)
    for kind, what, value, line in readings:
        stream.note_reading(kind, what, (SCRIPT, line), value)
    stream.add(op, result, (SCRIPT, 9), shape, flags, inputs=7, threads=threads)
    stream.recorder.finish()
    format.describe(str(path), status=0, stopped=False, limited=False)
    return str(path)


@pytest.mark.parametrize("name", PAIRS)
def test_the_cause_between_two_traces(tmp_path, name):
    shared, ours, theirs, *expected = PAIRS[name]
    cause = commands.diff(trace(tmp_path / "a", 1, **shared | ours), trace(tmp_path / "b", 2, **shared | theirs)).cause
    assert [cause.kind.label, cause.origin and cause.origin.line] == expected, cause


def test_a_folder_with_other_entries_is_a_suspect_with_its_file(project):
    (data := project.folder / "data").mkdir()
    project.write("import os\nnames = os.listdir('data')", "load.py")
    project.write("import load, samebits\nsamebits.watch('names', load.names)")
    for name in "abc":
        (data / name).touch()
    project.samebits("record", "-o", "a", "train.py")
    (data / "a").rename(data / "d")
    project.samebits("record", "-o", "b", "train.py")
    finished = project.reporting("diff", "a", "b")
    assert finished.blame == ("unknown", None)
    assert "the entries of the folder that is listed at load.py:2" in finished.divergence["evidence"]


@pytest.mark.slow
def test_pytorchs_own_kernels_beside_another_thread_count(project):
    project.write("import torch\ntorch.manual_seed(0)\nw = torch.randn(64, 64).softmax(1)  # here\nprint(w.sum())")
    if project.call("python", "-c", "import torch; print(torch.backends.cpu.get_cpu_capability())").out[:3] != "AVX":
        pytest.skip("PyTorch has only one set of kernels for this CPU")
    project.samebits("record", "--threads", 2, "-o", "a", "train.py")
    project.environment["ATEN_CPU_CAPABILITY"] = "default"
    project.samebits("record", "--threads", 1, "-o", "b", "train.py")
    assert project.reporting("diff", "a", "b").blame == ("instruction-set", 3)
