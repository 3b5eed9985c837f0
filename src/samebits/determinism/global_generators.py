"""The table of global generators: those of Python, NumPy, the frameworks and other libraries."""

import pickle
import random
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from samebits.base import shadows
from samebits.base.patches import unpatched
from samebits.determinism.libraries import LIBRARIES, Library
from samebits.frameworks.loader import FRAMEWORKS
from samebits.frameworks.protocols import Seeding

_Seed = int | list[int]


class Generator(NamedTuple):
    """A global generator, under the name of the module that holds it."""

    # The user's own call that seeds it, if there is one, and what that call takes for one of our seeds.
    call: str | None
    argument: Callable[[int], _Seed]
    seed: Callable[[Any], object]
    # Gives a value that changes when the generator is touched, or None if there is no such value.
    state: Callable[[], object]
    # Whether it begins from the system's entropy. If not, it has no seed until it is given one.
    seeds_itself: bool = True
    # Starts it from a number as it would from the system's entropy, where a seed leaves a state of another form.
    imitate_entropy: Callable[[int], object] | None = None
    # For one that a forked child goes on with: gives its whole state, and takes that back.
    save: Callable[[], object] | None = None
    restore: Callable[[Any], object] | None = None


def _numpy_words(seed: int) -> _Seed:
    """A seed as `numpy.random.seed` takes it: one that is too wide for a word becomes its two lowest."""
    return seed if seed < 2**32 else [seed % 2**32, (seed >> 32) % 2**32]


def _start_numpy(entropy: int) -> None:
    """Start NumPy's generator as its import does. After `seed`, the word that `datasets` reads is a constant."""
    module = sys.modules["numpy.random"]
    if hasattr(module, "set_bit_generator"):
        module.set_bit_generator(module.MT19937(entropy))
    else:
        unpatched(module.set_state)(module.MT19937(entropy).state)


def _save_numpy() -> bytes:
    return pickle.dumps(sys.modules["numpy.random"].get_state(legacy=False))


def _restore_numpy(state: bytes) -> None:
    unpatched(sys.modules["numpy.random"].set_state)(pickle.loads(state))


def _seed_module(name: str, seed: _Seed) -> None:
    module: Any = shadows.loaded(name)
    unpatched(module.seed)(seed)


def _of_framework(seeding: Seeding) -> Generator:
    return Generator(
        seeding.call,
        lambda seed: seed % (1 << seeding.bits),
        lambda seed: seeding.load().seed(seed),
        lambda: seeding.load().current_seed(),
        seeding.seeds_itself,
        save=lambda: seeding.load().get_state(),
        restore=lambda state: seeding.load().set_state(state),
    )


def _of_library(library: Library) -> Generator:
    def seed(number: int) -> None:
        if library.seed:
            library.seed(sys.modules[library.module], number)
        else:
            unpatched(getattr(*library.find(str(library.function))))(number)

    def state() -> object:
        # A state that cannot be read counts as untouched, until the script is seen to seed it.
        return library.state(sys.modules[library.module]) if library.state else ()

    call = library.function and f"{library.module}.{library.function}"
    return Generator(call, lambda number: number % (1 << library.bits), seed, state)


GENERATORS = {
    "random": Generator("random.seed", lambda seed: seed, partial(_seed_module, "random"), lambda: random.getstate()),
    "numpy.random": Generator(
        "numpy.random.seed",
        _numpy_words,
        partial(_seed_module, "numpy.random"),
        _save_numpy,
        imitate_entropy=_start_numpy,
        save=_save_numpy,
        restore=_restore_numpy,
    ),
    **{framework.name: _of_framework(framework.seeding) for framework in FRAMEWORKS if framework.seeding},
    **{library.module: _of_library(library) for library in LIBRARIES},
}
SELF_SEEDING = tuple(name for name, generator in GENERATORS.items() if generator.seeds_itself)
PER_THREAD = tuple(library.module for library in LIBRARIES if library.is_per_thread)


def describe(what: str, seed: int) -> str:
    """The user's own call that would seed a generator as we do, such as "torch.manual_seed(3)"."""
    call = GENERATORS[what].call
    return f"{call}({GENERATORS[what].argument(seed)})" if call else f"{what}'s generators"
