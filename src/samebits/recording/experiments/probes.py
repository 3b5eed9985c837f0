"""Probes, which note the script's variables after chosen lines, to find where a set's order got out."""

import math
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FrameType, ModuleType
from typing import Any

from samebits.base.user_line import file_of
from samebits.recording.experiments.pins import ADDRESS_NOTE
from samebits.trace.format import ReadingKind
from samebits.trace.ids import digest_of
from samebits.trace.stream import note

_MOST_VISITS = 8
_MOST_ITEMS = 2000
# The arrays of JAX and of TensorFlow.
_EAGER_ARRAYS = ("ArrayImpl", "EagerTensor")

_TraceFunction = Callable[[FrameType, str, object], "_TraceFunction | None"]


def install(probes: dict[str, list[int]]) -> None:
    """Note a hash of the variables that each of these lines changes, the first few times that it runs."""
    visits: dict[tuple[str, int], int] = {}

    def on_call(frame: FrameType, *_: object) -> _TraceFunction | None:
        file = file_of(frame)
        lines = probes.get(file)
        # A comprehension may well go through a set only to be sorted. Its result is seen by the line around it.
        is_comprehension = frame.f_code.co_name.startswith("<") and frame.f_code.co_name != "<module>"
        if not lines or is_comprehension or not any(line in lines for *_, line in frame.f_code.co_lines()):
            return None
        # The probed line that is running, and the variables before it.
        pending: tuple[int, dict[str, str]] | None = None

        def on_line(frame: FrameType, event: str, value: object) -> _TraceFunction:
            nonlocal pending
            if pending:
                line, before = pending
                changed = [text for name, text in _variables(frame).items() if before.get(name) != text]
                note(ReadingKind.PROBE, "", (file, line), digest_of(repr([changed, _summary(value, 0)])))
                pending = None
            place = file, frame.f_lineno
            if event == "line" and frame.f_lineno in lines and visits.get(place, 0) < _MOST_VISITS:
                visits[place] = visits.get(place, 0) + 1
                pending = frame.f_lineno, _variables(frame)
            return on_line

        return on_line

    if probes:
        sys.settrace(on_call)
        threading.settrace(on_call)


def _variables(frame: FrameType) -> dict[str, str]:
    return {name: _summary(value, 0) for name, value in list(frame.f_locals.items()) if not name.startswith("__")}


def _summary(value: Any, depth: int) -> str:
    """Summarize a value in text that depends on the order of lists and dicts, but not of sets, nor on any address."""
    if isinstance(value, (str, bytes, int, float)):
        return repr(value)[:200]
    if depth > 2 or isinstance(value, (type, ModuleType)):
        return ""
    if isinstance(value, dict):
        value = list(value.items())[:_MOST_ITEMS]
    if isinstance(value, (list, tuple)):
        # A tuple, such as a dict's item, does not count as a level.
        inner = depth + 1 if isinstance(value, list) else depth
        return str(digest_of(repr([_summary(item, inner) for item in value[:_MOST_ITEMS]])))
    if type(value).__module__ == "numpy" and hasattr(value, "flat"):
        return repr(value.flat[:_MOST_ITEMS].tolist())
    if type(value).__name__ in _EAGER_ARRAYS and math.prod(value.shape) <= _MOST_ITEMS:
        with suppress(RuntimeError):
            return _summary(value.__array__(), depth)
    attributes = getattr(value, "__dict__", None)
    if not isinstance(attributes, dict):
        return ""
    if ADDRESS_NOTE in attributes:
        _, number, _ = attributes[ADDRESS_NOTE]
        return str(number)
    return _summary([item for name, item in attributes.items() if not name.startswith("_samebits")], depth)
