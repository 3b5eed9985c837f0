"""The incomplete gamma functions, and the gradients of gamma and Dirichlet samples. See `formulas/integrals.py`."""

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.ops.special import in_steps
from samebits.frameworks.torch.overrides.portable.records import covers, elementwise

_DOUBLE = torch.float64


class _Rule(NamedTuple):
    """Gauss and Legendre's quadrature, out to where the density has fallen by the factor exp(depth)."""

    depth: int
    # The positive zeros of Legendre's polynomial, and their weights on an interval of length 1.
    zeros: tuple[float, ...]
    weights: tuple[float, ...]


# fmt: off
_COARSE = _Rule(
    18,
    (0.1252334085114689, 0.3678314989981802, 0.5873179542866175, 0.7699026741943047, 0.9041172563704749,
     0.9815606342467192),
    (0.12457352290670139, 0.1167462682691774, 0.10158371336153296, 0.08003916427167311, 0.05346966299765921,
     0.023587668193255914),
)
_FINE = _Rule(
    36,
    (0.06405689286260563, 0.1911188674736163, 0.3150426796961634, 0.4337935076260451, 0.5454214713888396,
     0.6480936519369755, 0.7401241915785544, 0.820001985973903, 0.8864155270044011, 0.9382745520027328,
     0.9747285559713095, 0.9951872199970213),
    (0.06396909767337608, 0.06291872817341415, 0.060835236463901696, 0.0577528340268628, 0.05372213505798282,
     0.04880932605205694, 0.04309508076597664, 0.03667324070554015, 0.02964929245771839, 0.022138719408709904,
     0.014265694314466832, 0.0061706148999936),
)
# fmt: on


def _integrals(family: str, dtype: torch.dtype, *arguments: Tensor) -> list[Tensor]:
    """The sums of a family's terms, in float64. They are added in the order of the nodes."""
    rule = _FINE if dtype is _DOUBLE else _COARSE
    reach = core.map(f"{family}_reach", _DOUBLE, *arguments, rule.depth)
    sums = [torch.zeros_like(reach), torch.zeros_like(reach)]
    for zero, weight in zip(rule.zeros, rule.weights, strict=True):
        core.map(f"{family}_terms", sums, *sums, *arguments, reach, zero, weight)
    return sums


def _incomplete_gamma(side: int, dtype: torch.dtype, a: Tensor, x: Tensor) -> Any:
    mass, _ = _integrals("gamma", dtype, a, x)
    return core.map("incomplete_gammas", [_DOUBLE, _DOUBLE], a, x, mass)[side]


elementwise("igamma")(in_steps(partial(_incomplete_gamma, 0)))
elementwise("igammac")(in_steps(partial(_incomplete_gamma, 1)))


@covers("_standard_gamma_grad")
def gamma_gradient(shapes: Tensor, x: Tensor) -> Any:
    return core.map("gamma_velocity", x.dtype, shapes, x, *_integrals("gamma", x.dtype, shapes, x))


@covers("_dirichlet_grad")
def dirichlet_gradient(x: Tensor, shapes: Tensor, total: Tensor) -> Any:
    return core.map("beta_velocity", x.dtype, x, shapes, total, *_integrals("beta", x.dtype, x, shapes, total))
