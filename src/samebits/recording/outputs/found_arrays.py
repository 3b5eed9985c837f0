"""Hashes the arrays that were found among a script's values."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeGuard

from samebits.base.user_line import Line
from samebits.outputs.values import Arrays
from samebits.recording import tracers
from samebits.recording.sources import uninitialized
from samebits.trace import later
from samebits.trace.ids import MASK
from samebits.trace.later import Digest
from samebits.trace.marks import observe
from samebits.trace.recorder import Recorder
from samebits.trace.stream import Stream

if TYPE_CHECKING:
    from samebits.kernels.codes import Buffer

# By their codes in NumPy, the types whose bytes hold padding, each with the type that is hashed in its place.
_LONG_DOUBLES = {"g": float, "G": complex}


def observe_all(stream: Stream, found: Iterable[tuple[str, object]], line: Line | None, is_result: bool = True) -> None:
    """Add each array to the stream under its name.

    The script did not ask for this, so an array that cannot be read is no error. It is noted as unseen.
    """
    for what, array in found:
        try:
            if any(tracer.observe(stream, what, array, line) for tracer in tracers.installed()):
                continue
            if is_numpy(array) and array.dtype.char in _LONG_DOUBLES:
                array = array.astype(_LONG_DOUBLES[array.dtype.char])
            observe(stream, what, array, line, is_result)
        except (TypeError, ValueError, RuntimeError):
            stream.recorder.unseen.add(f"{what}, which cannot be read")


def note_if_degenerate(stream: Stream, found: Iterable[tuple[str, object]], line: Line | None) -> None:
    """Add no array to the stream, but note one that holds no finite number, since two such agree whatever made them."""
    suspects = (entry for entry in found if is_numpy(entry[1]) and _may_be_degenerate(entry[1]))
    observe_all(_Catcher(stream.recorder, "", daemon=False), suspects, line)


def _may_be_degenerate(array: "Buffer") -> bool:
    """Whether an array's first element is not finite. Nearly always it is, which saves a pass over the rest."""
    return bool(array.size) and array.dtype.kind in "fc" and not sys.modules["numpy"].isfinite(array.flat[0])


class ArrayReader(Arrays):
    """Reads a traced process's arrays: without their poison, and a framework's as its tracer does."""

    def __init__(self, recorder: Recorder, wants_finite: bool) -> None:
        # Whether a NumPy array that holds no finite number makes equal bits prove nothing.
        self._wants_finite = wants_finite
        self._recorder = recorder

    def prepared(self, path: str, array: Any) -> Any:
        from samebits.arrays.nested import is_degenerate

        if (initialized := uninitialized.without_poison(array)) is not array:
            self._recorder.unseen.add("the elements of np.empty arrays that were never written")
        if self._wants_finite and _may_be_degenerate(array) and is_degenerate(initialized, infinite_too=False):
            self._recorder.not_finite[path] = f"{path} holds no finite number"
        return initialized

    def digest(self, path: str, array: Any) -> int:
        if is_numpy(array):
            return super().digest(path, array)
        catcher = _Catcher(self._recorder, "", daemon=False)
        observe_all(catcher, [(path, array)], None, is_result=False)
        return later.now(catcher.digest) & MASK


class _Catcher(Stream):
    """Takes the hash that a tracer would add to a stream."""

    digest: Digest = 0

    def add(self, op: str, outputs: Digest, /, *args: Any, **kwargs: Any) -> None:  # type: ignore[override]
        self.digest = outputs


def is_numpy(array: object) -> TypeGuard["Buffer"]:
    """Whether this is a NumPy array. NumPy must have been imported."""
    return isinstance(array, sys.modules["numpy"].ndarray)
