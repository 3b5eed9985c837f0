"""Finds where in the user's program an op runs: its line, the calls that led there, and its module."""

from collections.abc import Sequence
from types import FrameType

from torch import Tensor

from samebits.base.user_line import user_calls, user_line
from samebits.frameworks.torch.module_names import ModuleNames
from samebits.trace.recorder import CallPath

_MOST_PATHS = 50_000
_names = ModuleNames()
_paths: dict[object, CallPath] = {}


def call_path(frame: FrameType | None) -> CallPath | None:
    """The path to a frame, or None if no line of the user's or of a library is on its stack."""
    if not (calls := user_calls(frame)):
        return None
    module = _names.running(frame)
    if path := _paths.get(key := (module, calls)):
        return path
    if len(_paths) > _MOST_PATHS:
        _paths.clear()
    return _paths.setdefault(key, CallPath(user_line(frame) or calls[-1], calls, module))


def parameter_names(parameters: Sequence[Tensor]) -> list[str]:
    return _names.of_parameters(parameters)
