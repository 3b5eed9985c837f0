"""Draws from Python's and NumPy's global generators: notes the lines that draw, and if there was a seed."""

import importlib
import random
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType, ModuleType
from typing import TypeVar

from samebits.base.patches import Patches
from samebits.base.user_line import caller_outside, is_users, line_outside_imports
from samebits.processes import lineage
from samebits.recording.sources import removable
from samebits.recording.sources.replay import Replay
from samebits.trace.format import ReadingKind
from samebits.trace.stream import note

_Result = TypeVar("_Result")

# A framework's tracer sees the draws from its own generator, as ops.
_WATCHED = ("random", "numpy.random")
_NOT_DRAWS = {"seed", "getstate", "setstate", "get_state", "set_state"}

# The global generators that have had no seed, and the thread that last drew from each.
_unseeded: set[str] = set()
_last_drawer: dict[str, int] = {}
# How many more draws from each unseeded generator have their lines looked up. That takes longer than a draw does.
_draws_to_follow: dict[str, int] = {}
_MOST_FOLLOWED = 10_000
# The generators that a fork has copied into this process, and that have had no seed since.
_copied: set[str] = set()


def install(patches: Patches, replay: Replay) -> None:
    _hook_functions(patches, "random", random)
    patches.on_import("numpy.random", partial(_hook_numpy, patches))
    patches.append(lineage.on_new_process, _begin_process)


def _begin_process() -> None:
    _last_drawer.clear()
    if "numpy.random" in sys.modules:
        _copied.add("numpy.random")


def mark_unseeded(what: str) -> None:
    """Remember that a global generator has just begun from our stand-in for the system's entropy."""
    _unseeded.add(what)
    _copied.discard(what)
    _draws_to_follow.setdefault(what, _MOST_FOLLOWED)
    _last_drawer.pop(what, None)


def mark_seeded(what: str) -> None:
    """Remember that the script has given a generator a seed or a state."""
    _unseeded.discard(what)
    _copied.discard(what)
    _draws_to_follow.pop(what, None)


def assume_draws() -> None:
    """Note a draw, at no line, from each unseeded generator that has had none. Later draws will not be seen."""
    for what in _WATCHED:
        if what in _unseeded and what not in _last_drawer:
            note(ReadingKind.DRAW, what, None, True, most=1)


def _hook_functions(patches: Patches, what: str, module: ModuleType) -> None:
    """Hook each of a module's functions that is a drawing method of its global generator."""
    generator = module.random.__self__
    for name in module.__all__:
        if getattr(getattr(module, name), "__self__", None) is generator and name not in _NOT_DRAWS:
            removable.stand_in(patches, module, name, partial(_draw, what))


def _hook_numpy(patches: Patches, module: ModuleType) -> None:
    _hook_functions(patches, "numpy.random", module)

    class Watched(ModuleType):
        # scikit-learn takes the global generator from here whenever it is given no `random_state`.
        _rand = property(
            lambda inner: _draw("numpy.random", lambda: vars(inner)["_rand"]),
            lambda inner, value: vars(inner).update(_rand=value),
        )

        def __reduce__(self) -> tuple[object, ...]:
            # Picklers that can save a module know it by its exact type.
            return importlib.import_module, (self.__name__,)

    patches.attribute(module.mtrand, "__class__", Watched)


def _draw(what: str, draw: Callable[..., _Result], /, *args: object, **kwargs: object) -> _Result:
    if _last_drawer.get(what) != threading.get_ident() or _draws_to_follow.get(what):
        note_draw(what)
    return draw(*args, **kwargs)


def note_draw(what: str) -> None:
    """Note a draw if another thread was the last to draw, or if it is an early one from a generator with no seed."""
    thread, caller = threading.get_ident(), caller_outside()
    if left := _draws_to_follow.get(what):
        _draws_to_follow[what] = left - 1
    elif _last_drawer.get(what) == thread:
        return
    if not caller or not (line := line_outside_imports(caller)):
        return
    _last_drawer[what] = thread
    note(ReadingKind.DRAW, what, line, what in _unseeded, most=1)
    if "keras" in caller.f_globals.get("__name__", "").partition(".")[0]:
        note(ReadingKind.KERAS, what, line, most=1)
    if what in _copied and lineage.is_in_shared_task():
        note(ReadingKind.FORKED, what, line, most=1)
    if what in _unseeded:
        for class_name in _lacking_random_state(caller):
            note(ReadingKind.ESTIMATOR, class_name, line, most=1)


def _lacking_random_state(frame: FrameType | None) -> Iterator[str]:
    """The classes of the libraries' objects that are at work with a `random_state` of None, from the innermost."""
    while frame and not is_users(frame):
        if frame.f_code.co_varnames[:1] == ("self",):
            instance = frame.f_locals.get("self")
            if getattr(instance, "__dict__", {}).get("random_state", 0) is None:
                yield type(instance).__name__
        frame = frame.f_back
