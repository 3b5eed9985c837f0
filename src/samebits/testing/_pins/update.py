"""The end of `pytest --samebits-update`: trying the new pins, and saying what was written."""

from collections import Counter
from pathlib import Path
from typing import Any

import pytest

from samebits.launch import other_cpu
from samebits.testing._pins import files, trial
from samebits.testing._pins.fixture import shown_path
from samebits.testing._pytest_plugin import UPDATES

_DID_NOT_HOLD = "it did not hold in a second process with other CPU kernels, threads and hash order"
_NOT_TRIED = "it was not tried, since its test did not reach it in a second process"
_ADVICE = (
    "A pin with a warning may fail on another machine. Build the model and the data inside the function, from files or "
    "with PyTorch's ops."
)


class Update:
    """A plugin that gathers what each test did with its pins, also from the workers of pytest-xdist."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._updates: dict[str, list[str]] = {}
        self._untried: set[str] = set()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._updates = {**getattr(report, UPDATES, {}), **self._updates}

    # Reports such as junit's are written at the end of the session, and so over those of the trial.
    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        written = [path for path, (verb, *_) in self._updates.items() if verb != "kept"]
        if not written:
            return
        answers = {} if exitstatus == pytest.ExitCode.INTERRUPTED else trial.run(self._config, written)
        self._untried = set(written) - set(answers)
        for path in written:
            if (changes := answers.get(path)) and (pin := files.read(Path(path))):
                pin.warnings.append(f"{_DID_NOT_HOLD}: {changes[0]}")
                files.write(Path(path), pin)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("samebits pins")
        has_warned = False
        for path, (verb, *changes) in sorted(self._updates.items()):
            pin = files.read(Path(path))
            warnings = [*(pin.warnings if pin else ()), *([_NOT_TRIED] if path in self._untried else ())]
            if verb != "kept" or warnings:
                terminalreporter.write_line(f"{verb} {shown_path(self._config, Path(path))}")
            for text in changes:
                terminalreporter.write_line(f"  {text}")
            for text in warnings:
                terminalreporter.write_line(f"  warning: {text}", yellow=True)
            has_warned |= bool(warnings)
        counts = Counter(verb for verb, *_ in self._updates.values())
        written = counts["wrote"] + counts["rewrote"]
        terminalreporter.write_line(f"{written} written, {counts['kept']} unchanged")
        if written and not other_cpu.can_be_imitated():
            terminalreporter.write_line(f"In the pins' trial, {other_cpu.NOTHING_TO_VARY}.")
        if has_warned:
            terminalreporter.write_line(_ADVICE)
