"""Overrides TensorFlow's accumulating scatters, into tensors and into variables.

The parameters have the names of TensorFlow's. `sign` is 1 to add the updates, and -1 to subtract them.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from types import NotImplementedType
from typing import ParamSpec

import tensorflow as tf

from samebits.frameworks.tensorflow.arrays.adapter import ADAPTER
from samebits.frameworks.tensorflow.arrays.operands import Operand, bare, bare_shape, require
from samebits.frameworks.tensorflow.internals import is_for_xla
from samebits.frameworks.tensorflow.overrides.arguments import index_tensor, inexact_tensor
from samebits.kernels.reductions import Reduce

_Parameters = ParamSpec("_Parameters")

_raw = tf.raw_ops
_lock = threading.RLock()


def into_zeros(
    indices: object, updates: object, shape: object, bad_indices_policy: str = ""
) -> tf.Tensor | NotImplementedType:
    """Stand in for `scatter_nd`."""
    if (terms := inexact_tensor(updates)) is None:
        return NotImplemented
    return into_tensor(1, tf.zeros(shape, terms.dtype), indices, terms, bad_indices_policy)


def into_tensor(
    sign: int, tensor: object, indices: object, updates: object, bad_indices_policy: str = ""
) -> tf.Tensor | NotImplementedType:
    """Stand in for `tensor_scatter_add` and `tensor_scatter_sub`."""
    if (old := inexact_tensor(tensor)) is None:
        return NotImplemented
    shape, terms = tf.shape(old, tf.int64), tf.convert_to_tensor(updates, old.dtype)
    places, ids, depth = _addresses(index_tensor(indices), shape, bad_indices_policy)
    _check_shapes(index_tensor(indices).shape[:-1], old.shape, places.shape[1], terms.shape)
    base = tf.reshape(old, bare_shape([tf.reduce_prod(shape[:depth]), tf.reduce_prod(shape[depth:])]))
    out = tf.reshape(_added(sign, base, ids, terms), tf.shape(old))
    out.set_shape(old.shape)
    return out


def _one_at_a_time(update: Callable[_Parameters, object]) -> Callable[_Parameters, object]:
    """Let no other update of a variable come between this one's reading its rows, summing, and writing them."""

    def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> object:
        # A tf.function keeps a variable's updates in order, but a session's graph does not.
        if not tf.executing_eagerly():
            return update(*args, **kwargs) if tf.inside_function() else NotImplemented
        with _lock:
            return update(*args, **kwargs)

    return call


@_one_at_a_time
def into_rows(sign: int, resource: tf.Tensor, indices: object, updates: object) -> tf.Operation | NotImplementedType:
    """Stand in for `resource_scatter_add` and `resource_scatter_sub`. Only the rows that are hit are read."""
    if (terms := inexact_tensor(updates)) is None:
        return NotImplemented
    index = index_tensor(indices)
    ids = tf.reshape(index, [-1])
    if is_for_xla():
        rows = ids
        slots, chosen = _slots_for_xla(ids, _raw.VariableShape(input=resource, out_type=tf.int64)[0])
    else:
        rows, slots = tf.unique(ids)
        chosen = None
    old = _raw.ResourceGather(resource=resource, indices=rows, dtype=terms.dtype)
    if terms.shape.rank in (0, None):
        shape = tf.concat([tf.shape(index), tf.shape(old)[1:]], 0)
        terms = tf.broadcast_to(terms, shape)
    _check_shapes(index.shape, old.shape, 1, terms.shape)
    new = _updated(sign, old, slots, terms, chosen)
    return _raw.ResourceScatterUpdate(resource=resource, indices=rows, updates=new)


