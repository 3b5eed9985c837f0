"""Overrides TensorFlow's segment reductions and `bincount`. The parameters have the names of TensorFlow's."""

from __future__ import annotations

from types import NotImplementedType

import tensorflow as tf

from samebits import ops
from samebits.frameworks.tensorflow.arrays.adapter import ADAPTER
from samebits.frameworks.tensorflow.arrays.operands import Operand, bare
from samebits.frameworks.tensorflow.overrides.arguments import index_tensor, inexact_tensor


def by_ids(how: str, data: object, segment_ids: object, num_segments: tf.Tensor) -> tf.Tensor | NotImplementedType:
    """Stand in for `unsorted_segment_sum` and the others that are given the number of segments."""
    if (rows := inexact_tensor(data, segment_ids)) is None:
        return NotImplemented
    if getattr(num_segments, "shape", ()) == (1,):
        num_segments = num_segments[0]
    return _reduced(f"unsorted_segment_{how}", rows, index_tensor(segment_ids), num_segments)


def by_sorted_ids(how: str, data: object, segment_ids: object) -> tf.Tensor | NotImplementedType:
    """Stand in for `segment_sum` and the others whose last id gives the number of segments."""
    if (rows := inexact_tensor(data, segment_ids)) is None:
        return NotImplemented
    ids = index_tensor(segment_ids)
    return _reduced(f"segment_{how}", rows, tf.reshape(ids, [-1]) if ids.shape.rank is None else ids)


def _reduced(op: str, data: tf.Tensor, ids: tf.Tensor, *segments: int | tf.Tensor) -> tf.Tensor:
    """Call one of `samebits.ops`. Those need to know the ranks, so tensors of unknown rank are flattened."""
    if data.shape.rank is not None and ids.shape.rank is not None:
        return getattr(ops, op)(data, ids, *segments)
    tail = tf.shape(data, tf.int64)[tf.rank(ids) :]
    rows = tf.reshape(data, tf.stack([tf.size(ids, tf.int64), tf.reduce_prod(tail)]))
    out = getattr(ops, op)(rows, tf.reshape(ids, [-1]), *segments)
    return tf.reshape(out, tf.concat([tf.shape(out, tf.int64)[:1], tail], 0))


def of_chosen_rows(
    how: str,
    data: object,
    indices: object,
    segment_ids: object,
    num_segments: int | tf.Tensor | None = None,
    sparse_gradient: bool = False,
) -> tf.Tensor | NotImplementedType:
    """Stand in for `sparse_segment_sum` and the others that reduce the rows at `indices`."""
    if (table := inexact_tensor(data, indices, segment_ids)) is None:
        return NotImplemented
    rows = tf.gather(data if sparse_gradient else _with_dense_gradient(table), index_tensor(indices))
    ids = ADAPTER.index_step("sorted", Operand(tf.reshape(index_tensor(segment_ids), [-1])), (), "segment_sum", "ids")
    size = ADAPTER.size_for(ids, 0, None, "", "") if num_segments is None else num_segments
    return _reduced(f"unsorted_segment_{how}", rows, bare(ids), bare(size))


def _with_dense_gradient(table: tf.Tensor) -> tf.Tensor:
    """Pass a tensor through an op whose gradient turns the `IndexedSlices` of a gather into a tensor."""
    return tf.reshape(table, tf.shape(table))


def bincount(arr: object, size: object, weights: object) -> tf.Tensor | NotImplementedType:
    return dense_bincount(arr, size, weights, is_flat=True)


def dense_bincount(
    input: object, size: object, weights: object, binary_output: bool = False, is_flat: bool = False
) -> tf.Tensor | NotImplementedType:
    """Stand in for `dense_bincount`, or with `is_flat` for `bincount`, where those add up floating weights."""
    terms, bins = inexact_tensor(weights), index_tensor(input)
    # A call with no weights has an empty tensor for them.
    if terms is None or binary_output or terms.shape.num_elements() == 0:
        return NotImplemented
    if is_flat or bins.shape.rank == 0:
        bins = tf.reshape(bins, [-1])
    if bins.shape.rank is None:
        totals = _counted(tf.reshape(bins, tf.concat([[1], tf.shape(bins)], 0)[-2:]), size, terms, 2)
        return tf.reshape(totals, tf.shape(totals)[2 - tf.rank(bins) :])
    return _counted(bins, size, terms, bins.shape.rank)


def _counted(bins: tf.Tensor, size: object, weights: tf.Tensor, rank: int) -> tf.Tensor:
    """Add up the weights by bin, along the last axis of a vector or a matrix."""
    weight_count, bin_count = weights.shape.num_elements(), bins.shape.num_elements()
    if rank > 2 or (bin_count and weight_count not in (None, bin_count)):
        raise ValueError(f"bincount: arr has shape {bins.shape}, and weights has shape {weights.shape}")
    if weight_count is None:
        # The graph may learn only as it runs that there are no weights, and then each counts as 1.
        filler = tf.ones([tf.size(bins) * tf.cast(tf.equal(tf.size(weights), 0), tf.int32)], weights.dtype)
        weights = tf.concat([tf.reshape(weights, [-1]), filler], 0)
    bins = tf.ensure_shape(bins, [None] * rank)
    length = tf.reshape(size, [])
    return ops.bincount(bins, tf.reshape(weights, tf.shape(bins)), length, length, axis=-1)
