"""Further ops of PyTorch for `audit --portable`: those whose stock kernels round differently from CPU to CPU."""

import math
from collections.abc import Callable
from types import ModuleType, SimpleNamespace

import numpy as np

from samebits.arrays.adapter import Array
from samebits.audit.cases import Case, Inputs
from samebits.audit.catalogue.dense import softmax
from samebits.audit.op import Op
from samebits.kernels.codes import Buffer

# It is odd, so that a vector loop has a tail, and large enough for PyTorch to share it among threads.
_COUNT = 70_001
_erf = np.vectorize(math.erf, otypes=[np.float64])


def _elementwise(name: str, reference: Callable[[Buffer], Buffer], low: float = -4.0) -> Op:
    """Return the record of a function of one argument, which is tried on values from `low` to 4."""

    def compute(torch: ModuleType, a: SimpleNamespace) -> Array:
        return (getattr(torch, name, None) or getattr(torch.nn.functional, name))(a.x)

    return Op(
        name,
        cases=lambda make: [Case("many values", x=make.between(low, 4.0, _COUNT))],
        reference=lambda a: reference(a.x),
        gradients=("x",),
        rows=("x", "result"),
        torch=(name, compute),
    )


def _sigmoid(x: Buffer) -> Buffer:
    return np.asarray(1 / (1 + np.exp(-x)))


def _three_arrays(make: Inputs) -> list[Case]:
    return [Case("many values", x=make.normal(_COUNT), y=make.normal(_COUNT), z=make.normal(_COUNT))]


def _sequences(make: Inputs) -> list[Case]:
    shape = 8, 4, 37, 24
    return [Case("many sequences", q=make.normal(*shape), k=make.normal(*shape), v=make.normal(*shape))]


def _attended(a: SimpleNamespace) -> Buffer:
    return np.asarray(softmax(a.q @ a.k.swapaxes(-1, -2) / math.sqrt(a.q.shape[-1])) @ a.v)


OPS = [
    _elementwise("exp", np.exp),
    _elementwise("log", np.log, low=0.1),
    _elementwise("sqrt", np.sqrt, low=0.1),
    _elementwise("sin", np.sin),
    _elementwise("tanh", np.tanh),
    _elementwise("sigmoid", _sigmoid),
    _elementwise("silu", lambda x: x * _sigmoid(x)),
    _elementwise("softplus", lambda x: np.log1p(np.exp(x))),
    _elementwise("gelu", lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2),
    Op(
        "addcmul",
        cases=_three_arrays,
        reference=lambda a: a.x + 0.3 * a.y * a.z,
        gradients=("x", "y", "z"),
        torch=("addcmul", lambda torch, a: torch.addcmul(a.x, a.y, a.z, value=0.3)),
    ),
    Op(
        "lerp",
        cases=_three_arrays,
        reference=lambda a: a.x + a.z * (a.y - a.x),
        gradients=("x", "y", "z"),
        torch=("lerp", lambda torch, a: torch.lerp(a.x, a.y, a.z)),
    ),
    Op(
        "attention",
        cases=_sequences,
        reference=_attended,
        gradients=("q", "k", "v"),
        rows=("q", "k", "v", "result"),
        torch=(
            "F.scaled_dot_product_attention",
            lambda torch, a: torch.nn.functional.scaled_dot_product_attention(a.q, a.k, a.v),
        ),
    ),
]
