"""Draws from libraries' own generators, which happen in compiled code: notes the user's lines that lead to them."""

import dis
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

from samebits.base.patches import Patches
from samebits.base.user_line import Line, caller_outside, file_of_code, is_users_file, line_outside_imports
from samebits.determinism.libraries import LIBRARIES, Library
from samebits.recording.sources import draws
from samebits.recording.sources.replay import Replay
from samebits.trace.format import ReadingKind
from samebits.trace.stream import note

_Result = TypeVar("_Result")

# The classes that compile a function for `jit` and for `vectorize`, by module.
_NUMBAS_COMPILERS = {"numba.core.dispatcher": "Dispatcher", "numba.np.ufunc.ufuncbuilder": "UFuncDispatcher"}


def install(patches: Patches, replay: Replay) -> None:
    def hook_draws(library: Library, _: ModuleType) -> None:
        for path in library.draws:
            with suppress(AttributeError, ValueError):
                owner, name = library.find(path)
                position = list(inspect.signature(getattr(owner, name)).parameters).index("seed")
                patches.wrap(owner, name, partial(_draw_unless_seeded, library.module, position))

    def hook_compiler(class_name: str, module: ModuleType) -> None:
        with suppress(AttributeError):
            patches.wrap(getattr(module, class_name), "compile", _compile)

    for library in LIBRARIES:
        if library.draws:
            patches.on_import(library.module, partial(hook_draws, library))
    for module_name, class_name in _NUMBAS_COMPILERS.items():
        patches.on_import(module_name, partial(hook_compiler, class_name))


def _draw_unless_seeded(
    what: str, position: int, draw: Callable[..., _Result], /, *args: object, **kwargs: object
) -> _Result:
    if (args[position] if position < len(args) else kwargs.get("seed")) is None:
        draws.note_draw(what)
    return draw(*args, **kwargs)


def _compile(compile_for: Callable[..., _Result], dispatcher: Any, /, *args: object, **kwargs: object) -> _Result:
    """Note the first draw in a function that numba compiles, or loads from its cache, unless it seeds before that."""
    calls = _generator_calls(dispatcher.py_func, set())
    if getattr(dispatcher, "targetoptions", {}).get("parallel"):
        # A seed reaches only the thread that gives it.
        calls = (call for call in calls if call[0] != "seed")
    if (first := next(calls, None)) and first[0] != "seed":
        line = first[1] if is_users_file(first[1][0]) else line_outside_imports(caller_outside("numba"))
        note(ReadingKind.GLOBAL, "numba", line, most=1)
    return compile_for(dispatcher, *args, **kwargs)


def _generator_calls(function: object, seen: set[object]) -> Iterator[tuple[str, Line]]:
    """Each method of a global generator that a function names, with its line. Jitted functions are followed."""
    if type(function) is not FunctionType or function in seen:
        return
    seen.add(function)
    names = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        # A cell may still be empty.
        with suppress(ValueError):
            names[name] = cell.cell_contents
    file = file_of_code(function.__code__, function.__globals__)
    for value, line in _named_values(function.__code__, names):
        if type(value).__module__.startswith("numba."):
            yield from _generator_calls(getattr(value, "py_func", None), seen)
        elif value is getattr(sys.modules.get("numpy.random"), "seed", None):
            # In recent versions it is no method.
            yield "seed", (file, line)
        elif inspect.isroutine(value) and type(getattr(value, "__self__", None)).__name__ in ("RandomState", "Random"):
            yield value.__name__, (file, line)


def _named_values(code: CodeType, names: Mapping[str, object]) -> Iterator[tuple[object, int]]:
    """What a function's code reads from outside it, and from modules there, in the order of the code."""
    lines, number = dict(dis.findlinestarts(code)), code.co_firstlineno
    value = None
    for instruction in dis.get_instructions(code):
        number = lines.get(instruction.offset) or number
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            value = names.get(instruction.argval)
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
            value = vars(value).get(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            value = None
            if isinstance(instruction.argval, CodeType):
                yield from _named_values(instruction.argval, names)
        if value is not None:
            yield value, number
