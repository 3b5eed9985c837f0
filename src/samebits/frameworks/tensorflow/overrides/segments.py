"""TensorFlow's segment reductions and `bincount`, with its own arguments. Integers are exact, and stay stock."""

from typing import Any

import tensorflow as tf

from samebits import ops
from samebits.frameworks.tensorflow.arrays.adapter import ADAPTER
from samebits.frameworks.tensorflow.arrays.operands import Operand, bare

_INEXACT = (tf.float32, tf.float64, tf.float16, tf.bfloat16, tf.complex64, tf.complex128)


def inexact(value: Any, *others: Any) -> Any:
    """The value as a tensor, if it is of a type that we take and no argument is ragged or the like."""
    for given in (value, *others):
        if isinstance(given, tf.__internal__.CompositeTensor) and not isinstance(
            given, (tf.Variable, tf.IndexedSlices)
        ):
            return None
    tensor = tensor_of(value)
    return tensor if tensor.dtype in _INEXACT else None


def tensor_of(value: Any) -> Any:
    return value if isinstance(value, tf.Tensor) else tf.convert_to_tensor(value)


def index_of(value: Any) -> Any:
    index = tensor_of(value)
    if index.dtype in (tf.int32, tf.int64):
        return index
    if not index.dtype.is_integer and index.shape.num_elements() != 0:
        raise TypeError(f"indices must be integers, but their type is {index.dtype.name}")
    return tf.cast(index, tf.int64)


def by_ids(how: str, data: Any, segment_ids: Any, num_segments: Any) -> Any:
    if (data := inexact(data, segment_ids)) is None:
        return NotImplemented
    if getattr(num_segments, "shape", ()) == (1,):
        num_segments = num_segments[0]
    return _reduced(f"unsorted_segment_{how}", data, index_of(segment_ids), num_segments)


def by_sorted_ids(how: str, data: Any, segment_ids: Any) -> Any:
    if (data := inexact(data, segment_ids)) is None:
        return NotImplemented
    ids = index_of(segment_ids)
    return _reduced(f"segment_{how}", data, tf.reshape(ids, [-1]) if ids.shape.rank is None else ids)


def _reduced(op: str, data: Any, ids: Any, *segments: Any) -> Any:
    if data.shape.rank is not None and ids.shape.rank is not None:
        return getattr(ops, op)(data, ids, *segments)
    tail = tf.shape(data, tf.int64)[tf.rank(ids) :]
    rows = tf.reshape(data, tf.stack([tf.size(ids, tf.int64), tf.reduce_prod(tail)]))
    out = getattr(ops, op)(rows, tf.reshape(ids, [-1]), *segments)
    return tf.reshape(out, tf.concat([tf.shape(out, tf.int64)[:1], tail], 0))


def of_chosen_rows(
    how: str, data: Any, indices: Any, segment_ids: Any, num_segments: Any = None, sparse_gradient: bool = False
) -> Any:
    if (table := inexact(data, indices, segment_ids)) is None:
        return NotImplemented
    # Densifying the table's gradient, unless told not to, takes one more op.
    rows = tf.gather(data if sparse_gradient else _with_dense_gradient(table), index_of(indices))
    ids = ADAPTER.index_step("sorted", Operand(tf.reshape(index_of(segment_ids), [-1])), (), "segment_sum", "ids")
    size = ADAPTER.size_for(ids, 0, None, "", "") if num_segments is None else num_segments
    return _reduced(f"unsorted_segment_{how}", rows, bare(ids), bare(size))


def _with_dense_gradient(table: Any) -> Any:
    return tf.reshape(table, tf.shape(table))


def bincount(arr: Any, size: Any, weights: Any) -> Any:
    return dense_bincount(arr, size, weights, is_flat=True)


def dense_bincount(input: Any, size: Any, weights: Any, binary_output: bool = False, is_flat: bool = False) -> Any:
    """No weights are given as an empty tensor, which a graph may learn only as it runs."""
    weights, bins = inexact(weights), index_of(input)
    if weights is None or binary_output or weights.shape.num_elements() == 0:
        return NotImplemented
    if is_flat or bins.shape.rank == 0:
        bins = tf.reshape(bins, [-1])
    if bins.shape.rank is None:
        totals = _counted(tf.reshape(bins, tf.concat([[1], tf.shape(bins)], 0)[-2:]), size, weights, 2)
        return tf.reshape(totals, tf.shape(totals)[2 - tf.rank(bins) :])
    return _counted(bins, size, weights, bins.shape.rank)


def _counted(bins: Any, size: Any, weights: Any, rank: int) -> Any:
    if rank > 2 or weights.shape.num_elements() not in (
        None,
        bins.shape.num_elements() or weights.shape.num_elements(),
    ):
        raise ValueError(f"bincount: arr has shape {bins.shape}, and weights has shape {weights.shape}")
    if weights.shape.num_elements() is None:
        filler = tf.ones([tf.size(bins) * tf.cast(tf.equal(tf.size(weights), 0), tf.int32)], weights.dtype)
        weights = tf.concat([tf.reshape(weights, [-1]), filler], 0)
    bins = tf.ensure_shape(bins, [None] * rank)
    size = tf.reshape(size, [])
    return ops.bincount(bins, tf.reshape(weights, tf.shape(bins)), size, size, axis=-1)
