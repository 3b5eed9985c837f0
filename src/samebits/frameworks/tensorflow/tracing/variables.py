"""What a trace knows of TensorFlow's variables. Notes are attributes of a variable's handle, and last as long."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.ops import resource_variable_ops

from samebits.base.patches import Patches
from samebits.base.user_line import Line
from samebits.frameworks.tensorflow.arrays.memory import values
from samebits.kernels.codes import Buffer
from samebits.trace.hashes import hash_array, is_finite
from samebits.trace.recorder import Recorder


def install(patches: Patches) -> None:
    def initialize(original: Callable[..., None], variable: Any, /, *args: Any, **kwargs: Any) -> None:
        original(variable, *args, **kwargs)
        if variable.trainable and hasattr(variable._handle, "_numpy"):
            variable._handle._samebits_weight = True

    patches.wrap(resource_variable_ops.BaseResourceVariable, "__init__", initialize)


def value_of(handle: Any) -> Buffer | None:
    """None for a resource that is no variable of numbers, such as an iterator or a table."""
    notes = handle.__dict__
    if "_samebits_type" not in notes:
        found: Any = getattr(getattr(handle, "_handle_data", None), "shape_and_type", ())
        kind = tf.as_dtype(found[0].dtype) if len(found) == 1 else None
        notes["_samebits_type"] = None if kind in (tf.string, tf.variant, tf.resource) else kind
    if notes["_samebits_type"] is None:
        return None
    try:
        return values(tf.raw_ops.ReadVariableOp(resource=handle, dtype=notes["_samebits_type"]))
    except tf.errors.OpError:
        return None


def written(recorder: Recorder, handle: Any, value: Buffer, line: Line | None) -> int:
    notes = handle.__dict__
    digest, before = hash_array(value), notes.get("_samebits_hash")
    notes["_samebits_hash"] = digest
    if "_samebits_weight" in notes and digest != before:
        recorder.trains |= before is not None
        if is_finite(value):
            recorder.not_finite.pop(handle._id, None)
        else:
            where = f", first at {line[0]}:{line[1]}" if line else ""
            recorder.not_finite.setdefault(handle._id, f"the weights are not finite{where}")
    return digest


def count_steps_by(counter: Any, weights: Sequence[Any]) -> None:
    """A graph takes an optimizer's steps out of sight, but each raises the optimizer's counter."""
    with tf.init_scope():
        handle = getattr(counter, "_primary", counter).handle
        if hasattr(handle, "_numpy"):
            now = value_of(handle)
            handle._samebits_weights, handle._samebits_steps = list(weights), 0 if now is None else int(now)


def new_steps(handle: Any, value: Buffer) -> int:
    if "_samebits_steps" not in handle.__dict__:
        return 0
    before, handle._samebits_steps = handle._samebits_steps, int(value)
    return max(int(value) - int(before), 0)
