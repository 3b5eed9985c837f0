"""Tracing the calling thread several times, and comparing each trace with the first."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np

from samebits.arrays.nested import Search
from samebits.base.patches import Patches
from samebits.check import verdict
from samebits.check.evidence import Evidence
from samebits.check.result import Cause
from samebits.recording import outputs
from samebits.recording.tracers import ThreadTracing, Tracers
from samebits.report import terminal
from samebits.trace import format, marks
from samebits.trace.marks import observe
from samebits.trace.reader import Trace
from samebits.trace.recorder import Recorder, Stream, current


class Repeats(ExitStack):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._name, self._paths = name, list[str]()
        self._folder = self.enter_context(tempfile.TemporaryDirectory(prefix="samebits-"))

    @contextmanager
    def traced(self) -> Iterator[None]:
        number = len(self._paths)
        path, poison = os.path.join(self._folder, f"{number}.trace"), number and 1 + (number - 1) % 15
        format.create(path, command=self._name, folder=os.getcwd(), poison=poison)
        stream, patches = Stream(Recorder(path, "main", poison), "main", daemon=False), Patches()
        with ThreadTracing(stream) as exits:
            exits.callback(patches.undo)
            patches.attribute(current, "stream", stream)
            tracers: Tracers = Tracers(stream.recorder, patches, lambda _: tracers.enter(exits))
            tracers.start()
            outputs.hook_saves(patches)
            patches.attribute(marks, "elsewhere", elsewhere := list[str]())
            yield
            if elsewhere:
                observe(stream, "watch(), in other threads", sorted(elsewhere), None)
        stream.recorder.finish()
        format.describe(path, status=0, stopped=False, limited=False)
        self._paths.append(path)

    def call(self, function: Callable[..., object], arguments: list[object]) -> None:
        stream, code = current.stream, getattr(function, "__code__", None)
        assert stream is not None
        line = code and (code.co_filename, code.co_firstlineno)
        before = _numpy_arrays_in(arguments)
        value = function(*arguments)
        try:
            if value is not None:
                observe(stream, "the return value", value, line)
        except TypeError as error:
            raise TypeError(f"assert_deterministic cannot compare what {self._name} returns. {error}") from None
        for path, (digest, array) in _numpy_arrays_in(arguments).items():
            if path not in before or before[path][0] != digest:
                outputs.observe_all(stream, [(path, array)], line, is_result=False)

    def complaint(self) -> str | None:
        """The report on the latest run, unless that agrees with the first."""
        if len(self._paths) < 2:
            return None
        with closing(Trace(self._paths[0])) as first, closing(Trace(self._paths[-1])) as latest:
            result = verdict.judge(first, latest, ("run 1", f"run {len(self._paths)}"))
            if found := result.divergence:
                result.cause = Evidence(first, latest, found).without_reruns()
                if found.first and found.second and found.first.flags & found.second.flags & format.OpFlag.RANDOM:
                    result.cause = Cause("unseeded-rng", found.op.site, "The generator is not seeded anew in each run.")
        return None if result.verdict == "identical" else f"{self._name}: {terminal.render(result)}"


def _numpy_arrays_in(arguments: list[object]) -> dict[str, tuple[int, Any]]:
    found = Search().arrays(arguments, "args")
    return {path: (hash(array.tobytes()), array) for path, array in found if isinstance(array, np.ndarray)}
