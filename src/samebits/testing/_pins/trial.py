"""Trying new pins in a second pytest, which imitates another machine.

Portable mode closes PyTorch's ops, but nothing can list all else that a function may depend on: NumPy's kernels, hash
order, the clock, a model that a fixture made outside the mode, an earlier test. Running it again shows those.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pytest

from samebits.base import threads
from samebits.launch import other_cpu
from samebits.testing._pins import files
from samebits.testing._pins.changes import describe_changes
from samebits.testing._pins.format import Pin
from samebits.testing._pytest_plugin import TRIAL_VARIABLE

_ASKED, _ANSWERS = "asked.json", "answers.jsonl"


def run(config: pytest.Config, paths: Sequence[str]) -> dict[str, list[str]]:
    """Run the tests of these pins again, and return how each run differed. One that was not reached is left out."""
    with tempfile.TemporaryDirectory(prefix="samebits-") as name:
        folder = Path(name)
        (folder / _ASKED).write_text(json.dumps(paths))
        (folder / _ANSWERS).touch()
        subprocess.run(
            [sys.executable, "-m", "pytest", *_arguments(config, folder)],
            cwd=config.invocation_params.dir,
            env={**os.environ, **_other_machine(), TRIAL_VARIABLE: name},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        return dict(map(json.loads, (folder / _ANSWERS).read_text().splitlines()))


def _arguments(config: pytest.Config, folder: Path) -> list[str]:
    """Return the user's own arguments, with some that keep the trial out of the first run's files."""
    ours = [f"--basetemp={folder / 'tmp'}"]
    for plugin, words in [
        ("cacheprovider", ["-o", f"cache_dir={folder / 'cache'}"]),
        ("xdist", ["-n0"]),
        ("pytest_cov", ["--no-cov"]),
    ]:
        if config.pluginmanager.has_plugin(plugin):
            ours += words
    theirs = list(map(str, config.invocation_params.args))
    end = theirs.index("--") if "--" in theirs else len(theirs)
    return [*theirs[:end], *ours, *theirs[end:]]


def _other_machine() -> dict[str, str]:
    variables = threads.variables_for(2 if threads.threads_by("OMP_NUM_THREADS") == 1 else 1)
    variables["PYTHONHASHSEED"] = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    return variables | (other_cpu.variables() if other_cpu.can_be_imitated() else {})


def is_running() -> bool:
    """Whether this process is a trial, which only answers for the pins and writes none."""
    return TRIAL_VARIABLE in os.environ


def select(items: list[pytest.Item]) -> None:
    """Keep the tests whose pins are on trial, in reverse order so that one which leans on an earlier test shows."""
    asked = json.loads(Path(os.environ[TRIAL_VARIABLE], _ASKED).read_text())
    tests = {_without_number(Path(path)) for path in asked}
    items[:] = [item for item in reversed(items) if _without_number(files.path_of(item, 1)) in tests]


def _without_number(path: Path) -> Path:
    return path.with_name(path.name.partition(".")[0])


def answer(path: Path, run: Pin) -> None:
    """Tell the first pytest how a run differs from its pin."""
    with suppress(ValueError), Path(os.environ[TRIAL_VARIABLE], _ANSWERS).open("a") as answers:
        if pinned := files.read(path):
            print(json.dumps([str(path), describe_changes(pinned, run)]), file=answers)
