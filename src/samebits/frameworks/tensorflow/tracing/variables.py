"""Keeps what a trace knows of TensorFlow's variables, as attributes of their handles, which last just as long."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import tensorflow as tf

from samebits.base.patches import Patches
from samebits.base.user_line import Line
from samebits.frameworks.tensorflow import internals
from samebits.frameworks.tensorflow.arrays.memory import values
from samebits.kernels.codes import Buffer
from samebits.trace.hashes import hash_array, is_finite
from samebits.trace.marks import ignore
from samebits.trace.recorder import Recorder
from samebits.trace.stream import Stream
from samebits.trace.weights import NamedArray, weights_of

# The types of tensors that hold no numbers.
OPAQUE_TYPES = (tf.string, tf.resource, tf.variant)


def install(patches: Patches) -> None:
    """Mark each new trainable variable as a weight."""

    def initialize(original: Callable[..., None], variable: tf.Variable, /, *args: object, **kwargs: object) -> None:
        original(variable, *args, **kwargs)
        if variable.trainable and internals.is_eager_tensor(handle := internals.stored_handle(variable)):
            handle._samebits_weight = True

    internals.wrap_variable_init(patches, initialize)


def value_of(handle: tf.Tensor) -> Buffer | None:
    """Read a variable. A resource that is no variable of numbers, such as an iterator or a table, gives None."""
    notes = handle.__dict__
    if "_samebits_type" not in notes:
        dtype = internals.type_behind(handle)
        notes["_samebits_type"] = None if dtype in OPAQUE_TYPES else dtype
    if notes["_samebits_type"] is None:
        return None
    try:
        return values(tf.raw_ops.ReadVariableOp(resource=handle, dtype=notes["_samebits_type"]))
    except tf.errors.OpError:
        return None


def note_write(recorder: Recorder, handle: tf.Tensor, value: Buffer, line: Line | None) -> int:
    """Keep and return the hash of a variable's new value, and tell the recorder of a weight that has changed."""
    notes = handle.__dict__
    digest, before = hash_array(value), notes.get("_samebits_hash")
    notes["_samebits_hash"] = digest
    if "_samebits_weight" in notes and digest != before:
        recorder.trains |= before is not None
        recorder.note_weights(internals.tensor_id(handle), is_finite(value), line)
    return digest


def count_steps_by(counter: tf.Variable, weights: Sequence[tuple[str, tf.Variable]]) -> None:
    """Take each later rise of an optimizer's counter for a step on these named weights.

    A graph takes an optimizer's steps out of sight, but each of them raises the counter.
    """
    with tf.init_scope():
        handle = internals.primary_copy(counter).handle
        if internals.is_eager_tensor(handle):
            now = value_of(handle)
            handle._samebits_weights = list(weights)
            handle._samebits_steps = 0 if now is None else int(now)


def note_start(stream: Stream, weights: Sequence[tuple[str, tf.Variable]]) -> None:
    """Keep the weights that a graph's first step will begin with, unless that graph has yet to initialize them."""
    with tf.init_scope():
        if not tf.executing_eagerly():
            return
        with ignore():
            found = [(name, value_of(internals.primary_copy(weight).handle)) for name, weight in weights]
    arrays = [NamedArray(name, value) for name, value in found if value is not None]
    if len(arrays) == len(found):
        stream.note_start(weights_of(arrays))


def is_counter(handle: tf.Tensor) -> bool:
    return "_samebits_steps" in handle.__dict__


def new_steps(handle: tf.Tensor, value: Buffer) -> int:
    """Return how far an optimizer's counter has risen since the last call, or 0 for any other variable."""
    if not is_counter(handle):
        return 0
    before, handle._samebits_steps = handle._samebits_steps, int(value)
    return max(int(value) - int(before), 0)


def weights_counted_by(handle: tf.Tensor) -> list[NamedArray]:
    """Read the weights whose steps this counter counts."""
    return [NamedArray(name, values(tf.convert_to_tensor(weight))) for name, weight in handle._samebits_weights]
