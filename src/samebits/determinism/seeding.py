"""Seeding the global generators, now or when their modules are imported."""

import inspect
import operator
import pickle
import random  # noqa: F401  (so that it is seeded at once)
import sys
from collections.abc import Callable, Iterable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from samebits.base.patches import Patches


class _Generator(NamedTuple):
    # The user's call that does the same, what it takes for one of our seeds, and how it is made.
    call: str
    argument: Callable[[int], Any]
    seed: Callable[[ModuleType, Any], object]
    # What tells whether it was touched.
    state: Callable[[ModuleType], object] | None = None


def _words(seed: int) -> int | list[int]:
    return seed if seed < 2**32 else [seed % 2**32, (seed >> 32) % 2**32]


def _calling(name: str) -> Callable[[ModuleType, Any], object]:
    """A traced run's hooks are for the user's seeds."""
    return lambda module, seed: inspect.unwrap(getattr(module, name), stop=inspect.ismethod)(seed)


def _seed_tensorflow(tf: ModuleType, seed: int) -> None:
    _calling("set_seed")(tf.random, seed)
    generators = sys.modules.get("tensorflow.python.ops.stateful_random_ops")
    if (shared := getattr(generators, "global_generator", None)) is not None:
        shared.reset_from_seed(seed)


def _seed_keras(module: ModuleType, seed: int) -> None:
    from samebits.frameworks.keras import tracing as keras

    keras.seed(module, seed)


_GENERATORS = {
    "random": _Generator("random.seed", lambda seed: seed, _calling("seed"), lambda module: module.getstate()),
    "numpy.random": _Generator(
        "numpy.random.seed", _words, _calling("seed"), lambda module: pickle.dumps(module.get_state(legacy=False))
    ),
    "torch": _Generator(
        "torch.manual_seed", lambda seed: seed % 2**64, _calling("manual_seed"), lambda module: module.initial_seed()
    ),
    "tensorflow": _Generator("tf.random.set_seed", lambda seed: seed % 2**63, _seed_tensorflow),
    "keras": _Generator("keras.utils.set_random_seed", lambda seed: seed % 2**32, _seed_keras),
}
# These begin from the system's entropy. The others have no seed until they are given one, and act otherwise then.
SELF_SEEDING = ("random", "numpy.random", "torch")
_KEPT = object()
_ours: dict[str, object] = {}


def checked_seed(seed: Any) -> int | None:
    if seed is None:
        return None
    if callable(seed):
        raise TypeError("seed is a function: as a decorator, write @samebits.deterministic() with its parentheses")
    if isinstance(seed, bool) or not hasattr(seed, "__index__"):
        raise TypeError(f"seed must be an integer or None, but it is {seed!r}")
    if not 0 <= operator.index(seed) < 2**64:
        raise ValueError(f"seed must be from 0 to 2**64 - 1, but it is {seed}")
    return operator.index(seed)


def seed_global_generators(
    seeds: Callable[[str], int], patches: Patches, names: Iterable[str] = _GENERATORS
) -> dict[str, bool]:
    """Seed as the user's own calls would. Returns, for each generator, whether that did not have to wait for an import.

    `seeds` is asked only then, which may be in a forked child.
    """
    return {what: patches.on_import(what, partial(_seed_imported, what, seeds)) for what in names}


def _seed_imported(what: str, seeds: Callable[[str], int], _: ModuleType) -> None:
    seed_generator(what, seeds(what))


def seed_generator(what: str, seed: int) -> None:
    generator, module = _GENERATORS[what], sys.modules[what]
    generator.seed(module, generator.argument(seed))
    if generator.state and _ours.get(what) is not _KEPT:
        _ours[what] = generator.state(module)


def describe(what: str, seed: int) -> str:
    return f"{_GENERATORS[what].call}({_GENERATORS[what].argument(seed)})"


def forget_seeds() -> None:
    """A forked child's generators are its parent's."""
    _ours.clear()


def left_to_us() -> list[str]:
    """The generators that we seeded in this process, and that nothing had touched when this was first asked."""
    for what, state in list(_ours.items()):
        read = _GENERATORS[what].state
        if state is _KEPT or (read and state == read(sys.modules[what])):
            _ours[what] = _KEPT
        else:
            del _ours[what]
    return list(_ours)
