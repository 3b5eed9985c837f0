"""Starts each framework's tracer when the framework is imported, and keeps account of any that does not work."""

import importlib
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from types import ModuleType
from typing import Any

from samebits.base.patches import Patches
from samebits.trace.recorder import Recorder

# Each has a module `tracer` with `install`, `tracing_thread`, `has_run`, `sees_calls` and `settings`.
_COMPILING = ("tensorflow", "jax")
_installed: set[str] = set()


class Tracers:
    """For TensorFlow, JAX and Keras. `on_start` is called when threads have a new tracer to enter."""

    def __init__(self, recorder: Recorder, patches: Patches, on_start: Callable[[str], None]) -> None:
        self._recorder, self._patches, self._on_start = recorder, patches, on_start
        self._started: dict[str, Any] = {}
        self._verified: set[str] = set()
        recorder.saw = self._verify
        recorder.describers.append(self._describe)

    def start(self) -> None:
        for name in _COMPILING:
            self._patches.on_import(name, partial(self._start, name))
        for name in ("keras", "tf_keras"):
            self._patches.on_import(name, self._start_keras)

    def enter(self, exits: ExitStack) -> None:
        for tracer in self._started.values():
            exits.enter_context(tracer.tracing_thread())

    def finish(self) -> None:
        """A hook that is never called would pass for a framework that is never used, and one may be lost midway."""
        for name, tracer in self._started.items():
            if tracer.has_run() and self._recorder.name == "main":
                self._verified.discard(name)
                self._verify(name)

    def _once(self, name: str, install: Callable[[], None]) -> None:
        """A trace taken inside a traced run shares the hooks."""
        if name not in _installed:
            install()
            _installed.add(name)
            self._patches.on_undo(partial(_installed.discard, name))

    def _start(self, name: str, module: ModuleType) -> None:
        try:
            tracer = importlib.import_module(f"samebits.frameworks.{name}.tracing" + ".tracer" * (name != "jax"))
            self._once(name, partial(tracer.install, self._patches))
            tracer.has_run()
            self._started[name] = tracer
            self._on_start(name)
        except (ImportError, AttributeError, ValueError):
            self._started.pop(name, None)
            self._recorder.untraced.add(name)

    def _start_keras(self, keras: ModuleType) -> None:
        from samebits.frameworks.keras.tracing import install_tracing

        try:
            self._once(keras.__name__, partial(install_tracing, self._patches, keras))
        except AttributeError:
            self._recorder.unseen.add("the steps of Keras's optimizers, which this version of Keras hides")

    def _verify(self, name: str) -> None:
        if name in self._verified or name not in self._started:
            return
        self._verified.add(name)
        if not self._started[name].sees_calls():
            self._recorder.untraced.add(name)

    def _describe(self) -> dict[str, Any]:
        found = {"keras": version} if (version := getattr(sys.modules.get("keras"), "__version__", None)) else {}
        for tracer in self._started.values():
            found |= tracer.settings()
        return {"environment": found}
