"""Pins, which force what an experiment cannot replay to one of several behaviours, picked by a number.

If a difference goes when two runs get the same number, and comes back when they do not, the pinned thing caused it.
"""

import builtins
import itertools
import sys
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from types import FrameType, ModuleType

from samebits.base.patches import Patches
from samebits.determinism import switch
from samebits.determinism.entropy import derive
from samebits.frameworks.loader import FRAMEWORKS
from samebits.recording.call_sites import stand_in_caller, users_line
from samebits.trace.format import ReadingKind
from samebits.trace.pins import THREAD_ARGUMENTS, Pin
from samebits.trace.stream import note

# The attribute in which an object keeps its address, its place in the order of hashing, and its hash. They are a plain
# tuple, since the script may pickle the object.
ADDRESS_NOTE = "_samebits_address"


def install(pins: dict[str, int], patches: Patches) -> None:
    """Apply the pins on addresses, pools and kernels. Any other pin is applied by the source that it names."""
    if Pin.ADDRESS.value in pins:
        _pin_addresses(pins[Pin.ADDRESS.value], patches)
    if Pin.SERIAL.value in pins:
        patches.on_import("multiprocessing.pool", lambda pools: patches.wrap(pools.ThreadPool, "__init__", _of_one))
        patches.on_import(
            "concurrent.futures.thread", lambda pools: patches.wrap(pools.ThreadPoolExecutor, "__init__", _of_one)
        )
        sys.setprofile(_ask_for_one_thread)
    if Pin.KERNELS.value in pins and not switch.is_enabled():
        switch.enable_determinism(on_nondeterministic="warn")


def _of_one(make: Callable[..., None], pool: object, /, *args: object, **kwargs: object) -> None:
    """Make a pool of threads with one thread, however many were asked for."""
    make(pool, 1, *args[1:], **{key: value for key, value in kwargs.items() if key not in ("processes", "max_workers")})


def _ask_for_one_thread(frame: FrameType, event: str, _: object) -> None:
    """Change an argument such as `workers=4` to 1, as the user's code calls a library with it."""
    if event == "call" and users_line(frame.f_back) and not users_line(frame):
        arguments = frame.f_locals
        for given in (arguments, *(item for item in list(arguments.values()) if type(item) is dict)):
            for name in THREAD_ARGUMENTS:
                if type(given.get(name)) is int and given[name] not in (0, 1):
                    given[name] = 1


def _pin_addresses(salt: int, patches: Patches) -> None:
    """Make tensors, modules and the user's own objects hash by the order in which they are first hashed."""
    numbers = itertools.count()

    def stable_hash(value: object) -> int:
        if line := users_line(sys._getframe(1)):
            note(ReadingKind.ADDRESS, "a set of objects", line, most=1)
        notes = getattr(value, "__dict__", None)
        if notes is None:
            return object.__hash__(value)
        address, _, digest = notes.get(ADDRESS_NOTE, (0, 0, 0))
        # A copy of the object brings the note along, and must not share the hash.
        if address != id(value):
            number = next(numbers)
            digest = derive(salt, number) % 2**60
            notes[ADDRESS_NOTE] = id(value), number, digest
        return int(digest)

    def build_class(build: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        made = build(*args, **kwargs)
        hashes_by_address = isinstance(made, type) and getattr(made, "__hash__", None) is object.__hash__
        if hashes_by_address and users_line(stand_in_caller()):
            made.__hash__ = stable_hash  # type: ignore[assignment, method-assign]
        return made

    def hook_classes(paths: tuple[str, ...], module: ModuleType) -> None:
        for path in paths:
            patches.attribute(attrgetter(path)(module), "__hash__", stable_hash)

    patches.stand_in(builtins, "__build_class__", build_class)
    for framework in FRAMEWORKS:
        if framework.hashed_by_address:
            patches.on_import(framework.name, partial(hook_classes, framework.hashed_by_address))
