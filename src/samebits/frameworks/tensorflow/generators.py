"""Fills in `protocols.Generators` for TensorFlow: the stream of seeds for eager ops, and the global `Generator`."""

import warnings
from contextlib import suppress
from typing import Any

import tensorflow as tf

from samebits.base.patches import Patches, unpatched
from samebits.frameworks import unportable
from samebits.frameworks.protocols import Entropy
from samebits.frameworks.tensorflow import internals
from samebits.frameworks.tensorflow.entropy import install_entropy_hooks

# The first item of a state of Python's `random.Random`.
_RANDOM_STATE_VERSION = 3


@unportable.exempt()
def seed(number: int) -> None:
    unpatched(tf.random.set_seed)(number)
    generator = None
    with suppress(ImportError, AttributeError):
        generator = internals.existing_global_generator()
    if generator is not None:
        generator.reset_from_seed(number)


def current_seed() -> None:
    """Return None, since TensorFlow's generators are not told apart by their seed."""


def redirect_entropy(patches: Patches, entropy: Entropy) -> None:
    try:
        install_entropy_hooks(patches, entropy)
    except (ImportError, AttributeError) as error:
        warnings.warn(
            f"samebits: TensorFlow's unseeded generators and listings stay as they are ({error})", stacklevel=2
        )


def get_state() -> dict[str, Any]:
    state: dict[str, Any] = {"seed": None, "op seeds": None, "generator": None}
    if (number := internals.eager_seed()) is not None:
        state["seed"] = int(number)
        state["op seeds"] = list(internals.op_seed_source().getstate()[1])
    if (generator := internals.existing_global_generator()) is not None:
        state["generator"] = {"algorithm": int(generator.algorithm), "state": generator.state.numpy().tolist()}
    return state


@unportable.exempt()
def set_state(state: dict[str, Any]) -> None:
    tf.random.set_seed(state["seed"])
    if state["seed"] is not None:
        internals.op_seed_source().setstate((_RANDOM_STATE_VERSION, tuple(state["op seeds"]), None))
    saved, generator = state["generator"], internals.existing_global_generator()
    if not saved:
        tf.random.set_global_generator(None)
    elif generator is not None and int(generator.algorithm) == saved["algorithm"]:
        # The generator is kept, since a traced function may hold its variable.
        generator.reset(saved["state"])
    else:
        tf.random.set_global_generator(tf.random.Generator.from_state(saved["state"], saved["algorithm"]))
