import json
import os
import signal
import subprocess
import textwrap

import pytest
from command_line import SAMEBITS

from samebits.audit import command, launch
from samebits.audit.callers.devices import CPU
from samebits.audit.catalogue import CATALOGUE
from samebits.audit.result import EXIT_CODES, Audit
from samebits.base.threads import variables_for
from samebits.launch import other_cpu


def audit(project, *words):
    finished = project.samebits("audit", "--json", "audit.json", *words)
    finished.report = json.loads((project.folder / "audit.json").read_text())
    assert finished.code == EXIT_CODES[finished.verdict]
    assert f"\n{finished.verdict}: " in f"\n{finished.out}"
    return finished, {(row["op"], row["part"]): row for row in finished.report["findings"]}


def plant(project, text):
    """Changes NumPy in every process."""
    (project.folder / "site").mkdir()
    project.write("import os, signal, time, numpy as np\nflip = np.flip\n" + text, "site/sitecustomize.py")
    project.environment["PYTHONPATH"] = str(project.folder / "site")


@pytest.mark.parametrize(
    ("name", "races"),
    [
        ("torch", {("index_put", "forward"), ("put", "forward"), ("indexing", "gradient")}),
        pytest.param("tensorflow", {("variable_scatter_add", "forward")}, marks=pytest.mark.slow),
    ],
)
def test_real_races_are_found_and_then_cured(project, name, races):
    # More threads than cores keep a race alive on a busy machine.
    project.environment |= variables_for(4)
    words = "--framework", name, "--op", ",".join(op for op, _ in races), "--op", "sum"
    finished, rows = audit(project, *words)
    assert finished.code == 1
    assert races <= {key for key, row in rows.items() if row["status"] == "varies" and row["repeats"] is False}
    assert (rows["sum", "forward"]["status"], rows["sum", "forward"]["same_across_threads"]) == ("ok", False)
    assert f"yes, in {rows['sum', 'forward']['runs']} runs" in finished.out
    finished, rows = audit(project, "--fix", *words)
    assert finished.code == 0, finished.out
    assert all(rows[key]["same_across_threads"] and rows[key]["same_across_row_order"] for key in races)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["torch", "tensorflow", "jax", "numpy"])
def test_a_whole_audit_passes_with_fix(project, name):
    finished, rows = audit(project, "--fix", "--framework", name)
    assert finished.code == 0, finished.out
    assert {op for op, _ in rows} == {op.name for op in CATALOGUE.values() if op.is_in(name)}
    assert all(row["error"] <= row["tolerance"] / 10 for row in rows.values() if row["status"] == "ok")


