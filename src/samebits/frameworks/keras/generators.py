"""Fills in `protocols.Generators` for Keras's global generators. Those of its layers are variables of the model."""

import random
from typing import Any

import keras

from samebits.base.patches import Patches
from samebits.frameworks.keras import internals
from samebits.frameworks.protocols import Entropy

# The first item of a state of Python's `random.Random`.
_RANDOM_STATE_VERSION = 3


def seed(number: int) -> None:
    """Do Keras's own part of `set_random_seed`. Its seeds come from Python's `random`, but for the state set here."""
    internals.restart_seeds(keras, number)


def current_seed() -> None:
    """Return None, since Keras's generators are not told apart by their seed."""


def redirect_entropy(patches: Patches, entropy: Entropy) -> None:
    """Do nothing, since Keras takes its seeds from Python's `random`, which is seeded already."""


def get_state() -> dict[str, Any]:
    if not internals.has_global_seed_generator():
        source = internals.keras_2_seed_source()
        return {"seeds": None if source is None else list(source.getstate()[1])}
    generator = internals.global_seed_generator()
    return {
        "seed": internals.global_seed(),
        "generator": None if generator is None else generator.state.numpy().tolist(),
    }


def set_state(state: dict[str, Any]) -> None:
    if not internals.has_global_seed_generator():
        source = None
        if state["seeds"]:
            source = random.Random(0)
            source.setstate((_RANDOM_STATE_VERSION, tuple(state["seeds"]), None))
        internals.set_keras_2_seed_source(source)
        return
    generator = None
    if state["generator"]:
        generator = internals.global_seed_generator() or keras.random.SeedGenerator(0)
        generator.state.assign(state["generator"])
    internals.set_global_seeds(state["seed"], generator)
