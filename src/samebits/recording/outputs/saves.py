"""The arrays that a script saves, through NumPy, pickle, joblib or a framework. Where it loads any is noted too."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import TypeVar

from samebits.base.patches import Patches
from samebits.base.user_line import caller_outside, line_outside_imports
from samebits.frameworks.loader import FRAMEWORKS
from samebits.recording.call_sites import stand_in_caller, users_line
from samebits.recording.outputs import source_lines
from samebits.recording.outputs.found_arrays import is_numpy, note_if_degenerate, observe_all
from samebits.trace.format import ReadingKind
from samebits.trace.stream import current, note

_Result = TypeVar("_Result")
# The names of the value and of the file, in `pickle.dump`, `joblib.dump` and `torch.save`.
_DUMP_KEYWORDS = ("obj", "value", "file", "filename", "f")
# It is given a path, or an open file.
_IsCompared = Callable[[object], bool]


def hook_saves(patches: Patches, is_compared: _IsCompared = lambda file: False) -> None:
    """Hook the functions that save and load arrays, each as soon as its module is imported.

    What goes to a file that `is_compared` by itself stays out of the trace, where no bookkeeping can be set aside.
    """

    def hook_numpy(numpy: ModuleType) -> None:
        for name in ("save", "savez", "savez_compressed", "savetxt"):
            patches.stand_in(numpy, name, partial(_save, is_compared, name))
        patches.stand_in(numpy, "load", _load)

    def hook_pickler(name: str, module: ModuleType, numpy_too: bool) -> None:
        patches.stand_in(module, name, partial(_dump, is_compared, f"{module.__name__}.{name}", numpy_too))
        patches.stand_in(module, "load", _load)

    patches.on_import("numpy", hook_numpy)
    for module in ("pickle", "joblib"):
        patches.on_import(module, partial(hook_pickler, "dump", numpy_too=True))
    for framework in FRAMEWORKS:
        if framework.save_function:
            # A checkpoint's NumPy arrays are its logs and its generators' states.
            patches.on_import(framework.name, partial(hook_pickler, framework.save_function, numpy_too=False))


def _save(is_compared: _IsCompared, name: str, save: Callable[..., None], /, *args: object, **kwargs: object) -> None:
    """Call one of NumPy's functions that save, and add what it saved to the trace."""
    save(*args, **kwargs)
    observe = (
        note_if_degenerate if is_compared(args[0] if args else kwargs.get("file", kwargs.get("fname"))) else observe_all
    )
    if not (current.stream and (line := line_outside_imports(caller_outside()))):
        return
    from samebits.arrays.nested import ArraySearch

    for value in _saved_values(name, args, kwargs):
        array = sys.modules["numpy"].asanyarray(value)
        # A search leaves text out, but text that holds no path may be a result, such as the names of classes.
        is_names = array.dtype.kind in "UT" and not any(os.sep in text for text in array.flat)
        found = [("", array)] if is_names else ArraySearch().arrays(array)
        observe(current.stream, ((f"numpy.{name}", a) for _, a in found), source_lines.where_computed(line))


def _saved_values(name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> list[object]:
    """Of the arguments of NumPy's function `name`, those that it writes to the file."""
    if name.startswith("savez"):
        return [*args[1:], *(kwargs[key] for key in sorted(kwargs) if key not in ("file", "fname"))]
    return [args[1] if len(args) > 1 else kwargs.get("arr", kwargs.get("X"))]


def _dump(
    is_compared: _IsCompared,
    what: str,
    numpy_too: bool,
    dump: Callable[..., _Result],
    /,
    *args: object,
    **kwargs: object,
) -> _Result:
    """Call a function that pickles its first argument, and add the arrays inside that to the trace."""
    result = dump(*args, **kwargs)
    # What a library pickles is mostly its own cache, which only the first run writes.
    value, file = [*args, *(kwargs[key] for key in _DUMP_KEYWORDS if key in kwargs), None, None][:2]
    if current.stream and (line := users_line(stand_in_caller())) and "numpy" in sys.modules:
        from samebits.arrays.nested import ArraySearch

        found = ((what, array) for _, array in ArraySearch().arrays(value) if numpy_too or not is_numpy(array))
        (note_if_degenerate if is_compared(file) else observe_all)(current.stream, found, line)
    return result


def _load(load: Callable[..., _Result], /, *args: object, **kwargs: object) -> _Result:
    if line := users_line(stand_in_caller()):
        note(ReadingKind.LOAD, "a file", line, most=1)
    return load(*args, **kwargs)
