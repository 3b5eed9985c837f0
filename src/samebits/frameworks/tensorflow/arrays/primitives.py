"""The exact primitives on tensors: by our kernels where those can be reached, and else in plain ops.

A graph may later be compiled by XLA, or saved and loaded without samebits, so it holds both ways and picks one as it
runs. Both give the same bits.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import tensorflow as tf

from samebits.arrays.graph import primitives as graph_primitives
from samebits.frameworks.tensorflow import internals
from samebits.frameworks.tensorflow.arrays import kernels
from samebits.frameworks.tensorflow.arrays.graph_ops import GRAPH_OPS, hidden_from_folding
from samebits.frameworks.tensorflow.arrays.memory import tensor_over, values
from samebits.frameworks.tensorflow.arrays.operands import Operand, Size, bare, bare_shape, require
from samebits.frameworks.tensorflow.internals import Batched, VectorizedOp
from samebits.kernels.reductions import Reduce


def reduce_rows(
    base: tf.Tensor | None, ids: tf.Tensor, src: tf.Tensor, segments: int | tf.Tensor, how: Reduce
) -> tf.Tensor:
    if tf.executing_eagerly() and is_on_cpu():
        old = None if base is None else values(base)
        return tensor_over(kernels.reduce_rows(old, values(ids), values(src), segments, how))
    return _through_graph(how, base, tf.reshape(ids, [-1]), src, segments)


def product_of_others(ids: tf.Tensor, src: tf.Tensor, segments: int | tf.Tensor) -> tf.Tensor:
    if tf.executing_eagerly() and is_on_cpu():
        return tensor_over(kernels.product_of_others(values(ids), values(src)))
    return _through_graph(kernels.PRODUCT_OF_OTHERS, None, ids, src, segments)


def is_on_cpu() -> bool:
    """Say whether TensorFlow would place an op of this thread's on the CPU."""
    if all(device.device_type == "CPU" for device in tf.config.get_visible_devices()):
        return True
    return "CPU" in (internals.eager_device_name() if tf.executing_eagerly() else tf.constant(0).device)


def _through_graph(
    how: Reduce, base: tf.Tensor | None, ids: tf.Tensor, src: tf.Tensor, segments: int | tf.Tensor
) -> tf.Tensor:
    """Compute a primitive by calling a graph that all calls of its kind share."""
    size = segments if isinstance(segments, int) else Size(segments)
    terms = [x if x.dtype.is_integer else hidden_from_folding(x) for x in ([src] if base is None else [src, base])]
    # XLA must know the number of segments inside a branch, where it knows every shape but not every value.
    sizer = tf.fill(bare_shape((size, 0)), 0)
    types = [x.dtype for x in (ids, *terms)]
    if kernels.can_call_from_graph():
        graph = _shared_graph(_by_either_way, how, *types)
    else:
        graph = _shared_graph(_in_plain_ops, how._replace(op="", limit=""), *types)
    out = graph(sizer, ids, *terms)
    if not tf.executing_eagerly():
        rows = size if isinstance(size, int) else None
        out.set_shape(src.shape if kernels.is_product_of_others(how) else [rows, src.shape[1]])
        internals.set_vectorizer(out.op, functools.partial(_vectorized, how))
    return out


@functools.lru_cache(256)
def _shared_graph(
    compute: Callable[..., tf.Tensor], how: Reduce, id_type: tf.DType, *types: tf.DType
) -> Callable[..., tf.Tensor]:
    """Trace `compute(how, sizer, ids, src, *base)` once for all shapes, since tracing takes most of a second."""

    def samebits_reduce(*operands: tf.Tensor) -> tf.Tensor:
        return compute(how, *operands)

    specs = [tf.TensorSpec([None, 0], tf.int32), tf.TensorSpec([None], id_type)]
    specs += [tf.TensorSpec([None, None], dtype) for dtype in types]
    with tf.init_scope():
        graph: Callable[..., tf.Tensor] = tf.function(samebits_reduce, autograph=False).get_concrete_function(*specs)
    return graph


def _in_plain_ops(
    how: Reduce, sizer: tf.Tensor, ids: tf.Tensor, src: tf.Tensor, base: tf.Tensor | None = None
) -> tf.Tensor:
    segments = Operand(sizer).shape[0]
    if kernels.is_product_of_others(how):
        return bare(graph_primitives.product_of_others(GRAPH_OPS, Operand(ids), Operand(src), segments))
    old = None if base is None else Operand(base)
    return bare(graph_primitives.reduce_rows(GRAPH_OPS, old, Operand(ids), Operand(src), segments, how))


def _by_either_way(how: Reduce, *operands: tf.Tensor) -> tf.Tensor:
    """Add ops that call our kernels if they run on the CPU of a process that has those, and else use plain ops."""

    def plain() -> tf.Tensor:
        return _shared_graph(_in_plain_ops, how, *(x.dtype for x in operands[1:]))(*operands)

    def native() -> tf.Tensor:
        return kernels.call_from_graph(how, *operands)

    def on_cpu() -> tf.Tensor:
        return internals.whole_case(tf.cast(kernels.are_in_this_process(), tf.int32), plain, native)

    return internals.whole_case(tf.raw_ops.DeviceIndex(device_names=["CPU"]), on_cpu, plain)


def _vectorized(how: Reduce, op: VectorizedOp) -> list[Batched]:
    """Compute a primitive for a whole batch in one call, by giving each member segments of its own."""
    op.stack_inputs()
    sizer, ids, src, *base = (Operand(x.tensor) for x in op.inputs())
    (batch, segments, _), rows, width = sizer.shape, ids.shape[1], src.shape[2]
    ids = GRAPH_OPS.astype(ids, "int64")
    checks = require(ids < segments, f"{how.op}: an id is out of range")
    with tf.control_dependencies(checks):
        inside = (ids >= 0) & (ids < segments)
        ids = GRAPH_OPS.xp.where(inside, ids + GRAPH_OPS.arange(batch, ids)[:, None] * segments, -1)
    old = bare(base[0].reshape((batch * segments, width))) if base else None
    flat = bare(ids.reshape((batch * rows,))), bare(src.reshape((batch * rows, width)))
    out = Operand(_through_graph(how, old, *flat, bare(batch * segments)))
    shape = batch, rows if kernels.is_product_of_others(how) else segments, width
    return [Batched(bare(out.reshape(shape)), is_stacked=True)]
