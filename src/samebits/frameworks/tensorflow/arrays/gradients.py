"""Gives a computation on tensors a gradient of our own, for tapes, forward mode and saved graphs."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import tensorflow as tf

from samebits.frameworks.tensorflow import internals
from samebits.frameworks.tensorflow.arrays.operands import Operand
from samebits.frameworks.tensorflow.internals import Batched, VectorizedOp

# It is called as `gradient(grad, out, *inputs, *fixed)`, and gives a gradient for each input.
_Gradient = Callable[..., list[tf.Tensor]]


def may_need_gradient() -> bool:
    return not tf.executing_eagerly() or internals.may_have_tape()


def differentiable(
    compute: Callable[..., tf.Tensor],
    pull: Callable[..., list[Operand]],
    *inputs: Operand,
    fixed: Sequence[Operand] = (),
) -> Operand:
    """Call `compute` on the tensors of `inputs`, as one op whose gradients are `pull(grad, out, *inputs, *fixed)`.

    `pull` must read no tensor but its arguments, which `tf.vectorized_map` replaces by others.
    """
    tensors = [x.tensor for x in inputs]
    is_inexact = tensors[-1].dtype.is_floating or tensors[-1].dtype.is_complex
    if not is_inexact or not may_need_gradient():
        return Operand(compute(*tensors))

    def gradient(grad: tf.Tensor | tf.IndexedSlices, *others: tf.Tensor) -> list[tf.Tensor]:
        return [x.tensor for x in pull(Operand(tf.convert_to_tensor(grad)), *map(Operand, others))]

    # A constant from outside the graph becomes one of its tensors.
    in_graph = not tf.executing_eagerly()
    fixed_tensors = [tf.identity(x.tensor) if in_graph else x.tensor for x in fixed]
    return Operand(_with_gradient(compute, gradient, tensors, fixed_tensors))


def _with_gradient(
    compute: Callable[..., tf.Tensor], gradient: _Gradient, tensors: list[tf.Tensor], fixed: list[tf.Tensor]
) -> tf.Tensor:
    """Return `compute(*tensors)`, and make `gradient` known to the graph, if there is one, and to every tape."""

    def samebits_op(*given: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], list[tf.Tensor]]]:
        out = compute(*map(tf.stop_gradient, given))
        return out, lambda grad: gradient(grad, out, *given, *fixed)

    # A graph carries its own gradient. Tapes are told apart from that, or forward mode would look inside and find 0.
    with internals.tapes_paused():
        if tf.executing_eagerly():
            result = compute(*tensors)
        else:
            result = tf.custom_gradient(samebits_op)(*tensors)
            internals.set_vectorizer(result.op, functools.partial(_vectorized, gradient, fixed))
    internals.record_on_tapes("SamebitsOp", result, tensors, lambda grad: gradient(grad, result, *tensors, *fixed))
    return result


def _vectorized(gradient: _Gradient, fixed: list[tf.Tensor], op: VectorizedOp) -> list[Batched]:
    """Keep the gradient under `tf.vectorized_map`, which would drop it.

    `op` is the one that `tf.custom_gradient` adds, which passes on the result and then the inputs.
    """
    op.stack_inputs([0])
    out, *inputs = op.inputs()
    constants = [op.convert(x) for x in fixed]
    stacked = [x.is_stacked for x in (out, *inputs, *constants)]

    def for_batch(grad: tf.Tensor | tf.IndexedSlices, *others: tf.Tensor) -> list[tf.Tensor]:
        def for_one(members: list[tf.Tensor]) -> list[tf.Tensor]:
            own = iter(members)
            return gradient(next(own), *(next(own) if varies else x for x, varies in zip(others, stacked, strict=True)))

        found = tf.vectorized_map(for_one, [tf.convert_to_tensor(grad), *itertools.compress(others, stacked)])
        return [x if given.is_stacked else tf.reduce_sum(x, 0) for x, given in zip(found, inputs, strict=False)]

    result = _with_gradient(lambda *_: out.tensor, for_batch, [x.tensor for x in inputs], [x.tensor for x in constants])
    return [out._replace(tensor=result), *inputs]
