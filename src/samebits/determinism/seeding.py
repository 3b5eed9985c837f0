"""Seeding the global generators, now or when their modules are imported."""

import pickle
import random
import sys
from collections.abc import Callable, Iterable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from samebits.base.patches import Patches, unpatched
from samebits.frameworks.loader import FRAMEWORKS
from samebits.frameworks.protocols import Seeding

_Seed = int | list[int]


class _Generator(NamedTuple):
    """A global generator, under the name of the module that holds it."""

    # The user's own call that seeds it, and what that call takes for one of our seeds.
    call: str
    argument: Callable[[int], _Seed]
    seed: Callable[[Any], object]
    # Gives a value that changes when the generator is touched, or None if there is no such value.
    state: Callable[[], object]
    # Whether it begins from the system's entropy. If not, it has no seed until it is given one.
    seeds_itself: bool = True


def _numpy_words(seed: int) -> _Seed:
    """The seed as `numpy.random.seed` takes it, which is in words of 32 bits."""
    return seed if seed < 2**32 else [seed % 2**32, (seed >> 32) % 2**32]


def _seed_module(name: str, seed: _Seed) -> None:
    unpatched(sys.modules[name].seed)(seed)


def _of_framework(seeding: Seeding) -> _Generator:
    return _Generator(
        seeding.call,
        lambda seed: seed % (1 << seeding.bits),
        lambda seed: seeding.load().seed(seed),
        lambda: seeding.load().current_seed(),
        seeding.seeds_itself,
    )


_GENERATORS = {
    "random": _Generator("random.seed", lambda seed: seed, partial(_seed_module, "random"), lambda: random.getstate()),
    "numpy.random": _Generator(
        "numpy.random.seed",
        _numpy_words,
        partial(_seed_module, "numpy.random"),
        lambda: pickle.dumps(sys.modules["numpy.random"].get_state(legacy=False)),
    ),
    **{framework.name: _of_framework(framework.seeding) for framework in FRAMEWORKS if framework.seeding},
}
SELF_SEEDING = tuple(name for name, generator in _GENERATORS.items() if generator.seeds_itself)
# The generators that we have seeded in this process, each with its state just afterwards, or with `_LEFT_TO_US` once
# it has been found untouched.
_seeded: dict[str, object] = {}
_LEFT_TO_US = object()


def seed_global_generators(
    seeds: Callable[[str], int], patches: Patches, names: Iterable[str] = _GENERATORS
) -> dict[str, bool]:
    """Seed the global generators as the user's own calls would, each as soon as its module is imported.

    Returns, for each, whether that was now. `seeds` is asked only then, which may be in a forked child.
    """
    return {what: patches.on_import(what, partial(_seed_imported, what, seeds)) for what in names}


def _seed_imported(what: str, seeds: Callable[[str], int], _: ModuleType) -> None:
    seed_generator(what, seeds(what))


def seed_generator(what: str, seed: int) -> None:
    """Seed one global generator, whose module is imported."""
    generator = _GENERATORS[what]
    generator.seed(generator.argument(seed))
    if _seeded.get(what) is not _LEFT_TO_US and (state := generator.state()) is not None:
        _seeded[what] = state


def describe(what: str, seed: int) -> str:
    """The user's own call that would seed a generator as we do, such as "torch.manual_seed(3)"."""
    return f"{_GENERATORS[what].call}({_GENERATORS[what].argument(seed)})"


def forget_seeds() -> None:
    """Forget which generators we have seeded, as a forked child must: its generators are its parent's."""
    _seeded.clear()


def left_to_us() -> list[str]:
    """The generators that we seeded in this process, and that nothing had touched when this was first asked."""
    for what, state in list(_seeded.items()):
        if state is _LEFT_TO_US or state == _GENERATORS[what].state():
            _seeded[what] = _LEFT_TO_US
        else:
            del _seeded[what]
    return list(_seeded)
