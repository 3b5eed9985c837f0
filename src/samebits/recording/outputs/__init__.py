"""NumPy has no hook for its ops, so a script is also judged by the arrays that it saves or leaves in `__main__`."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from types import ModuleType
from typing import Any

from samebits.base.patches import Patches
from samebits.base.user_line import Line, caller_outside, is_users, line_outside_imports, main_file
from samebits.frameworks.loader import FRAMEWORKS
from samebits.recording import tracers
from samebits.recording.outputs import source_lines
from samebits.recording.sources import uninitialized
from samebits.trace.marks import observe
from samebits.trace.recorder import Stream, current, note

_Found = Iterable[tuple[str, Any]]


def hook_saves(patches: Patches) -> None:
    def hook_numpy(numpy: ModuleType) -> None:
        for name in ("save", "savez", "savez_compressed", "savetxt"):
            patches.stand_in(numpy, name, partial(_save, name))
        patches.stand_in(numpy, "load", _load)

    def hook_pickler(name: str, module: ModuleType) -> None:
        patches.stand_in(module, name, partial(_dump, f"{module.__name__}.{name}"))
        patches.stand_in(module, "load", _load)

    patches.on_import("numpy", hook_numpy)
    of_frameworks = [(f.name, f.save_function) for f in FRAMEWORKS if f.save_function]
    for module, name in (("pickle", "dump"), ("joblib", "dump"), *of_frameworks):
        patches.on_import(module, partial(hook_pickler, name))


def _save(name: str, save: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    save(*args, **kwargs)
    if not (current.stream and (line := line_outside_imports(caller_outside()))):
        return
    from samebits.arrays.nested import Search

    given = [*args[1:], *(value for key, value in sorted(kwargs.items()) if key not in ("file", "fname"))]
    if not name.startswith("savez"):
        given = [args[1] if len(args) > 1 else kwargs.get("arr", kwargs.get("X"))]
    for value in given:
        array = sys.modules["numpy"].asanyarray(value)
        is_names = array.dtype.kind in "UT" and not any(os.sep in text for text in array.flat)
        found = [("", array)] if is_names else Search().arrays(array)
        observe_all(current.stream, ((f"numpy.{name}", a) for _, a in found), source_lines.where_computed(line))


def _dump(what: str, dump: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    result, caller = dump(*args, **kwargs), sys._getframe(2)
    # What a library pickles is mostly its own cache, which only the first run writes.
    if current.stream and args and is_users(caller) and "numpy" in sys.modules:
        from samebits.arrays.nested import Search

        # A checkpoint's NumPy arrays are its logs and its generators' states.
        found = ((what, a) for _, a in Search().arrays(args[0]) if what != "torch.save" or not _is_numpy(a))
        observe_all(current.stream, found, (caller.f_code.co_filename, caller.f_lineno))
    return result


def _load(load: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if is_users(caller := sys._getframe(2)):
        note("load", "a file", (caller.f_code.co_filename, caller.f_lineno), most=1)
    return load(*args, **kwargs)


def observe_main(stream: Stream, numpy_too: bool) -> None:
    if "numpy" not in sys.modules:
        return
    from samebits.arrays.nested import Search

    file, search = main_file() or "", Search()
    lines = source_lines.assignment_lines(source_lines.parsed(file))
    ignored = source_lines.ignored_names(source_lines.parsed(file))
    durations = source_lines.duration_names(source_lines.parsed(file))
    variables = list(vars(sys.modules["__main__"]).items())
    for name, value in sorted(variables, key=lambda variable: variable[0] not in ignored):
        found = [] if name.startswith("__") else list(search.arrays(value, f"__main__.{name}"))
        for path, array in [] if name in ignored else found:
            if _is_numpy(array) and not numpy_too:
                continue
            if _is_numpy(array) and name in durations:
                stream.recorder.unseen.add(f"__main__.{name}, which holds how long things took")
                continue
            if _is_numpy(array) and (written := uninitialized.without_poison(array)) is not array:
                stream.recorder.unseen.add("the elements of np.empty arrays that were never written")
                array = written
            observe_all(stream, [(path, array)], (file, lines[name]) if name in lines else None, is_result=False)
    if search.gave_up:
        stream.recorder.unseen.add("some of what __main__ holds, which is too deep or too much to search")


def observe_all(stream: Stream, found: _Found, line: Line | None, is_result: bool = True) -> None:
    """The script did not ask for this, so an array that cannot be read is no error."""
    for what, array in found:
        try:
            if any(tracer.observe(stream, what, array, line) for tracer in tracers.installed()):
                continue
            if _is_numpy(array) and array.dtype.char in "gG":
                observe(stream, what, array.astype(complex if array.dtype.char == "G" else float), line, is_result)
            else:
                observe(stream, what, array, line, is_result)
        except (TypeError, ValueError, RuntimeError):
            stream.recorder.unseen.add(f"{what}, which cannot be read")


def _is_numpy(array: object) -> bool:
    return isinstance(array, sys.modules["numpy"].ndarray)
