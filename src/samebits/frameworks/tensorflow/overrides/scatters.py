"""TensorFlow's accumulating scatters, into tensors and into variables."""

import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from samebits.frameworks.tensorflow.arrays.adapter import ADAPTER
from samebits.frameworks.tensorflow.arrays.operands import Operand, bare, bare_shape, is_for_xla, require
from samebits.frameworks.tensorflow.overrides.segments import index_of, inexact
from samebits.kernels.reductions import Reduce

_raw = tf.raw_ops
_lock = threading.RLock()


def into_zeros(indices: Any, updates: Any, shape: Any, bad_indices_policy: str = "") -> Any:
    if (updates := inexact(updates)) is None:
        return NotImplemented
    return into_tensor(1, tf.zeros(shape, updates.dtype), indices, updates, bad_indices_policy)


def into_tensor(sign: int, tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "") -> Any:
    if (tensor := inexact(tensor)) is None:
        return NotImplemented
    shape, updates = tf.shape(tensor, tf.int64), tf.convert_to_tensor(updates, tensor.dtype)
    places, ids, depth = _addresses(index_of(indices), shape, bad_indices_policy)
    _check_shapes(index_of(indices).shape[:-1], tensor.shape, places.shape[1], updates.shape)
    base = tf.reshape(tensor, bare_shape([tf.reduce_prod(shape[:depth]), tf.reduce_prod(shape[depth:])]))
    out = tf.reshape(_added(sign, base, ids, updates), tf.shape(tensor))
    out.set_shape(tensor.shape)
    return out


def _undisturbed(update: Callable[..., Any]) -> Callable[..., Any]:
    """An update reads its rows, sums, and writes them, so no other may come between."""

    def call(*args: Any, **kwargs: Any) -> Any:
        # A tf.function keeps a variable's updates in order, but a session's graph does not.
        if not tf.executing_eagerly():
            return update(*args, **kwargs) if tf.inside_function() else NotImplemented
        with _lock:
            return update(*args, **kwargs)

    return call


@_undisturbed
def into_rows(sign: int, resource: Any, indices: Any, updates: Any) -> Any:
    if (updates := inexact(updates)) is None:
        return NotImplemented
    indices = index_of(indices)
    ids = tf.reshape(indices, [-1])
    if is_for_xla():
        rows, (slots, chosen) = ids, _slots_for_xla(ids, _raw.VariableShape(input=resource, out_type=tf.int64)[0])
    else:
        (rows, slots), chosen = tf.unique(ids), None
    old = _raw.ResourceGather(resource=resource, indices=rows, dtype=updates.dtype)
    if updates.shape.rank in (0, None):
        shape = tf.concat([tf.shape(indices), tf.shape(old)[1:]], 0)
        updates = tf.broadcast_to(updates, shape)
    _check_shapes(indices.shape, old.shape, 1, updates.shape)
    return _raw.ResourceScatterUpdate(
        resource=resource, indices=rows, updates=_updated(sign, old, slots, updates, chosen)
    )


@_undisturbed
def into_slices(
    sign: int, ref: Any, indices: Any, updates: Any, use_locking: bool = True, bad_indices_policy: str = ""
) -> Any:
    if (updates := inexact(updates)) is None:
        return NotImplemented
    shape = _raw.VariableShape(input=ref, out_type=tf.int64)
    places, ids, depth = _addresses(index_of(indices), shape, bad_indices_policy)
    if is_for_xla():
        slots, chosen = _slots_for_xla(ids, tf.reduce_prod(shape[:depth]))
    else:
        kept = tf.where(ids >= 0)[:, 0]
        (found, numbers), chosen = tf.unique(tf.gather(ids, kept)), None
        slots = tf.tensor_scatter_nd_update(tf.fill(tf.shape(ids), -1), kept[:, None], numbers)
        places = tf.gather(places, tf.math.unsorted_segment_min(kept, numbers, tf.size(found)))
    old = (
        tf.gather_nd(_raw.ReadVariableOp(resource=ref, dtype=updates.dtype), places)
        if is_for_xla()
        else _raw.ResourceGatherNd(resource=ref, indices=places, dtype=updates.dtype)
    )
    _check_shapes(index_of(indices).shape[:-1], old.shape, 1, updates.shape)
    new = _updated(sign, old, slots, updates, chosen)
    return _raw.ResourceScatterNdUpdate(ref=ref, indices=places, updates=new, use_locking=use_locking)


def _check_shapes(lead: Any, destination: Any, depth: int | None, updates: Any) -> None:
    if depth is not None and lead.rank and not lead.concatenate(destination[depth:]).is_compatible_with(updates):
        raise ValueError(
            f"updates has shape {updates}, but the indices call for {lead.concatenate(destination[depth:])}"
        )


def _addresses(indices: Any, shape: Any, policy: str) -> tuple[Any, Any, Any]:
    """The indices as a matrix, their flat positions with -1 where out of range, and how many axes they address."""
    if indices.shape.rank == 1:
        indices = indices[:, None]
    depth = indices.shape[-1] if indices.shape.rank and indices.shape[-1] is not None else tf.shape(indices)[-1]
    places = tf.cast(tf.reshape(indices, [tf.reduce_prod(tf.shape(indices)[:-1]), depth]), tf.int64)
    inside = tf.reduce_all((places >= 0) & (places < shape[:depth]), 1)
    checks = [] if policy == "IGNORE" else require(inside, "an index is out of range for the shape", shape)
    with tf.control_dependencies(checks):
        flat = tf.reduce_sum(places * tf.math.cumprod(shape[:depth], exclusive=True, reverse=True), 1)
        return places, tf.where(inside, flat, tf.constant(-1, tf.int64)), depth


def _slots_for_xla(ids: Any, segments: Any) -> tuple[Any, Any]:
    """XLA needs fixed shapes, so every repeat of an index is written, each with the one total."""
    last = tf.math.unsorted_segment_max(tf.range(tf.size(ids)), ids, segments)
    slots = bare(ADAPTER.gather(Operand(last + 1), Operand(ids)) - 1)
    return slots, tf.maximum(slots, 0)


def _updated(sign: int, old: Any, slots: Any, updates: Any, chosen: Any) -> Any:
    shape = tf.shape(old)
    is_matrix = old.shape.rank == 2
    new = _added(sign, old if is_matrix else tf.reshape(old, [shape[0], tf.reduce_prod(shape[1:])]), slots, updates)
    new = new if chosen is None else tf.gather(new, chosen)
    return new if is_matrix else tf.reshape(new, shape)


def _added(sign: int, base: Any, ids: Any, updates: Any) -> Any:
    old, rows = Operand(base), Operand(ids)
    how = Reduce("sum", "scatter", "the size", alpha=sign)
    src = Operand(updates).reshape((rows.shape[0], old.shape[1]))
    return bare(ADAPTER.reduce_rows(old, rows, src, old.shape[0], how))
