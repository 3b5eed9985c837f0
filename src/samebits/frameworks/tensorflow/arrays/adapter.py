"""Fills in `Adapter` for TensorFlow, and gives the primitives their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from samebits.arrays.adapter import Adapter
from samebits.arrays.gradients import SUM, ReduceDerivative, push_product_of_others
from samebits.arrays.graph import primitives as graph_primitives
from samebits.frameworks.tensorflow import internals
from samebits.frameworks.tensorflow.arrays import primitives
from samebits.frameworks.tensorflow.arrays.dense import TensorFlowDense
from samebits.frameworks.tensorflow.arrays.gradients import differentiable, may_need_gradient
from samebits.frameworks.tensorflow.arrays.graph_ops import TensorFlowGraphOps
from samebits.frameworks.tensorflow.arrays.memory import values
from samebits.frameworks.tensorflow.arrays.operands import Operand, Size, bare, maximum, minimum, require
from samebits.kernels.codes import DTYPES, Buffer
from samebits.kernels.cpu.arithmetic import cast
from samebits.kernels.cpu.primitives import index_step
from samebits.kernels.reductions import SELECTIONS, Reduce

# The kinds of tensors that are not dense, with the names of their parts.
_COMPOSITES = {
    tf.SparseTensor: ("indices", "values", "dense_shape"),
    tf.IndexedSlices: ("indices", "values", "dense_shape"),
    tf.RaggedTensor: ("values", "row_splits"),
}


class TensorFlowAdapter(TensorFlowGraphOps, Adapter):
    dense = TensorFlowDense()
    masks_bad_indices = True

    def owns(self, value: object) -> bool:
        return isinstance(value, (Operand, tf.Tensor, tf.Variable, *_COMPOSITES))

    def is_dense(self, array: object) -> bool:
        return not isinstance(array, (tf.SparseTensor, tf.RaggedTensor))

    def is_concrete(self, array: object) -> bool:
        return tf.executing_eagerly() or internals.is_eager_tensor(bare(array))

    def as_operand(self, array: Operand | tf.Tensor | tf.Variable, op: str, argument: str) -> Operand:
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
        return (
            Size(tf.cast(tf.reshape(value, []), tf.int64))
            if (known := self.dense.static_value(value)) is None
            else known
        )

    def to_numpy(self, array: Operand | tf.Tensor) -> Buffer:
        return values(bare(array))

    def from_numpy(self, array: Buffer) -> Operand:
        # Before version 2.13, TensorFlow has a bfloat16 of its own.
        return Operand(tf.constant(array.view(tf.bfloat16.as_numpy_dtype) if str(array.dtype) == "bfloat16" else array))

    def fingerprint_parts(self, array: tf.Tensor | tf.Variable, name: str) -> tuple[str, Buffer] | dict[str, object]:
        for kind, parts in _COMPOSITES.items():
            if isinstance(array, kind):
                return {part: getattr(array, part) for part in parts}
        if not self.is_concrete(array) or not hasattr(tensor := tf.convert_to_tensor(array), "numpy"):
            raise ValueError(f"fingerprint: {name} is part of a graph, where it has no one value")
        if tensor.dtype in (tf.resource, tf.variant):
            raise TypeError(f"fingerprint: {name} is a {tensor.dtype.name} handle, which does not show its values")
        return {"strings": values(tensor)} if tensor.dtype == tf.string else (tensor.dtype.name, values(tensor))

    def scalar(self, value: complex, type_name: str, like: Operand) -> Operand:
        return self.from_numpy(cast(value, DTYPES[type_name]))

    def moveaxis(self, array: Operand, source: int | Sequence[int], destination: int | Sequence[int]) -> Operand:
        old, new = ([axis % array.ndim for axis in tf.nest.flatten(axes)] for axes in (source, destination))
        order = [axis for axis in range(array.ndim) if axis not in old]
        for to, axis in sorted(zip(new, old, strict=True)):
            order.insert(to, axis)
        return array if order == sorted(order) else Operand(tf.transpose(array.tensor, order))

    def size_for(self, ids: Operand, least: Any, most: Any, op: str, argument: str) -> Any:
        if (
            (known := self.dense.static_value(ids)) is not None
            and not isinstance(least, Size)
            and not isinstance(most, Size)
        ):
            return super().size_for(known, least, most, op, argument)
        if least == most:
            return least
        size = maximum(self.largest(self.astype(ids, "int64"), -1) + 1, least)
        return Size(bare(size if most is None else minimum(size, most)))

    def needs_gradient(self, array: object) -> bool:
        return may_need_gradient()

    def reduce_rows(self, base: Operand | None, ids: Operand, src: Operand, segments: int, how: Reduce) -> Operand:
        def compute(*tensors: tf.Tensor) -> tf.Tensor:
            old = tensors[0] if base is not None else None
            return primitives.reduce_rows(old, ids.tensor, tensors[-1], bare(segments), how)

        def pull(grad: Operand, out: Operand, *inputs: Operand) -> list[Operand]:
            *_, rows, at = inputs
            old = inputs[0] if base is not None else None
            derivative = ReduceDerivative(self, at, out.shape[0], how, base is not None, old, rows, out)
            if base is None:
                return [derivative.pull_to_src(grad)]
            return [derivative.pull_to_base(grad), derivative.pull_to_src(grad)]

        inputs = [src] if base is None else [base, src]
        return differentiable(compute, pull, *inputs, fixed=[ids])

    def take_rows(self, rows: Operand, ids: Operand, some_negative: bool = False) -> Operand:
        def compute(tensor: tf.Tensor) -> tf.Tensor:
            if some_negative or not tf.executing_eagerly():
                return bare(self.gather(Operand(tensor), ids))
            return tf.gather(tensor, ids.tensor)

        def pull(grad: Operand, _: Operand, table: Operand, taken: Operand) -> list[Operand]:
            return [self.reduce_rows(None, taken, grad, table.shape[0], SUM)]

        return differentiable(compute, pull, rows, fixed=[ids])

    def product_of_others(self, ids: Operand, src: Operand, segments: int) -> Operand:
        def compute(tensor: tf.Tensor) -> tf.Tensor:
            return primitives.product_of_others(ids.tensor, tensor, bare(segments))

        def pull(grad: Operand, _: Operand, given: Operand, at: Operand, *size: Operand) -> list[Operand]:
            count: Any = Size(size[0].tensor) if size else segments
            return [push_product_of_others(self, at, given.conj(), count, grad)]

        return differentiable(compute, pull, src, fixed=[ids, segments] if isinstance(segments, Size) else [ids])

    def index_step(self, step: str, x: Operand, numbers: Sequence[int], op: str, argument: str = "") -> Operand:
        if (known := self.dense.static_value(x)) is not None and all(isinstance(number, int) for number in numbers):
            return self.from_numpy(index_step(step, np.asarray(known), numbers, op, argument, 0))
        if step in SELECTIONS:
            positions: Operand = graph_primitives.select(self, Operand(tf.stop_gradient(x.tensor)), step, numbers[0])
            return positions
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
