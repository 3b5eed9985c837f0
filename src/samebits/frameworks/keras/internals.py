"""The private API of Keras and `tf_keras`, which no other module names.

Private modules are looked up among those that Keras has imported itself, so none of this imports anything.
"""

from __future__ import annotations

import sys
from random import Random
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import keras

_GLOBAL_STATE = "keras.src.backend.common.global_state"


def restart_seeds(package: ModuleType, seed: int) -> None:
    """Drop the global source of seeds of any version. Keras 3 makes the next one from `seed`."""
    if state := sys.modules.get(f"{package.__name__}.src.backend.common.global_state"):
        state.set_global_attribute("global_seed_generator", None)
        state.set_global_attribute("global_random_seed", seed)
    for name in ("backend", "src.backend"):
        if local := getattr(sys.modules.get(f"{package.__name__}.{name}"), "_SEED_GENERATOR", None):
            local.generator = None


# The generators of Keras 3.


def has_global_seed_generator() -> bool:
    """Say whether this version keeps its seeds as Keras 3 does. If not, it has a `keras_2_seed_source`."""
    return _GLOBAL_STATE in sys.modules


def global_seed() -> int | None:
    seed: int | None = sys.modules[_GLOBAL_STATE].get_global_attribute("global_random_seed")
    return seed


def global_seed_generator() -> keras.random.SeedGenerator | None:
    """Return the global `SeedGenerator`, or None if nothing has needed it yet."""
    return sys.modules[_GLOBAL_STATE].get_global_attribute("global_seed_generator")


def set_global_seeds(seed: int | None, generator: keras.random.SeedGenerator | None) -> None:
    sys.modules[_GLOBAL_STATE].set_global_attribute("global_seed_generator", generator)
    sys.modules[_GLOBAL_STATE].set_global_attribute("global_random_seed", seed)


# The generator of Keras 2.


def _keras_2_backend() -> ModuleType:
    return sys.modules.get("keras.src.backend") or sys.modules["keras.backend"]


def keras_2_seed_source() -> Random | None:
    """Return the calling thread's source of seeds, which `set_random_seed` makes."""
    return getattr(_keras_2_backend()._SEED_GENERATOR, "generator", None)


def set_keras_2_seed_source(source: Random | None) -> None:
    _keras_2_backend()._SEED_GENERATOR.generator = source


# Optimizers and progress bars.


def _classes_named(package: ModuleType, name: str, *modules: str) -> set[type]:
    """Find the classes of one name in whichever of these modules this version has, in `src` or outside it."""
    paths = (f"{package.__name__}{inner}.{module}" for module in modules for inner in ("", ".src"))
    return {found for path in paths if (found := getattr(sys.modules.get(path), name, None))}


def progress_bar_classes(package: ModuleType) -> set[type]:
    return _classes_named(package, "Progbar", "utils.progbar", "utils.generic_utils")


def keras_2_optimizer_classes(package: ModuleType) -> set[type]:
    """Return the base classes of both of Keras 2's families of optimizers."""
    newer = ("optimizers.optimizer", "optimizers.optimizer_experimental.optimizer")
    older = ("optimizers.legacy.optimizer_v2", "optimizers.optimizer_v2.optimizer_v2", "optimizer_v2.optimizer_v2")
    return _classes_named(package, "Optimizer", *newer) | _classes_named(package, "OptimizerV2", *older)


def built_weights(optimizer: keras.optimizers.Optimizer) -> list[keras.Variable]:
    """Return the weights that an optimizer of Keras 3 was built for."""
    weights: list[keras.Variable] = optimizer._trainable_variables
    return weights


def step_counter(optimizer: keras.optimizers.Optimizer) -> keras.Variable | None:
    """Return the variable that counts an optimizer's calls, or None if it has none.

    The public `iterations` may make the variable, or give a quotient of it when gradients are accumulated.
    """
    return getattr(optimizer, "_iterations", None)
