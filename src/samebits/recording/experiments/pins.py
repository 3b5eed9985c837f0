"""For experiments only: what cannot be replayed is forced to one of several behaviours, picked by a number.

If a difference goes when two runs get the same number, and comes back when they do not, the pinned thing caused it.
"""

import builtins
import itertools
import sys
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from types import ModuleType
from typing import Any

from samebits.base.patches import Patches
from samebits.base.user_line import is_users
from samebits.determinism import switch
from samebits.determinism.entropy import derive
from samebits.frameworks.loader import FRAMEWORKS
from samebits.trace.recorder import note


def install(pins: dict[str, int], patches: Patches) -> None:
    if "address" in pins:
        _pin_addresses(pins["address"], patches)
    if "kernels" in pins and not switch.is_enabled():
        switch.enable_determinism(on_nondeterministic="warn")


def _pin_addresses(salt: int, patches: Patches) -> None:
    """Tensors, modules and the user's own objects hash by the order in which they are first hashed."""
    numbers = itertools.count()

    def stable_hash(value: Any) -> int:
        caller = sys._getframe(1)
        if is_users(caller):
            note("address", "a set of objects", (caller.f_code.co_filename, caller.f_lineno), most=1)
        notes = getattr(value, "__dict__", None)
        if notes is None:
            return object.__hash__(value)
        # A copy of the object brings the note along, and must not share the hash.
        if notes.get("_samebits_address", (0,))[0] != id(value):
            number = next(numbers)
            notes["_samebits_address"] = id(value), number, derive(salt, number) % 2**60
        return int(notes["_samebits_address"][2])

    def build_class(build: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        made = build(*args, **kwargs)
        if isinstance(made, type) and getattr(made, "__hash__", None) is object.__hash__ and is_users(sys._getframe(2)):
            made.__hash__ = stable_hash  # type: ignore[assignment, method-assign]
        return made

    def hook_classes(paths: tuple[str, ...], module: ModuleType) -> None:
        for path in paths:
            patches.attribute(attrgetter(path)(module), "__hash__", stable_hash)

    patches.stand_in(builtins, "__build_class__", build_class)
    for framework in FRAMEWORKS:
        if framework.hashed_by_address:
            patches.on_import(framework.name, partial(hook_classes, framework.hashed_by_address))
