"""The losses of `samebits.tfops`."""

from collections.abc import Callable
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from samebits.arrays.adapter import Array
from samebits.audit.cases import TENSORFLOW, Case, Inputs, floats, integers
from samebits.audit.catalogue.dense import softmax
from samebits.audit.op import Op
from samebits.kernels.codes import Buffer


def _weighted_cases(name: str, make: Inputs) -> list[Case]:
    def case(about: str, *shape: int, **more: Any) -> Case:
        labels = make.between(0, 1, *shape)
        # No error is near zero, where `abs` has a kink.
        return Case(
            about, labels=labels, **{name: labels + make.between(0.1, 3, *shape) * np.sign(make.normal(*shape))}, **more
        )

    return [
        case("many values", 4096, 16),
        case("a mean by weights", 3, 2, weights=floats([2], [0], [0.5]), reduction="mean", stock=TENSORFLOW),
        case("all weights zero", 2, weights=floats(0, 0), reduction="sum_by_nonzero_weights", stock=TENSORFLOW),
    ]


def _reduced(losses: Callable[[SimpleNamespace], Buffer], a: SimpleNamespace) -> Buffer:
    """Return the weighted mean of the losses, or 0 if all weights are zero."""
    weights = np.broadcast_to(getattr(a, "weights", 1.0), a.labels.shape)
    divisor = weights.sum() if getattr(a, "reduction", "") == "mean" else np.count_nonzero(weights)
    return np.asarray((losses(a) * weights).sum() / (divisor or np.inf))


def _weighted(op: str, name: str, losses: Callable[[SimpleNamespace], Buffer], in_torch: str) -> Op:
    """Return the record of a weighted loss. `name` names its predictions, and `in_torch` the loss in PyTorch."""

    def in_tensorflow(tf: ModuleType, a: SimpleNamespace) -> Array:
        reduction = "weighted_" + getattr(a, "reduction", "sum_by_nonzero_weights")
        loss = getattr(tf.compat.v1.losses, op)
        return loss(a.labels, getattr(a, name), getattr(a, "weights", 1.0), reduction=reduction, loss_collection=None)

    return Op(
        op,
        cases=partial(_weighted_cases, name),
        reference=partial(_reduced, losses),
        gradients=("labels", name),
        rows=("labels", name),
        torch=(f"F.{in_torch}", lambda torch, a: getattr(torch.nn.functional, in_torch)(getattr(a, name), a.labels)),
        tensorflow=(f"v1.losses.{op}", in_tensorflow),
    )


def _huber(a: SimpleNamespace) -> Buffer:
    error: Buffer = abs(a.predictions - a.labels)
    return np.where(error <= 1, error**2 / 2, error - 0.5)


def _negative_log_softmax(logits: Buffer) -> Buffer:
    return np.asarray(np.logaddexp.reduce(logits, -1, keepdims=True) - logits)


def _softmax_cases(make: Inputs) -> list[Case]:
    return [
        Case("many rows", labels=softmax(make.normal(512, 100)), logits=make.normal(512, 100)),
        Case("extreme logits", labels=floats([0, 1, 0]), logits=floats([1000, 0, -1000])),
        Case("labels that do not sum to 1", labels=floats([1, 2]), logits=floats([0.5, 1]), stock=("torch",)),
        Case("a masked class", labels=floats([0.5, 0.5, 0]), logits=floats([1, 2, -np.inf]), stock=()),
    ]


def _cross_entropy_in_torch(torch: ModuleType, a: SimpleNamespace) -> Array:
    return torch.nn.functional.cross_entropy(a.logits, a.labels, reduction="none")


OPS = [
    _weighted("absolute_difference", "predictions", lambda a: abs(a.predictions - a.labels), "l1_loss"),
    _weighted("huber_loss", "predictions", _huber, "huber_loss"),
    _weighted(
        "sigmoid_cross_entropy",
        "logits",
        lambda a: np.logaddexp(0, a.logits) - a.logits * a.labels,
        "binary_cross_entropy_with_logits",
    ),
    Op(
        "softmax_cross_entropy_with_logits",
        cases=_softmax_cases,
        reference=lambda a: (a.labels * np.where(a.labels == 0, 0, _negative_log_softmax(a.logits))).sum(-1),
        gradients=("logits",),
        rows=("labels", "logits", "result"),
        torch=("F.cross_entropy", _cross_entropy_in_torch),
        tensorflow=(
            "nn.softmax_cross_entropy_with_logits",
            lambda tf, a: tf.nn.softmax_cross_entropy_with_logits(**vars(a)),
        ),
    ),
    Op(
        "sparse_softmax_cross_entropy_with_logits",
        cases=lambda make: [
            Case("many rows", labels=make.ids(100, 512), logits=make.normal(512, 100)),
            Case("extreme logits", labels=integers(1, 2), logits=floats([1000, 0, -1000], [-1000, 0, 1000])),
        ],
        reference=lambda a: np.take_along_axis(_negative_log_softmax(a.logits), a.labels[:, None], 1)[:, 0],
        gradients=("logits",),
        rows=("labels", "logits", "result"),
        torch=("F.cross_entropy", _cross_entropy_in_torch),
        tensorflow=(
            "nn.sparse_softmax_cross_entropy_with_logits",
            lambda tf, a: tf.nn.sparse_softmax_cross_entropy_with_logits(**vars(a)),
        ),
    ),
]
