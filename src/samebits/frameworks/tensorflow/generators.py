"""TensorFlow's global generators as plain data: the stream of seeds for eager ops, and the global `Generator`."""

from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.ops import stateful_random_ops


def get_generators() -> dict[str, Any]:
    eager, shared = context.context(), stateful_random_ops.global_generator
    return {
        "seed": None if eager._seed is None else int(eager._seed),
        "op seeds": None if eager._seed is None else list(eager._rng.getstate()[1]),
        "generator": shared and {"algorithm": int(shared.algorithm), "state": shared.state.numpy().tolist()},
    }


def set_generators(state: dict[str, Any]) -> None:
    tf.random.set_seed(state["seed"])
    if state["seed"] is not None:
        context.context()._rng.setstate((3, tuple(state["op seeds"]), None))
    saved, shared = state["generator"], stateful_random_ops.global_generator
    if saved and shared and int(shared.algorithm) == saved["algorithm"]:
        # A traced function holds this variable.
        shared.reset(saved["state"])
    else:
        tf.random.set_global_generator(saved and tf.random.Generator.from_state(saved["state"], saved["algorithm"]))
