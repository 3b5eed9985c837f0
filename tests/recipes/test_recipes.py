"""The very files of examples/recipes, run as docs/recipes.md says."""

import os
import re
import shutil
import socket
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
RECIPES = ROOT / "examples/recipes"
SWITCH = re.compile(r"samebits\.enable_determinism\(.*\)")

# It starts the job's tasks on this machine, and fails if one does.
SRUN = """
    #!/bin/bash
    for ((rank = 0; rank < SLURM_NTASKS; rank++)); do
        SLURM_PROCID=$rank SLURM_NODEID=$rank SLURM_LOCALID=0 "$@" &
        tasks+=($!)
    done
    for task in "${tasks[@]}"; do wait "$task" || status=$?; done
    exit "${status:-0}"
"""


@pytest.fixture
def project(project):
    shutil.copytree(RECIPES, project.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    project.environment["HF_HUB_OFFLINE"] = "1"
    return project


def edit(path, old, new):
    text, count = re.subn(old, new, path.read_text())
    assert count == 1
    path.write_text(text)


def printed_fingerprint(project, script, **variables):
    finished = project.call("env", *(f"{name}={value}" for name, value in variables.items()), "python", script)
    assert finished.code == 0, finished.err
    return re.search(r"\b[0-9a-f]{32}\n\Z", finished.out)[0]


def test_the_manual_shows_each_recipe_as_it_is():
    page = (ROOT / "docs/recipes.md").read_text()
    shown = dict(re.findall(r"\(\.\./examples/recipes/(\S+)\):\n\n```\w+\n(.*?)```", page, re.DOTALL))
    assert len(shown) == 6
    assert shown == {name: (RECIPES / name).read_text() for name in shown}


@pytest.mark.slow
@pytest.mark.parametrize(("library", "steps"), [("transformers", 6), ("lightning", 8), ("sb3", 8)])
def test_a_pytorch_recipe_repeats_also_with_other_threads_and_kernels(project, library, steps):
    script = f"train_{library}.py"
    finished = project.check(script)
    finished.assert_identical()
    assert f" {steps} steps" in finished.out
    here = printed_fingerprint(project, script, OMP_NUM_THREADS=1)
    assert printed_fingerprint(project, script, OMP_NUM_THREADS=3, ATEN_CPU_CAPABILITY="default") == here


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_the_keras_recipe_repeats(project, backend):
    project.environment["KERAS_BACKEND"] = backend
    finished = project.check("train_keras.py")
    finished.assert_identical()
    assert "model.keras" in finished.out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "instead", "blamed"),
    [
        ("transformers", "pass", "GPT2LMHeadModel(config)"),
        ("lightning", "pass", "torch.randn(64, 8)"),
        ("keras", "import tensorflow; tensorflow.random.set_seed(0); np.random.seed(0)", "set_seed(0)"),
        ("sb3", "import functools; PPO = functools.partial(PPO, seed=0)", "evaluate_policy(model"),
    ],
)
def test_the_librarys_usual_seeding_is_not_enough_and_check_names_the_line(project, library, instead, blamed):
    script = project.folder / f"train_{library}.py"
    edit(script, SWITCH, instead)
    cause, line = project.check(script.name).blame
    assert cause == "unseeded-rng"
    assert blamed in script.read_text().splitlines()[line - 1]


def submit(project, job, *arguments):
    """Run the batch script as Slurm would on its first node, with loopback for a network."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    project.environment |= {"SLURM_JOB_ID": job, "MASTER_PORT": str(port)}
    return project.call("bash", "job.sbatch", *arguments)


@pytest.mark.slow
def test_two_slurm_jobs_agree_unless_their_seeds_differ(project):
    (project.folder / "bin").mkdir()
    project.write(SRUN, "bin/srun")
    (project.folder / "bin/srun").chmod(0o755)
    project.environment |= {
        "PATH": f"{project.folder / 'bin'}{os.pathsep}{project.environment['PATH']}",
        "SLURM_NTASKS": "2",
        "SLURM_NNODES": "2",
        "SLURMD_NODENAME": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
        "OMP_NUM_THREADS": "1",
    }
    first, other_seed = submit(project, "101"), submit(project, "102", 1)
    project.environment |= {"OMP_NUM_THREADS": "2", "ATEN_CPU_CAPABILITY": "default"}
    second = submit(project, "103")
    assert (first.code, other_seed.code, second.code) == (0, 0, 0), first.err
    losses = [dict(re.findall(r"rank (\d): loss (\S+?)(?=rank|\s)", job.out)) for job in (first, second)]
    assert losses[0] == losses[1]
    assert losses[0]["0"] != losses[0]["1"]
    project.reporting("diff", "traces/101", "traces/103").assert_identical()
    assert project.reporting("diff", "traces/101", "traces/102").verdict == "diverged"

    project.write("raise SystemExit(3)", "train_ranks.py")
    assert submit(project, "104").code == 3


def failing_step(project):
    """Run the workflow's commands as a runner would, but for the install. Returns the first that fails, if any."""
    (job,) = yaml.safe_load((project.folder / "ci/workflow.yml").read_text())["jobs"].values()
    commands = [step["run"] for step in job["steps"] if "run" in step and step["name"] != "Install"]
    assert len(commands) == 2
    project.environment["RUNNER_TEMP"] = str(project.folder)
    for command in commands:
        if (finished := project.call("bash", "-e", "-c", f"cd ci\n{command}")).code:
            return command.split()[0], finished.out
    return None


@pytest.mark.slow
def test_the_ci_job_passes(project):
    assert failing_step(project) is None


@pytest.mark.slow
def test_the_ci_job_fails_when_the_training_changes(project):
    edit(project.folder / "ci/train.py", "1e-5", "2e-5")
    command, out = failing_step(project)
    assert command == "pytest"
    assert "the weights first differ after step 0" in out


@pytest.mark.slow
def test_the_ci_job_fails_with_a_report_when_the_script_does_not_repeat(project):
    edit(project.folder / "ci/train.py", r"    print\(", r"    import time; torch.manual_seed(time.time_ns())\n\g<0>")
    command, out = failing_step(project)
    assert (command, out.partition(":")[0]) == ("samebits", "diverged")
    assert "clock-or-pid" in (project.folder / "report.html").read_text()
