"""What a test calls as `samebits_pin`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import pytest

from samebits.testing._pins import files, trial
from samebits.testing._pins.changes import describe_changes
from samebits.testing._pins.format import NewerPinError, Pin, UnreadablePinError
from samebits.testing._pins.run import UnpinnableError, run_pinned

_Result = TypeVar("_Result")

_UPDATE = "`pytest --samebits-update`"


class Pinner:
    """Compares one test's runs with their pins, or else writes the pins."""

    def __init__(self, item: pytest.Item, is_updating: bool, updates: dict[str, list[str]]) -> None:
        self._item, self._is_updating, self._calls = item, is_updating, 0
        # What an update did with each pin, by its path: "wrote", "rewrote" or "kept", and what had changed.
        self._updates = updates

    def __call__(self, fn: Callable[..., _Result], /, *args: object, **kwargs: object) -> _Result:
        """Call `fn`, seeded and in portable mode, compare the run with its pin, and return its result."""
        __tracebackhide__ = True
        if not callable(fn):
            raise TypeError(f"samebits_pin: fn must be a function, but it is a {type(fn).__name__}")
        self._calls += 1
        path = files.path_of(self._item, self._calls)
        try:
            result, run = run_pinned(fn, args, kwargs)
        except UnpinnableError as error:
            name = getattr(fn, "__name__", "the function")
            raise AssertionError(f"samebits_pin cannot pin {name}: {error}") from None
        if trial.is_running():
            trial.answer(path, run)
        elif failure := (self._update if self._is_updating else self._compare)(path, run):
            raise AssertionError(failure)
        return result

    def _compare(self, path: Path, run: Pin) -> str | None:
        """Return why the test fails, if it does."""
        shown = shown_path(self._item.config, path)
        try:
            pinned = files.read(path)
        except NewerPinError as error:
            return f"the pin {shown} {error}"
        except UnreadablePinError as error:
            return f"the pin {shown} {error}. Restore it, or write it again with {_UPDATE}."
        if pinned is None:
            return f"there is no pin at {shown}. Write it with {_UPDATE}, and commit it."
        if pinned == run:
            return None
        first, *others = describe_changes(pinned, run)
        if pinned.made_with and run.made_with and pinned.made_with != run.made_with:
            others.append(f"the pin was made with {pinned.made_with}, and this is {run.made_with}")
        others += [f"warning: {text}" for text in dict.fromkeys([*pinned.warnings, *run.warnings])]
        return "\n".join([first, *others, f"The pin is {shown}. If the change is meant, run {_UPDATE}."])

    def _update(self, path: Path, run: Pin) -> str | None:
        """Write the pin unless it holds already. Return why the test fails, if it does."""
        shown = shown_path(self._item.config, path)
        try:
            pinned = files.read(path)
        except NewerPinError as error:
            return f"the pin {shown} {error}. Delete it to write one in this format."
        except UnreadablePinError as error:
            outcome = ["rewrote", f"it {error}"]
        else:
            if pinned is None:
                outcome = ["wrote"]
            elif pinned == run and pinned.warnings == run.warnings:
                outcome = ["kept"]
            else:
                outcome = ["rewrote", *describe_changes(pinned, run)]
        if outcome != ["kept"]:
            files.write(path, run)
        self._updates.setdefault(str(path), outcome)
        return None


def shown_path(config: pytest.Config, path: Path) -> str:
    """Return a path as from the folder in which pytest was started, which a test may have left."""
    return os.path.relpath(path, config.invocation_params.dir)
