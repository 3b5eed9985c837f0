"""Starts each framework's tracer when the framework is imported, and keeps account of any that does not work."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from types import ModuleType

from samebits.base.patches import Patches
from samebits.frameworks import minimums, too_old
from samebits.frameworks.loader import FRAMEWORKS
from samebits.frameworks.protocols import Tracer
from samebits.trace.format import Facts
from samebits.trace.recorder import Recorder
from samebits.trace.stream import Stream

# The tracers whose hooks are in the process. A trace taken inside a traced run shares them.
_installed: dict[str, Tracer] = {}
_installed_for_ops: set[str] = set()


def installed() -> list[Tracer]:
    """The tracers whose hooks are in the process."""
    return list(_installed.values())


class ThreadTracing(ExitStack):
    """The tracers that one thread has entered. Closing it leaves them."""

    def __init__(self, stream: Stream) -> None:
        super().__init__()
        self.stream = stream
        self.entered: set[str] = set()


class Tracers:
    """The tracers of one trace. `on_start` gets a framework's name when threads have a new tracer to enter."""

    def __init__(self, recorder: Recorder, patches: Patches, on_start: Callable[[str], None]) -> None:
        self._recorder, self._patches, self._on_start = recorder, patches, on_start
        self._started: dict[str, Tracer] = {}
        self._verified: set[str] = set()
        recorder.saw = self._verify
        recorder.describers.append(self._describe)

    def start(self) -> None:
        """Start each tracer now, or as soon as its framework is imported."""
        too_old.install(self._patches)
        for framework in FRAMEWORKS:
            if framework.tracer:
                self._patches.on_import(framework.name, partial(self._start, framework.name, framework.tracer))

    def enter(self, thread: ThreadTracing) -> None:
        """Trace the calling thread with each tracer that it has not entered yet."""
        for name, tracer in list(self._started.items()):
            if name not in thread.entered:
                thread.entered.add(name)
                thread.enter_context(tracer.tracing_thread(thread.stream))

    def finish(self) -> None:
        """Test the hooks once more, since one that was lost midway would pass for a framework that is not used."""
        for name, tracer in self._started.items():
            if tracer.is_in_use() and self._recorder.name == "main":
                self._verified.discard(name)
                self._verify(name)

    def _start(self, name: str, load: Callable[[], Tracer], _: ModuleType) -> None:
        """Start the tracer of a framework that has been imported, or note that its ops cannot be traced."""
        try:
            tracer = load()
            if name not in _installed:
                self._recorder.unseen.update(tracer.install(self._patches))
                _installed[name] = tracer
                self._patches.on_undo(partial(_installed.pop, name))
            if self._recorder.keeps_ops and name not in _installed_for_ops:
                tracer.install_for_ops(self._patches)
                _installed_for_ops.add(name)
                self._patches.on_undo(partial(_installed_for_ops.remove, name))
            # A version that cannot answer this is found out now, and not as the run ends.
            tracer.is_in_use()
            self._started[name] = tracer
            if tracer.is_per_thread:
                self._on_start(name)
        except (ImportError, AttributeError, ValueError):
            self._started.pop(name, None)
            self._recorder.untraced.add(name)

    def _verify(self, name: str) -> None:
        """Test once that a tracer's hooks are called, and note the framework as untraced if they are not."""
        if name in self._verified or name not in self._started:
            return
        self._verified.add(name)
        if not self._started[name].sees_calls():
            self._recorder.untraced.add(name)

    def _describe(self) -> Facts:
        found: dict[str, object] = {}
        for tracer in list(self._started.values()):
            found |= tracer.settings()
        old = [f"{name} ({error})" for name, error in minimums.found_too_old.items()]
        return Facts(environment=found, untraced=sorted({*self._recorder.untraced, *old}))
