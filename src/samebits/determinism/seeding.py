"""Seeding the global generators, and telling which of them the script has left to us."""

import threading
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from types import ModuleType

from samebits.base.patches import Patches, Wrapper
from samebits.determinism import libraries
from samebits.determinism.global_generators import GENERATORS, PER_THREAD
from samebits.processes import lineage


class _Owner(Enum):
    """Who seeds a generator in a pool's worker. It is decided when the first task begins."""

    WE = auto()
    SCRIPT = auto()


class _OfThread(threading.local):
    def __init__(self) -> None:
        self.seeded: dict[str, object] = {}


# The generators that we have seeded in this process or thread, each with its state just afterwards, or with its
# `_Owner` once that is known.
_seeded: dict[str, object] = {}
_thread = _OfThread()
# Every generator that we have been able to seed, here or before a fork.
_reached: set[str] = set()


def seed_global_generators(
    seeds: Callable[[str], int], patches: Patches, names: Iterable[str] = GENERATORS, *, as_entropy: bool = False
) -> dict[str, bool]:
    """Seed the global generators as `seed_generator` does, each as soon as its module is imported.

    Returns, for each, whether that was now. `seeds` is asked only then, which may be in a forked child.
    """

    def seed_imported(what: str, module: ModuleType) -> None:
        if what in libraries.BY_MODULE and libraries.is_namesake(module):
            return
        if what in PER_THREAD and what not in _reached and lineage.is_in_shared_task():
            # Which thread imports it is chance. Each is seeded at its first draw.
            _reached.add(what)
        else:
            seed_generator(what, seeds(what), as_entropy=as_entropy)

    return {what: patches.on_import(what, partial(seed_imported, what)) for what in names}


def seed_generator(what: str, seed: int, *, as_entropy: bool = False) -> None:
    """Seed one imported global generator as the user's own call would, or so that it looks as if it had no seed."""
    generator, seeded = GENERATORS[what], _seeded_like(what)
    try:
        if as_entropy and generator.imitate_entropy:
            generator.imitate_entropy(seed)
        else:
            generator.seed(generator.argument(seed))
        if seeded.get(what) is not _Owner.WE and (state := generator.state()) is not None:
            # A task that imports the module goes on to draw from it, which must not pass for the script's seeding.
            seeded[what] = _Owner.WE if lineage.is_in_shared_task() else state
        _reached.add(what)
    except Exception as error:
        if what not in libraries.BY_MODULE:
            raise
        # The job goes on, even if it has turned warnings into errors.
        with suppress(Warning):
            warnings.warn(f"samebits: the generator of this version of {what} is not seeded ({error!r})", stacklevel=2)


def _seeded_like(what: str) -> dict[str, object]:
    return _thread.seeded if what in PER_THREAD else _seeded


def watch_library_seeds(patches: Patches, wrapper_for: Callable[[str], Wrapper]) -> None:
    """Send the user's calls that seed each library to a wrapper, which is made from the library's name."""

    def hook(library: libraries.Library, module: ModuleType) -> None:
        with suppress(AttributeError):
            if not libraries.is_namesake(module):
                patches.stand_in(*library.find(str(library.function)), wrapper_for(library.module))

    for library in libraries.LIBRARIES:
        if library.function:
            patches.on_import(library.module, partial(hook, library))


def is_reached(what: str) -> bool:
    """Whether we have seeded a generator at any time, so that its module is imported and of a version that we know."""
    return what in _reached


def forget_seeds() -> None:
    """Forget which generators we have seeded, as a forked child must: its generators are its parent's."""
    _seeded.clear()
    _thread.seeded.clear()


def leave_to_script(what: str) -> None:
    """Remember that the script has seeded a generator, so that no later task seeds it anew."""
    _seeded_like(what)[what] = _Owner.SCRIPT


def note_use(what: str) -> None:
    """Remember that the script has used a generator. Before a worker's first task, that may have been to seed it."""
    if _seeded_like(what).get(what) is not _Owner.WE:
        _seeded_like(what)[what] = _Owner.WE if lineage.is_in_shared_task() else _Owner.SCRIPT


def is_inherited(what: str) -> bool:
    """Whether a generator is known, and yet nobody has been seen to seed it since this process was forked."""
    return what in _reached and what not in _seeded_like(what)


def left_to_us(*, of_process: bool) -> list[str]:
    """The generators that we seeded, and that nothing had touched when this was first asked.

    They are the calling thread's own, and with `of_process` also those that all threads share.
    """
    for what in _reached.intersection(PER_THREAD):
        # Its first use in this thread would have been noted.
        _thread.seeded.setdefault(what, _Owner.WE)
    found: list[str] = []
    for seeded in (_seeded, _thread.seeded) if of_process else (_thread.seeded,):
        for what, state in list(seeded.items()):
            if not isinstance(state, _Owner):
                seeded[what] = _Owner.WE if state == GENERATORS[what].state() else _Owner.SCRIPT
        found += [what for what in seeded if seeded[what] is _Owner.WE]
    return found
