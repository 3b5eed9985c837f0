"""Giving a computation on tensors a gradient of our own, for tapes, forward mode and saved graphs."""

import functools
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe

from samebits.arrays.adapter import Array
from samebits.frameworks.tensorflow.arrays.operands import Operand

_tapes: Any = sys.modules.get("tensorflow.python.eager.record") or sys.modules["tensorflow.python.eager.tape"]
_no_tape = getattr(pywrap_tfe, "TFE_Py_TapeSetIsEmpty", lambda: False)


def may_need_gradient() -> bool:
    return not (tf.executing_eagerly() and _no_tape())


def differentiable(
    compute: Callable[..., Any], pull: Callable[..., list[Array]], *inputs: Array, fixed: Sequence[Array] = ()
) -> Array:
    """`pull(grad, out, *inputs, *fixed)` gives the gradients of `compute(*tensors)`.

    `pull` must read no tensor but its arguments, which `tf.vectorized_map` replaces by others.
    """
    tensors = [x.tensor for x in inputs]
    is_inexact = tensors[-1].dtype.is_floating or tensors[-1].dtype.is_complex
    if not is_inexact or not may_need_gradient():
        return Operand(compute(*tensors))

    def gradient(grad: Any, *others: Any) -> list[Any]:
        return [x.tensor for x in pull(Operand(tf.convert_to_tensor(grad)), *map(Operand, others))]

    # A constant from outside the graph becomes one of its tensors.
    in_graph = not tf.executing_eagerly()
    return Operand(
        _with_gradient(compute, gradient, tensors, [tf.identity(x.tensor) if in_graph else x.tensor for x in fixed])
    )


def _with_gradient(
    compute: Callable[..., Any], gradient: Callable[..., list[Any]], tensors: list[Any], fixed: list[Any]
) -> Any:
    def samebits_op(*given: Any) -> tuple[Any, Callable[..., Any]]:
        out = compute(*map(tf.stop_gradient, given))
        return out, lambda grad: gradient(grad, out, *given, *fixed)

    # A graph carries its own gradient. Tapes are told apart from that, or forward mode would look inside and find 0.
    with _tapes.stop_recording():
        if tf.executing_eagerly():
            result = compute(*tensors)
        else:
            result = tf.custom_gradient(samebits_op)(*tensors)
            result.op.pfor_converter = functools.partial(_vectorized, gradient, fixed)
    _tapes.record_operation("SamebitsOp", [result], tensors, lambda grad: gradient(grad, result, *tensors, *fixed))
    return result


def _vectorized(gradient: Callable[..., list[Any]], fixed: list[Any], call: Any) -> list[Any]:
    """Keeps the gradient under `tf.vectorized_map`, which would drop it. The op passes on its result and its inputs."""
    call.stack_inputs([0])
    converted = [*call.inputs, *map(call.pfor._convert_helper, fixed)]
    stacked = [x.is_stacked for x in converted]

    def for_batch(grad: Any, *others: Any) -> list[Any]:
        def for_one(members: list[Any]) -> list[Any]:
            own = iter(members)
            return gradient(next(own), *(next(own) if varies else x for x, varies in zip(others, stacked, strict=True)))

        found = tf.vectorized_map(for_one, [tf.convert_to_tensor(grad), *itertools.compress(others, stacked)])
        return [x if varies else tf.reduce_sum(x, 0) for x, varies in zip(found, stacked[1:], strict=False)]

    (out, *given), count = (x.t for x in converted), len(call.inputs) - 1
    result = _with_gradient(lambda *_: out, for_batch, given[:count], given[count:])
    return [call.inputs[0]._replace(t=result), *call.inputs[1:]]
