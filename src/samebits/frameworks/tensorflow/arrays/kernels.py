"""The primitives on tensors: by our kernels where those can be reached, and else by plain operations.

A graph may later be compiled by XLA, or saved and loaded without samebits, so it holds both ways and picks one as it
runs. Both give the same bits.
"""

import ast
import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from samebits.arrays.graph import primitives as graph_primitives
from samebits.frameworks.tensorflow.arrays.graph_ops import KIT
from samebits.frameworks.tensorflow.arrays.memory import tensor_over, thread_count, uninitialized, values
from samebits.frameworks.tensorflow.arrays.operands import (
    Operand,
    Size,
    bare,
    bare_shape,
    is_for_xla,
    require,
    unfolded,
)
from samebits.kernels.codes import Buffer
from samebits.kernels.cpu import primitives, rows
from samebits.kernels.reductions import Reduce, check_fits

# Saved graphs hold this name. It must change with the arguments that `_serve` takes.
NAME = "samebits-kernels-1"
_raw = tf.raw_ops


def reduce_now(base: Buffer | None, ids: Buffer, src: Buffer, segments: int, how: Reduce) -> Buffer:
    check_fits(segments, src.shape[1] * src.itemsize, how)
    out = uninitialized((segments, src.shape[1]), src.dtype)
    primitives.reduce_into(out, base, ids, src, how, thread_count())
    return out


def _others_now(ids: Buffer, src: Buffer) -> Buffer:
    out = uninitialized(src.shape, src.dtype)
    rows.product_of_others(out, ids, src, thread_count())
    return out


def reduce_rows(base: Any, ids: Any, src: Any, segments: Any, how: Reduce) -> Any:
    if tf.executing_eagerly() and is_on_cpu():
        return tensor_over(reduce_now(base if base is None else values(base), values(ids), values(src), segments, how))
    return _either_way(how, base, tf.reshape(ids, [-1]), src, segments)


def product_of_others(ids: Any, src: Any, segments: Any) -> Any:
    if tf.executing_eagerly() and is_on_cpu():
        return tensor_over(_others_now(values(ids), values(src)))
    return _either_way(Reduce("others"), None, ids, src, segments)


def is_on_cpu() -> bool:
    """Whether TensorFlow would place an op of this thread's on the CPU."""
    if all(device.device_type == "CPU" for device in tf.config.get_visible_devices()):
        return True
    if tf.executing_eagerly():
        from tensorflow.python.eager import context

        return "CPU" in context.context().device_name
    return "CPU" in tf.constant(0).device


def _plain(how: Reduce, column: Any, ids: Any, src: Any, base: Any = None) -> Any:
    size: Any = Operand(column).shape[0]
    if how.reduction == "others":
        return bare(graph_primitives.product_of_others(KIT, Operand(ids), Operand(src), size))
    old = base if base is None else Operand(base)
    return bare(graph_primitives.reduce_rows(KIT, old, Operand(ids), Operand(src), size, how))


def _chosen(how: Reduce, *operands: Any) -> Any:
    def plain() -> Any:
        return _graph(_plain, how, *(x.dtype for x in operands[1:]))(*operands)

    def native() -> Any:
        request = tf.constant(repr(tuple(how)))
        return _raw.PyFuncStateless(input=[request, *operands], token=NAME, Tout=[operands[2].dtype])[0]

    def on_cpu() -> Any:
        return _one_of(tf.cast(_raw.VarIsInitializedOp(resource=_sign_of_life()), tf.int32), plain, native)

    return _one_of(_raw.DeviceIndex(device_names=["CPU"]), on_cpu, plain)


@functools.lru_cache(256)
def _graph(compute: Callable[..., Any], how: Reduce, id_type: Any, *types: Any) -> Any:
    """One for every shape, since tracing takes most of a second."""

    def samebits_reduce(*operands: Any) -> Any:
        return compute(how, *operands)

    specs = [tf.TensorSpec([None, 0], tf.int32), tf.TensorSpec([None], id_type)]
    specs += [tf.TensorSpec([None, None], dtype) for dtype in types]
    with tf.init_scope():
        return tf.function(samebits_reduce, autograph=False).get_concrete_function(*specs)


