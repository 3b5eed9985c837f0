"""TensorFlow's plain operations."""

import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from samebits.arrays.adapter import Array
from samebits.arrays.graph.graph_ops import State, Toolkit
from samebits.frameworks.tensorflow.arrays.operands import NAMESPACE, Operand, bare, bare_shape, unfolded


class _Thread(threading.local):
    # While this is set, TensorFlow's functions are not routed back to us.
    wants_stock = False


this_thread = _Thread()


class TensorFlowToolkit(Toolkit):
    xp = NAMESPACE

    def type_name(self, array: Array) -> str:
        return str(bare(array).dtype.name).removesuffix("_ref")

    def astype(self, array: Array, type_name: str) -> Array:
        return array if array.tensor.dtype.name == type_name else Operand(tf.cast(array.tensor, type_name))

    def arange(self, count: int, like: Array) -> Array:
        return Operand(tf.range(bare(count), dtype=tf.int64))

    def bitcast(self, array: Array, type_name: str) -> Array:
        return Operand(tf.bitcast(unfolded(array.tensor), type_name))

    def complex(self, real: Array, imag: Array) -> Array:
        return Operand(tf.complex(real.tensor, imag.tensor))

    def largest(self, array: Array, at_least: int) -> Array:
        return self.xp.maximum(Operand(tf.reduce_max(array.tensor)), at_least)

    def smaller(self, size: int, other: int) -> Any:
        return min(size, other) if type(size) is type(other) is int else self.xp.minimum(size, other)

    def kth_smallest(self, rows: Array, k: int) -> Array:
        return Operand(tf.math.top_k(tf.bitwise.invert(rows.tensor), tf.cast(bare(k), tf.int32)).values[:, -1]) ^ -1

    def segment(self, reduction: str, rows: Array, ids: Array, segments: int) -> Array:
        # Negative ids get a segment of their own, since `tf.vectorized_map` would move them into another element's.
        size = tf.cast(bare(segments), tf.int32) + 1
        moved = tf.cast(tf.clip_by_value(ids.tensor, -1, tf.cast(size, ids.tensor.dtype)), tf.int32) + 1
        this_thread.wants_stock = True
        try:
            return Operand(getattr(tf.math, f"unsorted_segment_{reduction}")(rows.tensor, moved, size)[1:])
        finally:
            this_thread.wants_stock = False

    def gather(self, rows: Array, ids: Array) -> Array:
        if (kind := self.type_name(rows)) in ("float16", "bfloat16"):
            # XLA may move these as float32, which changes a NaN's bits.
            return self.bitcast(self.gather(self.bitcast(rows, "int16"), ids), kind)
        zeros = tf.zeros(bare_shape((1, *rows.shape[1:])), rows.tensor.dtype)
        inside = self.xp.where((ids >= 0) & (ids < rows.shape[0]), ids + 1, 0)
        return Operand(tf.gather(tf.concat([zeros, rows.tensor], 0), inside.tensor))

    def loop(self, count: Array, body: Callable[[Array, State], State], state: State) -> State:
        def advance(at: Any, *tensors: Any) -> list[Any]:
            return [at + 1, *map(bare, body(Operand(at), tuple(map(Operand, tensors))))]

        start = [tf.zeros_like(count.tensor), *map(bare, state)]
        found = tf.while_loop(lambda at, *_: at < count.tensor, advance, start, parallel_iterations=1)
        # Freezing one graph would take this loop apart in all that share it, and XLA could then not compile them.
        for op in tf.compat.v1.get_default_graph().get_operations():
            if op.type.endswith("While"):
                op._set_attr("_lower_using_switch_merge", tf.compat.v1.AttrValue(b=False))
        return tuple(map(Operand, found[1:]))


KIT = TensorFlowToolkit()
