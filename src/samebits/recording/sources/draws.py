"""Draws from Python's and NumPy's global generators: notes where each thread first draws, and if there was a seed."""

import random
import threading
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import TypeVar

from samebits.base.patches import Patches
from samebits.base.user_line import caller_outside, line_outside_imports
from samebits.recording.sources import removable
from samebits.recording.sources.replay import Replay
from samebits.trace.format import ReadingKind
from samebits.trace.recorder import note

_Result = TypeVar("_Result")

# A framework's tracer sees the draws from its own generator, as ops.
_WATCHED = ("random", "numpy.random")
_NOT_DRAWS = {"seed", "getstate", "setstate", "get_state", "set_state"}

# The global generators that have had no seed, and the thread that last drew from each.
_unseeded: set[str] = set()
_last_drawer: dict[str, int] = {}


def install(patches: Patches, replay: Replay) -> None:
    _hook_functions(patches, "random", random)
    patches.on_import("numpy.random", partial(_hook_numpy, patches))


def mark_unseeded(what: str) -> None:
    """Remember that a global generator has just begun from our stand-in for the system's entropy."""
    _unseeded.add(what)
    _last_drawer.pop(what, None)


def mark_seeded(what: str) -> None:
    """Remember that the script has given a generator a seed or a state."""
    _unseeded.discard(what)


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

    patches.attribute(module.mtrand, "__class__", Watched)


def _draw(what: str, draw: Callable[..., _Result], /, *args: object, **kwargs: object) -> _Result:
    """Call `draw`, and note that unless this thread was also the last to draw from the generator."""
    thread = threading.get_ident()
    if _last_drawer.get(what) != thread:
        caller = caller_outside()
        if caller and (line := line_outside_imports(caller)):
            _last_drawer[what] = thread
            note(ReadingKind.DRAW, what, line, what in _unseeded, most=1)
            if "keras" in caller.f_globals.get("__name__", "").partition(".")[0]:
                note(ReadingKind.KERAS, what, line, most=1)
    return draw(*args, **kwargs)
