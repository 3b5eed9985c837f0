"""The special functions. Each is computed in float64 whatever its inputs' type, and is rounded once."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.ops.arithmetic import Operand
from samebits.frameworks.torch.overrides.portable.records import Entry, Kernel, by_formula, covers, elementwise
from samebits.kernels.portable.formulas.special import ZETA_TERMS

_DOUBLE = torch.float64
_NAMESAKES = """
    airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1 erfcx i0e i1 i1e log_ndtr modified_bessel_k0 modified_bessel_k1
    ndtri scaled_modified_bessel_k0 scaled_modified_bessel_k1 spherical_bessel_j0
"""
_POLYGAMMAS = {0: "digamma", 1: "trigamma"}
_LOG_OF_PI = 1.1447298858494002
# a, b, c and d in p[k + 1] = ((a x + b) p[k] - c p[k - 1]) / d, where p[0] is 1 and p[-1] is 0.
_Recurrence = Callable[[int], tuple[int, int, int, int]]
_RECURRENCES: dict[str, _Recurrence] = {
    "chebyshev_polynomial_t": lambda k: (2 if k else 1, 0, 1, 1),
    "chebyshev_polynomial_u": lambda k: (2, 0, 1, 1),
    "chebyshev_polynomial_v": lambda k: (2, 0 if k else -1, 1, 1),
    "chebyshev_polynomial_w": lambda k: (2, 0 if k else 1, 1, 1),
    "shifted_chebyshev_polynomial_t": lambda k: (4, -2, 1, 1) if k else (2, -1, 1, 1),
    "shifted_chebyshev_polynomial_u": lambda k: (4, -2, 1, 1),
    "shifted_chebyshev_polynomial_v": lambda k: (4, -2 if k else -3, 1, 1),
    "shifted_chebyshev_polynomial_w": lambda k: (4, -2 if k else -1, 1, 1),
    "hermite_polynomial_h": lambda k: (2, 0, 2 * k, 1),
    "hermite_polynomial_he": lambda k: (1, 0, k, 1),
    "laguerre_polynomial_l": lambda k: (-1, 2 * k + 1, k, k + 1),
    "legendre_polynomial_p": lambda k: (2 * k + 1, 0, k, k + 1),
}
# Each degree takes a pass over the tensor.
_HIGHEST_DEGREE = 2**16


def in_steps(function: Callable[[torch.dtype, Tensor, Tensor], Tensor | None]) -> Kernel:
    """An elementwise kernel from a function of the result's type and two float64 tensors of the result's shape."""

    def kernel(out: Tensor | None, a: Operand, b: Operand) -> Any:
        # This checks the operands, and has the type and the layout of the result.
        if (result := core.apply("add", None, a, b)) is None:
            return None
        with internals.without_torch_function():
            operands = (core.map("copy", core.empty(result.shape, _DOUBLE), x) for x in (a, b))
            if (exact := function(result.dtype, *operands)) is None:
                return None
            core.map("copy", result, exact)
        return result if out is None else core.apply("copy", out, result)

    return kernel


def _counting(count: int) -> Tensor:
    return torch.arange(count, dtype=_DOUBLE, device="cpu")


def _zeta(dtype: torch.dtype, s: Tensor, q: Tensor) -> Tensor:
    places = _counting(ZETA_TERMS + 1)

    def series(start: Tensor) -> Any:
        return core.sum("zeta_term", _DOUBLE, (-1,), False, s.unsqueeze(-1), start.unsqueeze(-1), places)

    has_negatives = not core.maximum("negate", _DOUBLE, None, False, q).item() <= 0
    reflections = map(series, core.map("zeta_starts", [_DOUBLE] * 3, q)) if has_negatives else (0, 0, 0)
    result: Tensor = core.map("zeta", _DOUBLE, s, q, series(q), *reflections)
    return result


def _high_polygamma(order: int, dtype: torch.dtype, s: Tensor, x: Tensor) -> Any:
    size = float(math.factorial(order)) if order <= 170 else math.inf
    return core.map("multiply", _DOUBLE, _zeta(dtype, s, x), size if order % 2 else -size)


@elementwise("polygamma")
def polygamma(out: Tensor | None, order: int, x: Tensor) -> Any:
    if order in _POLYGAMMAS:
        return core.apply(_POLYGAMMAS[order], out, x)
    return in_steps(partial(_high_polygamma, order))(out, order + 1, x) if order > 0 else None


@elementwise("polygamma_")
def polygamma_in_place(out: Tensor | None, x: Tensor, order: int) -> Any:
    return polygamma(out, order, x)


def _orthogonal_polynomial(recurrence: _Recurrence, dtype: torch.dtype, x: Tensor, degree: Tensor) -> Any:
    highest = max(core.maximum("zero_for_nan", _DOUBLE, None, False, degree).item(), 0)
    if highest > _HIGHEST_DEGREE:
        return None
    both = [torch.zeros_like(x), torch.ones_like(x)]
    for k in range(int(highest)):
        core.map("recurrence", both, *both, x, degree, k, *recurrence(k))
    # PyTorch takes the whole part of a degree, and gives 0 for a negative one.
    return both[1].where(degree > -1, 0)


@covers("mvlgamma", entry=Entry.DIRECT)
def mvlgamma(x: Tensor, p: int) -> Any:
    with internals.without_torch_function():
        if p < 1 or core.kinds((x,)) & core.HAS_OTHERS or x.dtype is torch.bool:
            return None
        terms = core.map("add_scaled", _DOUBLE, x.unsqueeze(-1), _counting(p), -0.5)
        total = core.sum("lgamma", _DOUBLE, (-1,), False, terms)
        dtype = x.dtype if x.is_floating_point() else torch.get_default_dtype()
        return core.map("add", dtype, total, p * (p - 1) * _LOG_OF_PI / 4)


@covers("kaiser_window", "kaiser_window.periodic", "kaiser_window.beta", entry=Entry.DIRECT, alone=True)
def kaiser_window(length: int, is_periodic: bool = True, beta: float = 12, **options: Any) -> Any:
    with internals.without_torch_function():
        if length < 0 or options.get("layout") not in (None, torch.strided):
            return None
        window = torch.empty(length, **{name: x for name, x in options.items() if x is not None})
        if not core.is_ordinary(window) or window.dtype not in core.FLOATS:
            return None
        if length == 1:
            return window.fill_(1)
        return core.map("kaiser", window, _counting(length), length - (not is_periodic), beta)


for _name in _NAMESAKES.split():
    by_formula(_name, f"special_{_name}")
by_formula("i0", "i0", "special_modified_bessel_i0")
by_formula("i1", "special_modified_bessel_i1")
elementwise("special_zeta", "special_zeta.self_scalar", "special_zeta.other_scalar")(in_steps(_zeta))
for _name, _recurrence in _RECURRENCES.items():
    _overloads = (f"special_{_name}{suffix}" for suffix in ("", ".x_scalar", ".n_scalar"))
    elementwise(*_overloads)(in_steps(partial(_orthogonal_polynomial, _recurrence)))
