"""Keras's global generators as plain data. Those of its layers are variables of the model."""

import random
import sys
from typing import Any

import keras

from samebits.base.patches import Patches
from samebits.frameworks.protocols import Entropy

_STATE = "keras.src.backend.common.global_state"


def seed(number: int) -> None:
    """Keras's own part of `set_random_seed`. Its seeds come from Python's `random`, but for the state set here."""
    if state := sys.modules.get(f"{keras.__name__}.src.backend.common.global_state"):
        state.set_global_attribute("global_seed_generator", None)
        state.set_global_attribute("global_random_seed", number)
    for name in ("backend", "src.backend"):
        if local := getattr(sys.modules.get(f"{keras.__name__}.{name}"), "_SEED_GENERATOR", None):
            local.generator = None


def current_seed() -> None:
    """Keras's generators are not told apart by their seed."""


def redirect_entropy(patches: Patches, entropy: Entropy) -> None:
    """Keras takes its seeds from Python's `random`, which is seeded already."""


def get_state() -> dict[str, Any]:
    if _STATE not in sys.modules:
        seeds = getattr(_older_state(), "generator", None)
        return {"seeds": seeds and list(seeds.getstate()[1])}
    get = sys.modules[_STATE].get_global_attribute
    shared = get("global_seed_generator")
    return {"seed": get("global_random_seed"), "generator": shared and shared.state.numpy().tolist()}


def set_state(state: dict[str, Any]) -> None:
    if _STATE not in sys.modules:
        seeds = _older_state().generator = state["seeds"] and random.Random(0)
        if seeds:
            seeds.setstate((3, tuple(state["seeds"]), None))
        return
    module, shared = sys.modules[_STATE], None
    if state["generator"]:
        shared = module.get_global_attribute("global_seed_generator") or keras.random.SeedGenerator(0)
        shared.state.assign(state["generator"])
    module.set_global_attribute("global_seed_generator", shared)
    module.set_global_attribute("global_random_seed", state["seed"])


def _older_state() -> Any:
    """Keras 2's."""
    return (sys.modules.get("keras.src.backend") or sys.modules["keras.backend"])._SEED_GENERATOR
