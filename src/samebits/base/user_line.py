"""Finding the user's own line on a stack that is mostly libraries."""

import linecache
import os
import sys
import threading
from collections.abc import Mapping
from enum import Enum, auto
from types import CodeType, FrameType

from samebits.base import cells, shadows

Line = tuple[str, int]


class _Owner(Enum):
    """Whose code a file is."""

    USER = auto()
    # An installed package that is no framework.
    LIBRARY = auto()
    # Python's, a framework's or ours.
    MACHINERY = auto()


# A stack is walked for each traced op, and reading a member from its class is slow.
_USER, _LIBRARY, _MACHINERY = _Owner.USER, _Owner.LIBRARY, _Owner.MACHINERY
_OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_STANDARD = os.path.dirname(os.path.abspath(os.__file__)) + os.sep
_FRAMEWORKS = {"torch", "functorch", "numpy", "tensorflow", "keras", "jax", "jaxlib", "_pytest", "pluggy", "pytest"}
_FRAMEWORKS |= {"tf_keras", "optree", "IPython", "ipykernel", "matplotlib_inline", "traitlets", "nbformat"}
_SENT_BY_VALUE = "<dynamic-code>"
_kinds: dict[str, _Owner] = {}


def user_line(frame: FrameType | None = None) -> Line | None:
    """The innermost line of the user's code; failing that, of an installed package that is no framework."""
    frame, fallback = frame or sys._getframe(1), None
    while frame is not None:
        file = frame.f_code.co_filename
        kind = _kinds.get(file)
        if kind is None:
            file = file_of(frame)
            kind = _kinds.get(file) or _kind_of(file, frame.f_globals.get("__name__") or "")
        if kind is _USER:
            return file, frame.f_lineno
        if kind is _LIBRARY and fallback is None:
            fallback = file, frame.f_lineno
        frame = frame.f_back
    return fallback


def user_calls(frame: FrameType | None) -> tuple[Line, ...]:
    """The user's lines on the stack from the outermost, and last any line of a library that is further in."""
    lines: list[Line] = []
    while frame is not None:
        # Reading a frame's code calls the audit hooks of a traced run, so most frames are ruled out by their module.
        kind = _kinds.get(frame.f_globals.get("__file__", ""))
        if kind is not _MACHINERY and not (lines and kind is _LIBRARY):
            file = frame.f_code.co_filename
            kind = _kinds.get(file)
            if kind is None:
                file = file_of(frame)
                kind = _kinds.get(file) or _kind_of(file, frame.f_globals.get("__name__") or "")
            if kind is _USER or (kind is _LIBRARY and not lines):
                lines.append((file, frame.f_lineno))
        frame = frame.f_back
    return tuple(reversed(lines))


def line_in(frame: FrameType) -> tuple[Line, bool] | None:
    """A frame's line, and whether that is the user's and not a library's. It is None for any other code."""
    if _kinds.get(frame.f_globals.get("__file__", "")) is _MACHINERY:
        return None
    file = frame.f_code.co_filename
    if (kind := _kinds.get(file)) is None:
        file = file_of(frame)
        kind = _kinds.get(file) or _kind_of(file, frame.f_globals.get("__name__") or "")
    return None if kind is _MACHINERY else ((file, frame.f_lineno), kind is _USER)


def file_of(frame: FrameType) -> str:
    return file_of_code(frame.f_code, frame.f_globals)


def file_of_code(code: CodeType, variables: Mapping[str, object]) -> str:
    """The file that code is from, also where cloudpickle has sent it to a worker without its file's name."""
    file = code.co_filename
    if file != _SENT_BY_VALUE:
        return file
    notebook = os.environ.get(cells.VARIABLE) if code.co_firstlineno > cells.LINES_A_CELL else None
    return str(variables.get("__file__") or notebook or file)


def describe_user_line() -> str:
    """The user's file and line, for a message."""
    # A backward pass on a GPU runs in a thread with no frames of theirs.
    line = user_line() or user_line(sys._current_frames().get(threading.main_thread().ident or 0))
    return cells.place(*line) if line else "an unknown line"


def source_of(file: str, number: int | None) -> str:
    """The text of a line of source, or nothing if it cannot be read."""
    # From Python 3.13, `linecache` imports what it needs only now.
    with shadows.ASIDE:
        if cells.is_notebook(file):
            from samebits.base.notebooks import line_of

            return line_of(file, number or 0)
        return linecache.getline(file, number or 0)


def caller_outside(*packages: str) -> FrameType | None:
    """The innermost frame that is neither ours nor in one of `packages`."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("samebits", *packages):
        frame = frame.f_back
    return frame


def is_users(frame: FrameType) -> bool:
    if kind := _kinds.get(frame.f_code.co_filename):
        return kind is _USER
    file = file_of(frame)
    return (_kinds[file] if file in _kinds else _kind_of(file, frame.f_globals.get("__name__") or "")) is _USER


def is_users_file(file: str) -> bool:
    return (_kinds[file] if file in _kinds else _kind_of(file, "")) is _USER


def is_standard_library(frame: FrameType) -> bool:
    return not is_users(frame) and frame.f_globals.get("__name__", "").partition(".")[0] in sys.stdlib_module_names


def line_outside_imports(frame: FrameType | None) -> Line | None:
    """`user_line`, or None if that line is only importing the library that is at work."""
    inner = frame
    while inner and not is_users(inner):
        if inner.f_code.co_filename.startswith("<frozen importlib"):
            return None
        inner = inner.f_back
    return user_line(frame) if frame else None


def _kind_of(file: str, module: str) -> _Owner:
    if file in ("<string>", _SENT_BY_VALUE):
        # Either `python -c`, or code that a library generated or sent.
        return _USER if module == "__main__" else _MACHINERY
    parts = file.split(os.sep)
    installed = [i for i, part in enumerate(parts[:-1]) if part in ("site-packages", "dist-packages")]
    if cells.is_notebook(file):
        kind = _USER
    elif file.startswith("<"):
        kind = _USER if file.startswith(("<stdin", "<ipython", "<python-input", "<doctest")) else _MACHINERY
    elif (
        parts[-1].startswith("__autograph_generated_file")
        or file.startswith(_OURS)
        or module.startswith("torch._inductor.")
        or f"{os.sep}torchinductor_" in file
    ):
        kind = _MACHINERY
    elif installed:
        kind = _MACHINERY if parts[installed[-1] + 1] in _FRAMEWORKS else _LIBRARY
    elif file.startswith(_STANDARD) or os.path.dirname(file) == os.path.join(sys.prefix, "bin"):
        kind = _MACHINERY
    else:
        kind = _USER
    _kinds[file] = kind
    return kind


def main_file() -> str | None:
    """The path of the script or the notebook, if there is one."""
    if cells.running:
        return cells.running[0]
    # Python removes `__main__.__file__` before it runs exit hooks.
    variables = vars(sys.modules["__main__"])
    file = variables.get("__file__") or getattr(variables.get("__loader__"), "path", None)
    return file if isinstance(file, str) else None
