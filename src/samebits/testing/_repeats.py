"""Traces the calling thread several times, and compares each trace with the first."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samebits.arrays.nested import ArraySearch
from samebits.base.patches import Patches
from samebits.check import causes
from samebits.check.causes import generators
from samebits.check.evidence import Evidence
from samebits.check.result import Verdict
from samebits.check.verdict import judge
from samebits.launch.plans import poison_of_run
from samebits.recording import outputs
from samebits.recording.tracers import ThreadTracing, Tracers
from samebits.report import terminal
from samebits.trace import format, marks
from samebits.trace.marks import observe
from samebits.trace.reader import Trace
from samebits.trace.recorder import Recorder
from samebits.trace.stream import Stream, current


class Repeats(ExitStack):
    """Several runs of one function or test in this process. Closing it removes their traces."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name, self._paths = name, list[str]()
        self._folder = self.enter_context(tempfile.TemporaryDirectory(prefix="samebits-"))

    @contextmanager
    def traced(self) -> Iterator[None]:
        """Trace the calling thread in a block, as the next run."""
        number = len(self._paths) + 1
        path, poison = os.path.join(self._folder, f"{number}.trace"), poison_of_run(number)
        format.create(path, command=self._name, folder=os.getcwd(), poison=poison)
        stream, patches = Stream(Recorder(path, "main", poison), "main", daemon=False), Patches()
        stream.recorder.schedule = number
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

    def call(self, function: Callable[..., object], args: list[object], kwargs: dict[str, object]) -> None:
        """Call a function inside `traced`, and add its return value and the NumPy arguments that it changes."""
        stream, code = current.stream, getattr(function, "__code__", None)
        assert stream is not None
        line = (code.co_filename, code.co_firstlineno) if code else None
        before = _numpy_arrays_in(args, kwargs)
        value = function(*args, **kwargs)
        try:
            if value is not None:
                observe(stream, "the return value", value, line)
        except TypeError as error:
            raise TypeError(f"assert_deterministic cannot compare what {self._name} returns. {error}") from None
        for path, after in _numpy_arrays_in(args, kwargs).items():
            if path not in before or before[path].digest != after.digest:
                outputs.observe_all(stream, [(path, after.array)], line, is_result=False)

    def failure_report(self) -> str | None:
        """The report on the latest run, unless that agrees with the first."""
        if len(self._paths) < 2:
            return None
        with closing(Trace(self._paths[0])) as first, closing(Trace(self._paths[-1])) as latest:
            result = judge(first, latest, ("run 1", f"run {len(self._paths)}"))
            if result.divergence:
                evidence = Evidence(first, latest, result.divergence)
                result.cause = generators.not_seeded_anew(evidence) or causes.find_in_traces(evidence)
        return None if result.verdict is Verdict.IDENTICAL else f"{self._name}: {terminal.render(result)}"


class _Snapshot(NamedTuple):
    """An array, with the hash of what it held at one time."""

    array: NDArray[np.generic]
    digest: int


def _numpy_arrays_in(args: list[object], kwargs: dict[str, object]) -> dict[str, _Snapshot]:
    """The NumPy arrays anywhere inside the arguments, by their paths."""
    search = ArraySearch()
    found = [*search.arrays(args, "args"), *search.arrays(kwargs, "kwargs")]
    return {path: _Snapshot(array, hash(array.tobytes())) for path, array in found if isinstance(array, np.ndarray)}
