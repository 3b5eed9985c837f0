"""Fills in `Dense` with TensorFlow's ordinary functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from samebits.arrays.dense import Dense
from samebits.frameworks.tensorflow import internals
from samebits.frameworks.tensorflow.arrays.gradients import differentiable
from samebits.frameworks.tensorflow.arrays.memory import values
from samebits.frameworks.tensorflow.arrays.operands import (
    NAMESPACE,
    Operand,
    Size,
    bare,
    bare_shape,
    maximum,
    minimum,
    require,
)
from samebits.kernels.codes import Buffer

# The ops that TensorFlow has as one kernel, for `by_own_kernel`.
_KERNELS: dict[str, Callable[..., tf.Tensor]] = {
    "mirror_pad": tf.pad,
    "resize_bilinear": lambda images, **settings: tf.raw_ops.ResizeBilinear(images=images, **settings),
    "local_response_normalization": tf.nn.local_response_normalization,
}


class TensorFlowDense(Dense):
    xp = NAMESPACE

    def by_own_kernel(self, op: str, function: Callable[[Operand], Operand], x: Operand, **settings: object) -> Operand:
        # In other types, some of these kernels are missing or lose accuracy. XLA fuses `function` by itself.
        if x.tensor.dtype != tf.float32 or x.ndim != 4 or 0 in x.shape or internals.is_for_xla():
            return function(x)
        # Forward mode cannot follow the tape in `pull`.
        if internals.has_tangent(x.tensor):
            return function(x)

        def pull(grad: Operand, _: Operand, given: Operand) -> list[Operand]:
            with tf.GradientTape() as tape:
                tape.watch(given.tensor)
                out = function(given)
            return [Operand(tape.gradient(out.tensor, given.tensor, grad.tensor))]

        return differentiable(lambda tensor: _KERNELS[op](tensor, **settings), pull, x)

    def static_value(self, x: Operand | tf.Tensor) -> Buffer | None:
        tensor = bare(x)
        return values(tensor) if internals.is_eager_tensor(tensor) else tf.get_static_value(tensor)

    def require(self, mask: Operand, message: str, x: Operand) -> Operand:
        with tf.control_dependencies(require(mask, message)):
            return Operand(tf.identity(x.tensor))

    def on_host(self, function: Callable[..., Buffer], count: int, *arrays: Operand) -> Operand:
        if internals.is_for_xla():
            raise NotImplementedError("XLA cannot call it, so it needs constants there")
        found = tf.numpy_function(function, [tf.stop_gradient(x.tensor) for x in arrays], tf.int64, stateful=False)
        return Operand(found).reshape((count,))

    def max_size(self, size: int | Size, other: int | Size) -> Any:
        if type(size) is int and type(other) is int:
            return max(size, other)
        return Size(bare(maximum(size, other)))

    def quotient(self, size: int | Size, other: int, type_name: str) -> float | Operand:
        return Operand(tf.cast(size.tensor, type_name)) / other if isinstance(size, Size) else size / other

    def stop_gradient(self, x: Operand) -> Operand:
        return Operand(tf.stop_gradient(x.tensor))

    def permuted(self, x: Operand, order: Sequence[int]) -> Operand:
        return x if list(order) == sorted(order) else Operand(tf.transpose(x.tensor, order))

    def flipped(self, x: Operand, axes: Sequence[int]) -> Operand:
        return Operand(tf.reverse(x.tensor, list(axes))) if axes else x

    def padded(self, x: Operand, widths: Sequence[tuple[int, int]]) -> Operand:
        flat = bare_shape([width for pair in widths for width in pair])
        return Operand(tf.pad(x.tensor, tf.reshape(flat, [-1, 2]) if tf.is_tensor(flat) else flat.reshape(-1, 2)))

    def take(self, x: Operand, ids: Operand, axis: int) -> Operand:
        return Operand(tf.gather(x.tensor, ids.tensor, axis=axis))

    def coordinates(self, mask: Operand) -> Operand:
        bools = (mask if mask.tensor.dtype == tf.bool else mask != 0).tensor
        return Operand(tf.where(bools) if mask.ndim else tf.where(bools[None])[:, :0])

    def sum(self, x: Operand, axis: int | None = None) -> Operand:
        return Operand(tf.reduce_sum(x.tensor, axis))

    def clipped(self, x: Operand, low: float, high: float) -> Operand:
        return maximum(minimum(x, high), low)

    def matmul(self, a: Operand, b: Operand) -> Operand:
        return Operand(tf.matmul(a.tensor, b.tensor))

    def slogdet(self, x: Operand) -> tuple[Operand, Operand]:
        sign, logarithm = tf.linalg.slogdet(x.tensor)
        return Operand(sign), Operand(tf.math.real(logarithm))

    def log_softmax(self, x: Operand) -> Operand:
        return Operand(tf.nn.log_softmax(x.tensor))

    def zeta(self, x: Operand, q: Operand) -> Operand:
        return Operand(tf.math.zeta(x.tensor, q.tensor))
