"""Keras's global generators as plain data. Those of its layers are variables of the model."""

import random
import sys
from typing import Any

import keras

_STATE = "keras.src.backend.common.global_state"


def get_generators() -> dict[str, Any]:
    if _STATE not in sys.modules:
        seeds = getattr(_older_state(), "generator", None)
        return {"seeds": seeds and list(seeds.getstate()[1])}
    get = sys.modules[_STATE].get_global_attribute
    shared = get("global_seed_generator")
    return {"seed": get("global_random_seed"), "generator": shared and shared.state.numpy().tolist()}


def set_generators(state: dict[str, Any]) -> None:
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