@_one_at_a_time
def into_slices(
    sign: int, ref: tf.Tensor, indices: object, updates: object, use_locking: bool = True, bad_indices_policy: str = ""
) -> tf.Operation | NotImplementedType:
    """Stand in for `resource_scatter_nd_add` and `resource_scatter_nd_sub`."""
    if (terms := inexact_tensor(updates)) is None:
        return NotImplemented
    shape = _raw.VariableShape(input=ref, out_type=tf.int64)
    places, ids, depth = _addresses(index_tensor(indices), shape, bad_indices_policy)
    if is_for_xla():
        slots, chosen = _slots_for_xla(ids, tf.reduce_prod(shape[:depth]))
        old = tf.gather_nd(_raw.ReadVariableOp(resource=ref, dtype=terms.dtype), places)
    else:
        kept = tf.where(ids >= 0)[:, 0]
        found, numbers = tf.unique(tf.gather(ids, kept))
        slots = tf.tensor_scatter_nd_update(tf.fill(tf.shape(ids), -1), kept[:, None], numbers)
        chosen = None
        places = tf.gather(places, tf.math.unsorted_segment_min(kept, numbers, tf.size(found)))
        old = _raw.ResourceGatherNd(resource=ref, indices=places, dtype=terms.dtype)
    _check_shapes(index_tensor(indices).shape[:-1], old.shape, 1, terms.shape)
    new = _updated(sign, old, slots, terms, chosen)
    return _raw.ResourceScatterNdUpdate(ref=ref, indices=places, updates=new, use_locking=use_locking)


def _check_shapes(
    lead: tf.TensorShape, destination: tf.TensorShape, depth: int | None, updates: tf.TensorShape
) -> None:
    """Refuse updates whose shape is not `lead`, and then the axes of the destination that no index addresses."""
    if depth is None or not lead.rank:
        return
    expected = lead.concatenate(destination[depth:])
    if not expected.is_compatible_with(updates):
        raise ValueError(f"updates has shape {updates}, but the indices call for {expected}")


def _addresses(indices: tf.Tensor, shape: tf.Tensor, policy: str) -> tuple[tf.Tensor, tf.Tensor, int | tf.Tensor]:
    """Return the indices as a matrix, their flat positions or -1 if out of range, and how many axes they address."""
    if indices.shape.rank == 1:
        indices = indices[:, None]
    depth = indices.shape[-1] if indices.shape.rank and indices.shape[-1] is not None else tf.shape(indices)[-1]
    places = tf.cast(tf.reshape(indices, [tf.reduce_prod(tf.shape(indices)[:-1]), depth]), tf.int64)
    inside = tf.reduce_all((places >= 0) & (places < shape[:depth]), 1)
    checks = [] if policy == "IGNORE" else require(inside, "an index is out of range for the shape", shape)
    with tf.control_dependencies(checks):
        flat = tf.reduce_sum(places * tf.math.cumprod(shape[:depth], exclusive=True, reverse=True), 1)
        return places, tf.where(inside, flat, tf.constant(-1, tf.int64)), depth


def _slots_for_xla(ids: tf.Tensor, segments: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the slot that each update is added to, and the slot whose total it writes, without `tf.unique`.

    XLA needs fixed shapes, so every repeat of an index is written, each with the one total. That is summed in the slot
    of the last repeat.
    """
    last = tf.math.unsorted_segment_max(tf.range(tf.size(ids)), ids, segments)
    slots = bare(ADAPTER.gather(Operand(last + 1), Operand(ids)) - 1)
    return slots, tf.maximum(slots, 0)


def _updated(sign: int, old: tf.Tensor, slots: tf.Tensor, updates: tf.Tensor, chosen: tf.Tensor | None) -> tf.Tensor:
    """Add the updates to their slots along the first axis of `old`, and return the `chosen` slots, or else all."""
    shape = tf.shape(old)
    is_matrix = old.shape.rank == 2
    new = _added(sign, old if is_matrix else tf.reshape(old, [shape[0], tf.reduce_prod(shape[1:])]), slots, updates)
    if chosen is not None:
        new = tf.gather(new, chosen)
    return new if is_matrix else tf.reshape(new, shape)


def _added(sign: int, base: tf.Tensor, ids: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
    """Add the updates exactly to the rows `ids` of a matrix."""
    old, rows = Operand(base), Operand(ids)
    how = Reduce("sum", "scatter", "the size", alpha=sign)
    src = Operand(updates).reshape((rows.shape[0], old.shape[1]))
    return bare(ADAPTER.reduce_rows(old, rows, src, old.shape[0], how))
