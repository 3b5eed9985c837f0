"""TensorFlow's ordinary functions."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import forwardprop_util

from samebits.arrays.dense import Array, Dense
from samebits.frameworks.tensorflow.arrays.gradients import differentiable
from samebits.frameworks.tensorflow.arrays.memory import values
from samebits.frameworks.tensorflow.arrays.operands import (
    NAMESPACE,
    Operand,
    Size,
    bare,
    bare_shape,
    is_for_xla,
    require,
)
from samebits.kernels.codes import Buffer

_KERNELS: dict[str, Callable[..., Any]] = {
    "mirror_pad": tf.pad,
    "resize_bilinear": lambda images, **settings: tf.raw_ops.ResizeBilinear(images=images, **settings),
    "local_response_normalization": tf.nn.local_response_normalization,
}


class TensorFlowDense(Dense):
    xp = NAMESPACE

    def by_own_kernel(self, op: str, function: Callable[[Array], Array], x: Array, **settings: Any) -> Array:
        # In other types, some of these kernels are missing or lose accuracy. XLA fuses `function` by itself.
        if x.tensor.dtype != tf.float32 or x.ndim != 4 or 0 in x.shape or is_for_xla():
            return function(x)
        # Forward mode cannot follow the tape in `pull`.
        if forwardprop_util.pack_tangents([x.tensor]).tangents:
            return function(x)

        def pull(grad: Array, _: Array, given: Array) -> list[Array]:
            with tf.GradientTape() as tape:
                tape.watch(given.tensor)
                out = function(given)
            return [Operand(tape.gradient(out.tensor, given.tensor, grad.tensor))]

        return differentiable(lambda tensor: _KERNELS[op](tensor, **settings), pull, x)

    def known(self, x: Array) -> Buffer | None:
        x = bare(x)
        return values(x) if hasattr(x, "_numpy") else tf.get_static_value(x)

    def require(self, mask: Array, message: str, x: Array) -> Array:
        with tf.control_dependencies(require(mask, message)):
            return Operand(tf.identity(x.tensor))

    def on_host(self, function: Callable[..., Buffer], count: int, *arrays: Array) -> Array:
        if is_for_xla():
            raise NotImplementedError("XLA cannot call it, so it needs constants there")
        found = tf.numpy_function(function, [tf.stop_gradient(x.tensor) for x in arrays], tf.int64, stateful=False)
        return Operand(found).reshape((count,))

    def larger(self, size: int, other: int) -> Any:
        return max(size, other) if type(size) is type(other) is int else Size(bare(self.xp.maximum(size, other)))

    def quotient(self, size: Any, other: int, type_name: str) -> Any:
        return Operand(tf.cast(size.tensor, type_name)) / other if isinstance(size, Size) else size / other

    def constant(self, x: Array) -> Array:
        return Operand(tf.stop_gradient(x.tensor))

    def permuted(self, x: Array, order: Sequence[int]) -> Array:
        return x if list(order) == sorted(order) else Operand(tf.transpose(x.tensor, order))

    def flipped(self, x: Array, axes: Sequence[int]) -> Array:
        return Operand(tf.reverse(x.tensor, list(axes))) if axes else x

    def padded(self, x: Array, widths: Sequence[tuple[int, int]]) -> Array:
        flat = bare_shape([width for pair in widths for width in pair])
        return Operand(tf.pad(x.tensor, tf.reshape(flat, [-1, 2]) if tf.is_tensor(flat) else flat.reshape(-1, 2)))

    def taken(self, x: Array, ids: Array, axis: int) -> Array:
        return Operand(tf.gather(x.tensor, ids.tensor, axis=axis))

    def coordinates(self, mask: Array) -> Array:
        bools = (mask if mask.tensor.dtype == tf.bool else mask != 0).tensor
        return Operand(tf.where(bools) if mask.ndim else tf.where(bools[None])[:, :0])

    def sum(self, x: Array, axis: int | None = None) -> Array:
        return Operand(tf.reduce_sum(x.tensor, axis))

    def clipped(self, x: Array, low: float, high: float) -> Array:
        return self.xp.maximum(self.xp.minimum(x, high), low)

    def matmul(self, a: Array, b: Array) -> Array:
        return Operand(tf.matmul(a.tensor, b.tensor))

    def slogdet(self, x: Array) -> tuple[Array, Array]:
        sign, logarithm = tf.linalg.slogdet(x.tensor)
        return Operand(sign), Operand(tf.math.real(logarithm))

    def log_softmax(self, x: Array) -> Array:
        return Operand(tf.nn.log_softmax(x.tensor))

    def zeta(self, x: Array, q: Array) -> Array:
        return Operand(tf.math.zeta(x.tensor, q.tensor))
