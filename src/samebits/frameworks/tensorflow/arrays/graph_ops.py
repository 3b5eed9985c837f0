"""Fills in `GraphOps` with TensorFlow's plain ops."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from samebits.arrays.graph.graph_ops import GraphOps, LoopState
from samebits.frameworks.tensorflow import internals
from samebits.frameworks.tensorflow.arrays.operands import NAMESPACE, Operand, Size, bare, bare_shape, maximum, minimum


class _Thread(threading.local):
    # While this is set, TensorFlow's functions are not routed back to us.
    wants_stock = False


this_thread = _Thread()


def hidden_from_folding(tensor: tf.Tensor) -> tf.Tensor:
    """Hide a tensor from XLA's constant folding, whose bitcast ignores that a constant was transposed."""
    if not internals.is_for_xla() or (barrier := internals.xla_optimization_barrier()) is None:
        return tensor
    hidden = barrier([tf.stop_gradient(tensor)])[0]
    internals.set_vectorizer(
        hidden.op, lambda op: [x._replace(tensor=hidden_from_folding(x.tensor)) for x in op.inputs()]
    )
    return hidden


class TensorFlowGraphOps(GraphOps):
    xp = NAMESPACE

    def type_name(self, array: Operand) -> str:
        return str(bare(array).dtype.name).removesuffix("_ref")

    def astype(self, array: Operand, type_name: str) -> Operand:
        return array if array.tensor.dtype.name == type_name else Operand(tf.cast(array.tensor, type_name))

    def arange(self, count: int | Size, like: Operand) -> Operand:
        return Operand(tf.range(bare(count), dtype=tf.int64))

    def bitcast(self, array: Operand, type_name: str) -> Operand:
        return Operand(tf.bitcast(hidden_from_folding(array.tensor), type_name))

    def complex(self, real: Operand, imag: Operand) -> Operand:
        return Operand(tf.complex(real.tensor, imag.tensor))

    def largest(self, array: Operand, at_least: int) -> Operand:
        return maximum(Operand(tf.reduce_max(array.tensor)), at_least)

    def smaller(self, size: int | Size, other: int | Size) -> Any:
        return min(size, other) if type(size) is int and type(other) is int else minimum(size, other)

    def kth_smallest(self, rows: Operand, k: int | Size) -> Operand:
        # Inverting the bits reverses the order, and unlike negation cannot overflow.
        inverted = tf.math.top_k(tf.bitwise.invert(rows.tensor), tf.cast(bare(k), tf.int32))
        return Operand(inverted.values[:, -1]) ^ -1

    def segment(self, reduction: str, rows: Operand, ids: Operand, segments: int | Size) -> Operand:
        # Negative ids get a segment of their own, since `tf.vectorized_map` would move them into another element's.
        size = tf.cast(bare(segments), tf.int32) + 1
        moved = tf.cast(tf.clip_by_value(ids.tensor, -1, tf.cast(size, ids.tensor.dtype)), tf.int32) + 1
        this_thread.wants_stock = True
        try:
            return Operand(getattr(tf.math, f"unsorted_segment_{reduction}")(rows.tensor, moved, size)[1:])
        finally:
            this_thread.wants_stock = False

    def gather(self, rows: Operand, ids: Operand) -> Operand:
        if (kind := self.type_name(rows)) in ("float16", "bfloat16"):
            # XLA may move these as float32, which changes a NaN's bits.
            return self.bitcast(self.gather(self.bitcast(rows, "int16"), ids), kind)
        zeros = tf.zeros(bare_shape((1, *rows.shape[1:])), rows.tensor.dtype)
        inside = self.xp.where((ids >= 0) & (ids < rows.shape[0]), ids + 1, 0)
        return Operand(tf.gather(tf.concat([zeros, rows.tensor], 0), inside.tensor))

    def loop(self, count: Operand, body: Callable[[Operand, LoopState], LoopState], state: LoopState) -> LoopState:
        def advance(at: tf.Tensor, *tensors: tf.Tensor) -> list[tf.Tensor]:
            return [at + 1, *map(bare, body(Operand(at), tuple(map(Operand, tensors))))]

        start = [tf.zeros_like(count.tensor), *map(bare, state)]
        found = tf.while_loop(lambda at, *_: at < count.tensor, advance, start, parallel_iterations=1)
        # Freezing one graph would take this loop apart in all that share it, and XLA could then not compile them.
        for op in tf.compat.v1.get_default_graph().get_operations():
            if op.type.endswith("While"):
                internals.keep_loop_whole(op)
        return tuple(map(Operand, found[1:]))


GRAPH_OPS = TensorFlowGraphOps()
