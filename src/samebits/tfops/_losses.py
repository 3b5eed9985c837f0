"""The weighted losses of `tf.compat.v1.losses`."""

import math
from collections.abc import Callable, Sequence

from samebits.arrays.adapter import Adapter, Array
from samebits.arrays.sizes import cannot_broadcast, shapes_differ
from samebits.ops._public import public
from samebits.tfops._arguments import TfArguments, working_type

_DEFAULT = "sum_by_nonzero_weights"
_REDUCTIONS = "none", "sum", "mean", "sum_over_batch_size", _DEFAULT

# Gives each element's loss from the labels, the predictions and one parameter, such as Huber's delta.
_ElementLoss = Callable[[Array, Array, float, Adapter], Array]


@public
def absolute_difference(labels: Array, predictions: Array, weights: Array = 1.0, *, reduction: str = _DEFAULT) -> Array:
    """`abs(predictions - labels)`, weighted and reduced.

    `weights` is a scalar, or has the labels' rank and broadcasts to them. `reduction` is "none", "sum", or a sum
    divided by that of the weights ("mean"), by the number of labels ("sum_over_batch_size") or by the number whose
    weight is not zero ("sum_by_nonzero_weights"). A division by zero gives 0.

    >>> absolute_difference([1.0, 2.0, 3.0], [2.0, 2.0, 7.0], [1.0, 1.0, 0.0])
    array(0.5)
    """
    args = TfArguments("absolute_difference", predictions, labels, weights)
    return _regression(args, _absolute, 0.0, labels, predictions, weights, reduction)


def _absolute(labels: Array, predictions: Array, _: float, adapter: Adapter) -> Array:
    return adapter.dense.absolute(predictions - labels)


@public
def huber_loss(
    labels: Array, predictions: Array, weights: Array = 1.0, delta: float = 1.0, *, reduction: str = _DEFAULT
) -> Array:
    """Half the squared error up to `delta`, and linear beyond it, weighted and reduced as in `absolute_difference`.

    >>> huber_loss([0.0, 0.0], [0.5, 3.0], reduction="none")
    array([0.125, 2.5  ])
    """
    args = TfArguments("huber_loss", predictions, labels, weights)
    if (delta := args.number("delta", delta)) < 0:
        raise ValueError(f"huber_loss: delta is {delta}, but it cannot be negative")
    return _regression(args, _huber, delta, labels, predictions, weights, reduction)


def _huber(labels: Array, predictions: Array, delta: float, adapter: Adapter) -> Array:
    error = predictions - labels
    inner = adapter.dense.clipped(error, -delta, delta)
    return inner * (error - inner * 0.5)


@public
def sigmoid_cross_entropy(
    labels: Array, logits: Array, weights: Array = 1.0, label_smoothing: float = 0.0, *, reduction: str = _DEFAULT
) -> Array:
    """The cross-entropy of `labels` and `sigmoid(logits)`, weighted and reduced as in `absolute_difference`.

    `label_smoothing` moves the labels that share of the way to one half.

    >>> sigmoid_cross_entropy([1, 0], [0.0, 1000.0], reduction="none").round(3).tolist()
    [0.693, 1000.0]
    """
    args = TfArguments("sigmoid_cross_entropy", logits, labels, weights)
    if not 0 <= (smoothing := args.number("label_smoothing", label_smoothing)) <= 1:
        raise ValueError(f"sigmoid_cross_entropy: label_smoothing is {smoothing}, but must be from 0 to 1")
    (logits,) = args.arrays_of_one_type(logits=logits, floating=True)
    kind = args.adapter.type_name(logits)
    return _weighted(args, _sigmoid, smoothing, kind, labels, "logits", logits, weights, reduction)


def _sigmoid(labels: Array, logits: Array, smoothing: float, adapter: Adapter) -> Array:
    if smoothing:
        labels = labels * (1 - smoothing) + 0.5 * smoothing
    # With `max` and `abs` in place of this constant, the derivatives at 0 would be wrong.
    side = adapter.astype(logits >= 0, adapter.type_name(logits))
    return logits * (side - labels) + adapter.xp.log1p(adapter.xp.exp(logits * (1 - 2 * side)))


def _regression(
    args: TfArguments,
    loss: _ElementLoss,
    parameter: float,
    labels: Array,
    predictions: Array,
    weights: Array,
    reduction: str,
) -> Array:
    """Compute a loss of predictions: in float32, as TensorFlow does, unless they are float64."""
    if isinstance(predictions, (int, float, list, tuple)):
        (predictions,) = args.arrays_of_one_type(predictions=predictions, floating=True)
    kind = "float64" if args.adapter.type_name(args.array("predictions", predictions)) == "float64" else "float32"
    return _weighted(args, loss, parameter, kind, labels, "predictions", predictions, weights, reduction)


def _weighted(
    args: TfArguments,
    loss: _ElementLoss,
    parameter: float,
    kind: str,
    labels: Array,
    name: str,
    values: Array,
    weights: Array,
    reduction: str,
) -> Array:
    """Check the arguments that all these losses share, and compute one with a result of type `kind`.

    `values` are the predictions or the logits, and `name` says which.
    """
    # TensorFlow's constants spell these with a prefix.
    if isinstance(reduction, str):
        reduction = reduction.removeprefix("weighted_")
    reduction, wide = args.one_of("reduction", reduction, _REDUCTIONS), working_type(kind)
    values, labels = args.real_array(name, values, wide), args.real_array("labels", labels, wide)
    if shapes_differ(labels.shape, values.shape):
        raise ValueError(
            f"{args.op}: labels has shape {tuple(labels.shape)}, but {name} has shape {tuple(values.shape)}"
        )
    weights = None if type(weights) in (int, float) and weights == 1 else args.real_array("weights", weights, wide)
    if weights is not None and not _can_weigh(weights.shape, values.shape):
        raise ValueError(
            f"{args.op}: weights has shape {tuple(weights.shape)}, but must be a scalar, or have the rank of labels "
            f"and broadcast to its shape, {tuple(labels.shape)}"
        )
    return args.run(_loss, labels, values, weights, loss=loss, parameter=parameter, reduction=reduction, kind=kind)


def _can_weigh(weights_shape: Sequence[int], shape: Sequence[int]) -> bool:
    """Whether weights are a scalar, or have the rank of `shape` and broadcast to it."""
    if len(weights_shape) == 0:
        return True
    return len(weights_shape) == len(shape) and not any(map(cannot_broadcast, weights_shape, shape))


def _loss(
    labels: Array,
    values: Array,
    weights: Array | None,
    *,
    adapter: Adapter,
    loss: _ElementLoss,
    parameter: float,
    reduction: str,
    kind: str,
) -> Array:
    """Weigh each element's loss, and reduce them. No weights means that all are 1."""
    dense, xp, count = adapter.dense, adapter.xp, math.prod(values.shape)
    losses = dense.by_rows(
        lambda some_labels, some_values: loss(some_labels, some_values, parameter, adapter), labels, values
    )
    if weights is not None:
        losses = losses * weights
    if reduction in ("none", "sum"):
        return adapter.astype(losses if reduction == "none" else dense.sum(losses), kind)
    if weights is None or reduction == "sum_over_batch_size":
        return adapter.astype(dense.sum(losses) / dense.max_size(count, 1), kind)
    present = weights if reduction == "mean" else adapter.astype(weights != 0, adapter.type_name(weights))
    divisor = dense.sum(present) * (count // dense.max_size(math.prod(weights.shape), 1))
    return adapter.astype(xp.where(divisor == 0, 0, dense.sum(losses) / xp.where(divisor == 0, 1, divisor)), kind)
