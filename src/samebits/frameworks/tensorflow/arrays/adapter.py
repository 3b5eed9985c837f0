"""The adapter for TensorFlow, with the primitives' gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from samebits.arrays.adapter import Adapter, Array
from samebits.arrays.gradients import SUM, ReduceDerivative, push_product_of_others
from samebits.arrays.graph import primitives as graph_primitives
from samebits.frameworks.tensorflow.arrays import kernels
from samebits.frameworks.tensorflow.arrays.dense import TensorFlowDense
from samebits.frameworks.tensorflow.arrays.gradients import differentiable, may_need_gradient
from samebits.frameworks.tensorflow.arrays.graph_ops import TensorFlowToolkit
from samebits.frameworks.tensorflow.arrays.memory import values
from samebits.frameworks.tensorflow.arrays.operands import Operand, Size, bare, require
from samebits.kernels.codes import DTYPES, Buffer
from samebits.kernels.cpu import primitives
from samebits.kernels.cpu.arithmetic import cast
from samebits.kernels.reductions import SELECTIONS, Reduce

_COMPOSITES = {
    tf.SparseTensor: ("indices", "values", "dense_shape"),
    tf.IndexedSlices: ("indices", "values", "dense_shape"),
    tf.RaggedTensor: ("values", "row_splits"),
}


class TensorFlowAdapter(TensorFlowToolkit, Adapter):
    dense = TensorFlowDense()
    drops_strays = True

    def owns(self, value: object) -> bool:
        return isinstance(value, (Operand, tf.Tensor, tf.Variable, *_COMPOSITES))

    def is_dense(self, array: Array) -> bool:
        return not isinstance(array, (tf.SparseTensor, tf.RaggedTensor))

    def is_concrete(self, array: Array) -> bool:
        return tf.executing_eagerly() or hasattr(bare(array), "_numpy")

    def taken(self, array: Array, op: str, argument: str) -> Array:
        if isinstance(array, Operand):
            return array
        tensor = array if isinstance(array, tf.Tensor) else tf.convert_to_tensor(array)
        if tensor.shape.rank is None:
            raise ValueError(f"{op}: the rank of {argument} is not known; give it one with tf.ensure_shape")
        return Operand(tensor)

    def size_from(self, value: Any) -> Any:
        if not tf.is_tensor(value) or not value.dtype.is_integer or value.shape.rank not in (0, None):
            return value
        value = tf.convert_to_tensor(value)
        return Size(tf.cast(tf.reshape(value, []), tf.int64)) if (known := self.dense.known(value)) is None else known

    def to_numpy(self, array: Array) -> Buffer:
        return values(bare(array))

    def from_numpy(self, array: Buffer) -> Array:
        # Before version 2.13, TensorFlow has a bfloat16 of its own.
        return Operand(tf.constant(array.view(tf.bfloat16.as_numpy_dtype) if str(array.dtype) == "bfloat16" else array))

    def contents(self, array: Array, name: str) -> tuple[str, Buffer] | dict[str, object]:
        for kind, parts in _COMPOSITES.items():
            if isinstance(array, kind):
                return {part: getattr(array, part) for part in parts}
        if not self.is_concrete(array) or not hasattr(tensor := tf.convert_to_tensor(array), "numpy"):
            raise ValueError(f"fingerprint: {name} is part of a graph, where it has no one value")
        if tensor.dtype in (tf.resource, tf.variant):
            raise TypeError(f"fingerprint: {name} is a {tensor.dtype.name} handle, which does not show its values")
        return {"strings": values(tensor)} if tensor.dtype == tf.string else (tensor.dtype.name, values(tensor))

    def scalar(self, value: complex, type_name: str, like: Array) -> Array:
        return self.from_numpy(cast(value, DTYPES[type_name]))

    def moveaxis(self, array: Array, source: Any, destination: Any) -> Array:
        old, new = ([axis % array.ndim for axis in tf.nest.flatten(axes)] for axes in (source, destination))
        order = [axis for axis in range(array.ndim) if axis not in old]
        for to, axis in sorted(zip(new, old, strict=True)):
            order.insert(to, axis)
        return array if order == sorted(order) else Operand(tf.transpose(array.tensor, order))

    def size_for(self, ids: Array, least: Any, most: Any, op: str, argument: str) -> Any:
        if (known := self.dense.known(ids)) is not None and not isinstance(least, Size) and not isinstance(most, Size):
            return super().size_for(known, least, most, op, argument)
        if least == most:
            return least
        size = self.xp.maximum(self.largest(self.astype(ids, "int64"), -1) + 1, least)
        return Size(bare(size if most is None else self.xp.minimum(size, most)))

    def needs_gradient(self, array: Array) -> bool:
        return may_need_gradient()

    def reduce_rows(self, base: Array | None, ids: Array, src: Array, segments: int, how: Reduce) -> Array:
        def compute(*tensors: Any) -> Any:
            old = tensors[0] if base is not None else None
            return kernels.reduce_rows(old, ids.tensor, tensors[-1], bare(segments), how)

        def pull(grad: Array, out: Array, *inputs: Array) -> list[Array]:
            old = inputs[0] if base is not None else None
            derivative = ReduceDerivative(self, inputs[-1], out.shape[0], how, base is not None, old, inputs[-2], out)
            return [*([] if base is None else [derivative.pull_to_base(grad)]), derivative.pull_to_src(grad)]

        return differentiable(compute, pull, *([src] if base is None else [base, src]), fixed=[ids])

    def take_rows(self, rows: Array, ids: Array, some_negative: bool = False) -> Array:
        def compute(tensor: Any) -> Any:
            if some_negative or not tf.executing_eagerly():
                return bare(self.gather(Operand(tensor), ids))
            return tf.gather(tensor, ids.tensor)

        def pull(grad: Array, _: Array, table: Array, taken: Array) -> list[Array]:
            return [self.reduce_rows(None, taken, grad, table.shape[0], SUM)]

        return differentiable(compute, pull, rows, fixed=[ids])

    def product_of_others(self, ids: Array, src: Array, segments: int) -> Array:
        def compute(tensor: Any) -> Any:
            return kernels.product_of_others(ids.tensor, tensor, bare(segments))

        def pull(grad: Array, _: Array, given: Array, at: Array, *size: Array) -> list[Array]:
            count: Any = Size(size[0].tensor) if size else segments
            return [push_product_of_others(self, at, given.conj(), count, grad)]

        return differentiable(compute, pull, src, fixed=[ids, segments] if isinstance(segments, Size) else [ids])

    def index_step(self, step: str, x: Array, numbers: Sequence[int], op: str, argument: str = "") -> Array:
        if (known := self.dense.known(x)) is not None and all(isinstance(number, int) for number in numbers):
            return self.from_numpy(primitives.index_step(step, np.asarray(known), numbers, op, argument, 0))
        if step in SELECTIONS:
            return graph_primitives.select(self, Operand(tf.stop_gradient(x.tensor)), step, numbers[0])
        x = self.astype(x, "int64")
        if step in ("within", "wrapped"):
            x = graph_primitives.within(self, x, numbers[0], step == "wrapped")
        if step == "unique":
            ranked = Operand(tf.sort(tf.reshape(x.tensor, [-1])))
            checks = require(ranked[1:] > ranked[:-1], f"{op}: an index repeats, and duplicates is 'error'")
        else:
            checks = require(x >= 0, f"{op}: {argument} holds a value that is out of range")
        if step == "sorted":
            checks += require(x[1:] >= x[:-1], f"{op}: {argument} must be sorted; use unsorted_{op}")
        with tf.control_dependencies(checks):
            return Operand(tf.identity(x.tensor))


ADAPTER = TensorFlowAdapter()