def test_a_crash_is_a_row_and_its_words_stay_text(project):
    plant(
        project,
        "np.partition = lambda *a: os.kill(os.getpid(), signal.SIGSEGV)\n"
        "np.pad = lambda *a: (os.write(2, b'<script>\\x1b[2J [red]x'), os._exit(3))",
    )
    finished, rows = audit(
        project, "--framework", "numpy", "--op", "mirror_pad,nth_element,huber_loss", "--html", "a.html"
    )
    assert [row["status"] for row in rows.values()] == ["crashed", "crashed", "ok"]
    assert finished.code == 1
    assert "ended by signal 11" in rows["nth_element", "forward"]["note"]
    assert "exited with code 3: <script>\\x1b[2J [red]x" in finished.out
    page = (project.folder / "a.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page


def test_an_op_that_hangs_is_a_row(project, monkeypatch):
    plant(project, "np.partition = lambda *a: time.sleep(600)")
    monkeypatch.setenv("PYTHONPATH", project.environment["PYTHONPATH"])
    found = Audit("cpu", fix=False)
    receive = launch._Worker.receive

    def impatient_once_loaded(worker):
        answer = receive(worker)
        monkeypatch.setattr(launch, "PATIENCE_SECONDS", 0.5)
        return answer

    monkeypatch.setattr(launch._Worker, "receive", impatient_once_loaded)
    command.run(found, ["numpy"], True, CPU, [CATALOGUE["nth_element"]], print)
    assert (found.verdict, found.findings[0].note) == ("failed", "its process gave no answer in 0.5 seconds")


def test_bits_that_change_with_each_process_are_not_blamed_on_threads(project):
    plant(project, "np.linspace = lambda *a, old=np.linspace, **k: old(*a, **k) + np.full(1, os.getpid() * 1e-14)")
    row = audit(project, "--framework", "numpy", "--op", "linspace")[1]["linspace", "forward"]
    assert (row["status"], row["same_across_threads"], row["note"]) == ("varies", None, "a new process gave other bits")


def test_a_framework_that_cannot_be_loaded_or_has_no_such_device_is_never_a_pass(project):
    assert audit(project, "--framework", "numpy", "--device", "cuda:1")[0].report["gaps"] == [
        "numpy has no device cuda:1"
    ]
    assert audit(project, "--framework", "numpy", "--op", "conv2d")[0].report["gaps"] == ["numpy has none of these ops"]
    plant(project, "")
    project.write("raise ImportError('libcudnn is missing')", "site/torch.py")
    finished, rows = audit(project, "--framework", "torch,numpy", "--op", "sum")
    assert (finished.code, len(rows)) == (2, 1)
    assert "torch could not be loaded: its process exited with code 1: ImportError: libcudnn is missing" in finished.out


def test_an_interrupted_audit_reports_what_it_has_and_leaves_no_worker(project):
    os.mkfifo(project.folder / "pid")
    plant(project, "np.partition = lambda *a: (open('pid', 'w').write(str(os.getpid())), time.sleep(600))")
    words = [*SAMEBITS, "audit", "--framework", "numpy", "--op", "sum,nth_element"]
    with subprocess.Popen(
        words, cwd=project.folder, env=project.environment, stdout=subprocess.PIPE, text=True
    ) as process:
        worker = int((project.folder / "pid").read_text())
        process.send_signal(signal.SIGTERM)
        assert "incomplete: the audit was interrupted" in process.communicate()[0]
    assert process.returncode == 2
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--op", "index_putt"], "no op is named 'index_putt'; the nearest are index_put, "),
        (["--op", "huber"], "the nearest are huber_loss"),
        (["--framework", "tensorflwo"], "the nearest are tensorflow"),
        (["--device", "cdua"], "the nearest are cuda"),
        (["--json", "missing/a.json"], "cannot write missing/a.json"),
    ],
)
def test_bad_usage(project, words, message):
    finished = project.samebits("audit", *words)
    assert finished.code == 2
    assert message in finished.err


def test_portable_mode_is_for_pytorch_alone(project):
    finished = project.samebits("audit", "--portable", "--framework", "numpy")
    assert (finished.code, "portable mode covers only PyTorch" in finished.err) == (2, True)


@pytest.mark.slow
@pytest.mark.skipif(not other_cpu.can_be_imitated(), reason="the libraries' switches need AVX2")
def test_a_portable_audit_fails_what_follows_the_machine_and_not_what_is_refused(project):
    project.environment |= variables_for(2)
    plant(
        project,
        textwrap.dedent("""
        import samebits, torch
        def refuse(x):
            raise samebits.NondeterministicError("not covered")
        def off_by(name, value, right):
            return lambda x: right(x) * (1 + 1e-6 * (os.getenv(name) == value))
        torch.exp = off_by("OMP_NUM_THREADS", "1", torch.exp)
        torch.sin = off_by("ATEN_CPU_CAPABILITY", "default", torch.sin)
        torch.tanh = off_by("SAMEBITS_INSTRUCTION_SET", "baseline", torch.tanh)
        torch.log = refuse
        """),
    )
    # The factors of this product come from NumPy's `exp`, whose bits follow the CPU.
    product = "unsorted_segment_prod"
    finished, rows = audit(project, "--portable", "--op", f"exp,sin,tanh,log,{product}", "--html", "a.html")
    assert {op: (row["status"], row["note"]) for (op, part), row in rows.items() if part == "forward"} == {
        product: ("ok", ""),
        "exp": ("unportable", "other bits with 1 thread"),
        "sin": ("unportable", "other bits with PyTorch's plainest kernels"),
        "tanh": ("unportable", "other bits with samebits' baseline kernels"),
        "log": ("refused", "on many values: NondeterministicError: not covered"),
    }
    assert (rows[product, "forward"]["same_across_cpus"], finished.code) == (True, 1)
    assert "<th>CPUs</th>" in (project.folder / "a.html").read_text()
