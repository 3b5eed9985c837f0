"""Softmax cross-entropy."""

import math

from samebits.arrays.adapter import Adapter, Array
from samebits.arrays.sizes import cannot_broadcast, shapes_differ
from samebits.ops._public import public
from samebits.tfops._arguments import TfArguments, working_type
from samebits.tfops._lookup import look_up


def _read_logits(args: TfArguments, logits: Array) -> Array:
    (logits,) = args.arrays_of_one_type(logits=logits, floating=True)
    if logits.ndim == 0:
        raise ValueError(f"{args.op}: logits must have an axis of classes, but it is a scalar")
    return logits


@public
def softmax_cross_entropy_with_logits(labels: Array, logits: Array, axis: int = -1) -> Array:
    """`-sum(labels * log(softmax(logits)))` along `axis`. A class with label 0 adds nothing, even at a logit of -inf.

    The gradient is the true one, whether or not the labels sum to 1.

    >>> softmax_cross_entropy_with_logits([0.5, 0.5, 0.0], [1.0, 1.0, -float("inf")])
    array(0.69314718)
    """
    args = TfArguments("softmax_cross_entropy_with_logits", logits, labels)
    logits = _read_logits(args, logits)
    labels = args.real_array("labels", labels, working_type(args.adapter.type_name(logits)))
    (axis,) = args.axes("axis", args.static_integer("axis", axis), logits, "logits")
    if (
        labels.ndim != logits.ndim
        or labels.shape[axis] != logits.shape[axis]
        or any(map(cannot_broadcast, labels.shape, logits.shape))
    ):
        raise ValueError(
            f"{args.op}: labels has shape {tuple(labels.shape)}, but logits has shape {tuple(logits.shape)}"
        )
    return args.run(_dense, labels, logits, axis=axis)


def _dense(labels: Array, logits: Array, *, adapter: Adapter, axis: int) -> Array:
    """Return the cross-entropy for labels that give each class a probability."""
    dense, kind = adapter.dense, adapter.type_name(logits)
    labels, logits = (adapter.moveaxis(adapter.astype(x, working_type(kind)), axis, -1) for x in (labels, logits))
    logs = logits if logits.shape[-1] == 0 else dense.log_softmax(logits)
    found = dense.sum(labels * logs, -1)
    if dense.may_be_true(found != found):
        # The NaN may be a label of 0 times a logarithm of -inf, which must count as 0.
        found = dense.sum(labels * adapter.xp.where((labels == 0) & (logs == -math.inf), 0, logs), -1)
    return adapter.astype(0 - found, kind)


@public
def sparse_softmax_cross_entropy_with_logits(labels: Array, logits: Array) -> Array:
    """`-log(softmax(logits))` along the last axis, at the class that each integer of `labels` names.

    >>> sparse_softmax_cross_entropy_with_logits([0, 2], [[1000.0, 0.0, 0.0], [1000.0, 0.0, 0.0]])
    array([   0., 1000.])
    """
    args = TfArguments("sparse_softmax_cross_entropy_with_logits", logits, labels)
    logits, labels = _read_logits(args, logits), args.index("labels", labels)
    if shapes_differ(tuple(labels.shape), tuple(logits.shape[:-1])):
        raise ValueError(
            f"{args.op}: labels has shape {tuple(labels.shape)}, but must have that of logits, {tuple(logits.shape)}, "
            "without the last axis"
        )
    if logits.shape[-1] < 1:
        raise ValueError(f"{args.op}: logits has shape {tuple(logits.shape)}, with no classes")
    labels = args.adapter.index_step("within", labels, logits.shape[-1:], args.op, "labels")
    return args.run(_sparse, labels, logits)


def _sparse(labels: Array, logits: Array, *, adapter: Adapter) -> Array:
    """Return the cross-entropy for labels that each name one class."""
    kind, last = adapter.type_name(logits), labels.ndim
    logs = adapter.dense.log_softmax(adapter.astype(logits, working_type(kind)))
    found = 0 - look_up(logs, labels, adapter=adapter, start=last, stop=last + 1, batch=last, may_stray=True)
    # Where nothing can be raised, a label out of range shows as it does on TensorFlow's GPU.
    return adapter.astype(found if adapter.is_concrete(labels) else adapter.xp.where(labels < 0, math.nan, found), kind)
