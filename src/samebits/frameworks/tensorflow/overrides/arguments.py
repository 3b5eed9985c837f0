"""Converts the arguments of TensorFlow's functions as those do, and tells which calls we take."""

from __future__ import annotations

import tensorflow as tf

from samebits.frameworks.tensorflow import internals

_INEXACT = (tf.float32, tf.float64, tf.float16, tf.bfloat16, tf.complex64, tf.complex128)


def inexact_tensor(value: object, *others: object) -> tf.Tensor | None:
    """Return `value` as a floating or complex tensor, or None if the call is to stay with TensorFlow.

    That is so for integers, which are exact already, and if any argument is ragged or the like.
    """
    for given in (value, *others):
        if internals.is_composite(given) and not isinstance(given, (tf.Variable, tf.IndexedSlices)):
            return None
    tensor = _tensor(value)
    return tensor if tensor.dtype in _INEXACT else None


def index_tensor(value: object) -> tf.Tensor:
    """Return indices as a tensor of int32 or int64."""
    index = _tensor(value)
    if index.dtype in (tf.int32, tf.int64):
        return index
    if not index.dtype.is_integer and index.shape.num_elements() != 0:
        raise TypeError(f"indices must be integers, but their type is {index.dtype.name}")
    return tf.cast(index, tf.int64)


def _tensor(value: object) -> tf.Tensor:
    return value if isinstance(value, tf.Tensor) else tf.convert_to_tensor(value)
