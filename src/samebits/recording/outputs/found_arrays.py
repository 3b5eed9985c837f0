"""Adds arrays that were found among a script's values to its trace."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeGuard

from samebits.base.user_line import Line
from samebits.recording import tracers
from samebits.trace.marks import observe
from samebits.trace.recorder import Stream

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


def is_numpy(array: object) -> TypeGuard["Buffer"]:
    """Whether this is a NumPy array. NumPy must have been imported."""
    return isinstance(array, sys.modules["numpy"].ndarray)
