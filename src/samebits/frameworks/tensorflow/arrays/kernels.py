"""Runs our CPU kernels on the memory of tensors: at once for eager ones, and through a PyFunc op for a graph."""

from __future__ import annotations

import ast
import functools
import warnings

import numpy as np
import tensorflow as tf

from samebits.frameworks.tensorflow import internals
from samebits.frameworks.tensorflow.arrays.memory import thread_count, uninitialized
from samebits.kernels.codes import Buffer
from samebits.kernels.cpu import primitives, rows
from samebits.kernels.reductions import Reduce, check_fits

# Saved graphs hold this name. It must change with the arguments that `_serve` takes.
_TOKEN = "samebits-kernels-1"
# A graph asks for `product_of_others` as if it were one more reduction.
PRODUCT_OF_OTHERS = Reduce("others")


def reduce_rows(base: Buffer | None, ids: Buffer, src: Buffer, segments: int, how: Reduce) -> Buffer:
    check_fits(segments, src.shape[1] * src.itemsize, how)
    out = uninitialized((segments, src.shape[1]), src.dtype)
    primitives.reduce_into(out, base, ids, src, how, thread_count())
    return out


def product_of_others(ids: Buffer, src: Buffer) -> Buffer:
    out = uninitialized(src.shape, src.dtype)
    rows.product_of_others(out, ids, src, thread_count())
    return out


def is_product_of_others(how: Reduce) -> bool:
    return how.reduction == PRODUCT_OF_OTHERS.reduction


def call_from_graph(how: Reduce, sizer: tf.Tensor, ids: tf.Tensor, src: tf.Tensor, *base: tf.Tensor) -> tf.Tensor:
    """Add an op that calls the kernels. `sizer` is an empty matrix with a row for each segment."""
    request = tf.constant(repr(tuple(how)))
    return tf.raw_ops.PyFuncStateless(input=[request, sizer, ids, src, *base], token=_TOKEN, Tout=[src.dtype])[0]


def are_in_this_process() -> tf.Tensor:
    """Add ops that say whether the process that runs the graph has our kernels."""
    return tf.raw_ops.VarIsInitializedOp(resource=_marker())


def can_call_from_graph() -> bool:
    """Say whether the graph that is being built may hold a call of the kernels."""
    if tf.executing_eagerly() or internals.is_for_xla() or not tf.compat.v1.executing_eagerly_outside_functions():
        return False
    # A stage of tf.data must have no state, to run in parallel and to be checkpointed.
    return not internals.is_for_dataset() and _offer_to_graphs() is not None


def _marker() -> tf.Tensor:
    """Return the handle of a variable that exists only in a process that has our kernels."""
    return tf.raw_ops.VarHandleOp(dtype=tf.bool, shape=[], shared_name=_TOKEN)


@functools.cache
def _offer_to_graphs() -> tf.Tensor | None:
    """Let this process's graphs call the kernels, or warn and return None if this version cannot.

    It returns the marker's handle, which the cache keeps alive.
    """
    try:
        internals.register_py_func(_TOKEN, _serve)
        is_supported = internals.can_keep_case_whole()
    except (ImportError, AttributeError):
        is_supported = False
    if not is_supported:
        warnings.warn(
            f"samebits cannot call its kernels from a graph of TensorFlow {tf.__version__}: "
            "exact sums there are many times slower, and products are not exact",
            stacklevel=2,
        )
        return None
    with tf.init_scope(), tf.device("/CPU:0"):
        handle = _marker()
        tf.raw_ops.AssignVariableOp(resource=handle, value=True)
    return handle


def _serve(request: bytes | Buffer, sizer: Buffer, ids: Buffer, src: Buffer, base: Buffer | None = None) -> Buffer:
    """Answer a running graph's `call_from_graph`."""
    how = _parsed(np.asarray(request).item())
    try:
        return (
            product_of_others(ids, src) if is_product_of_others(how) else reduce_rows(base, ids, src, len(sizer), how)
        )
    except IndexError as error:
        # TensorFlow makes this one an InvalidArgumentError, as its own kernels raise.
        raise ValueError(error) from None


@functools.lru_cache(256)
def _parsed(request: bytes) -> Reduce:
    return Reduce(*ast.literal_eval(request.decode()))