def _either_way(how: Reduce, base: Any, ids: Any, src: Any, segments: Any) -> Any:
    # XLA must know the number of segments inside a branch, where it knows every shape but not every value.
    size: Any = segments if isinstance(segments, int) else Size(segments)
    terms = [x if x.dtype.is_integer else unfolded(x) for x in ([src] if base is None else [src, base])]
    operands = [tf.fill(bare_shape((size, 0)), 0), ids, *terms]
    compute, request = (_chosen, how) if _can_reach_kernels() else (_plain, how._replace(op="", limit=""))
    out = _graph(compute, request, *(x.dtype for x in operands[1:]))(*operands)
    if not tf.executing_eagerly():
        out.set_shape(
            src.shape if how.reduction == "others" else [size if isinstance(size, int) else None, src.shape[1]]
        )
        out.op.pfor_converter = functools.partial(_vectorized, how)
    return out


def _vectorized(how: Reduce, call: Any) -> Any:
    """For `tf.vectorized_map` and Jacobians: each member of the batch gets segments of its own."""
    call.stack_inputs()
    column, ids, src, *base = (Operand(x.t) for x in call.inputs)
    (batch, segments, _), rows, width = column.shape, ids.shape[1], src.shape[2]
    ids = KIT.astype(ids, "int64")
    checks = require(ids < segments, f"{how.op}: an id is out of range")
    with tf.control_dependencies(checks):
        ids = KIT.xp.where((ids >= 0) & (ids < segments), ids + KIT.arange(batch, ids)[:, None] * segments, -1)
    old = bare(base[0].reshape((batch * segments, width))) if base else None
    flat = bare(ids.reshape((batch * rows,))), bare(src.reshape((batch * rows, width)))
    out = Operand(_either_way(how, old, *flat, bare(batch * segments)))
    shape = batch, rows if how.reduction == "others" else segments, width
    return [type(call.inputs[0])(bare(out.reshape(shape)), True, False)]


def _one_of(index: Any, *branches: Callable[[], Any]) -> Any:
    from tensorflow.python.ops import cond_v2

    # Left whole, the branch not taken costs nothing, and XLA does not compile it.
    return cond_v2.indexed_case(index, list(branches), lower_using_switch_merge=False)


def _sign_of_life() -> Any:
    """A variable that exists only in a process that has our kernels."""
    return _raw.VarHandleOp(dtype=tf.bool, shape=[], shared_name=NAME)


def _can_reach_kernels() -> bool:
    if tf.executing_eagerly() or is_for_xla() or not tf.compat.v1.executing_eagerly_outside_functions():
        return False
    graph = tf.compat.v1.get_default_graph()
    while graph is not None:
        # A stage of tf.data must have no state, to run in parallel and to be checkpointed.
        if getattr(graph, "name", "").startswith("Dataset_"):
            return False
        graph = getattr(graph, "outer_graph", None)
    return _offer_kernels() is not None


@functools.cache
def _offer_kernels() -> Any:
    try:
        from tensorflow.python.ops import cond_v2, script_ops

        script_ops._py_funcs._funcs[NAME] = _serve
        assert "lower_using_switch_merge" in cond_v2.indexed_case.__code__.co_varnames
    except (ImportError, AttributeError, AssertionError):
        warnings.warn(
            f"samebits cannot call its kernels from a graph of TensorFlow {tf.__version__}: "
            "exact sums there are many times slower, and products are not exact",
            stacklevel=2,
        )
        return None
    with tf.init_scope(), tf.device("/CPU:0"):
        handle = _sign_of_life()
        _raw.AssignVariableOp(resource=handle, value=True)
    return handle


def _serve(request: Any, column: Buffer, ids: Buffer, src: Buffer, base: Buffer | None = None) -> Buffer:
    how = _parsed(np.asarray(request).item())
    try:
        return _others_now(ids, src) if how.reduction == "others" else reduce_now(base, ids, src, len(column), how)
    except IndexError as error:
        # TensorFlow makes this one an InvalidArgumentError, as its own kernels raise.
        raise ValueError(error) from None


@functools.lru_cache(256)
def _parsed(request: bytes) -> Reduce:
    return Reduce(*ast.literal_eval(request.decode()))
