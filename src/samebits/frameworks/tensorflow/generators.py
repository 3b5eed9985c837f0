"""TensorFlow's global generators as plain data: the stream of seeds for eager ops, and the global `Generator`."""

import warnings
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.ops import stateful_random_ops

from samebits.base.patches import Patches, unpatched
from samebits.frameworks.protocols import Entropy


def seed(number: int) -> None:
    unpatched(tf.random.set_seed)(number)
    if (shared := getattr(stateful_random_ops, "global_generator", None)) is not None:
        shared.reset_from_seed(number)


def current_seed() -> None:
    """TensorFlow's generators are not told apart by their seed."""


def redirect_entropy(patches: Patches, entropy: Entropy) -> None:
    try:
        from samebits.frameworks.tensorflow.entropy import install

        install(patches, entropy.fresh_seed, entropy.arranged)
    except (ImportError, AttributeError) as error:
        warnings.warn(
            f"samebits: TensorFlow's unseeded generators and listings stay as they are ({error})", stacklevel=2
        )


def get_state() -> dict[str, Any]:
    eager, shared = context.context(), stateful_random_ops.global_generator
    return {
        "seed": None if eager._seed is None else int(eager._seed),
        "op seeds": None if eager._seed is None else list(eager._rng.getstate()[1]),
        "generator": shared and {"algorithm": int(shared.algorithm), "state": shared.state.numpy().tolist()},
    }


def set_state(state: dict[str, Any]) -> None:
    tf.random.set_seed(state["seed"])
    if state["seed"] is not None:
        context.context()._rng.setstate((3, tuple(state["op seeds"]), None))
    saved, shared = state["generator"], stateful_random_ops.global_generator
    if saved and shared and int(shared.algorithm) == saved["algorithm"]:
        # A traced function holds this variable.
        shared.reset(saved["state"])
    else:
        tf.random.set_global_generator(saved and tf.random.Generator.from_state(saved["state"], saved["algorithm"]))
