"""Elementwise sums, products, quotients and extremes."""

from functools import partial
from typing import Any

from torch import Tensor

from samebits.frameworks.torch.overrides.portable.core import apply, apply_mixed
from samebits.frameworks.torch.overrides.portable.ops import sparse
from samebits.frameworks.torch.overrides.portable.records import by_formula, elementwise

# A tensor or a number.
Operand = Any

elementwise("mul.Tensor")(partial(apply_mixed, "multiply"))
elementwise("div.Tensor")(partial(apply_mixed, "divide"))
by_formula("magnitude", "abs")
by_formula("lerp", "lerp.Scalar", "lerp.Tensor")
by_formula("maximum", "maximum", "clamp_min", "clamp_min.Tensor")
by_formula("minimum", "minimum", "clamp_max", "clamp_max.Tensor")
for _name in ("reciprocal", "sqrt", "rsqrt"):
    by_formula(_name)


@elementwise("add.Tensor")
def add(out: Tensor | None, a: Operand, b: Operand, *, alpha: float = 1) -> Any:
    if alpha.__class__ is bool:
        return None
    result = apply_mixed("add", out, a, b) if alpha == 1 else apply("add_scaled", out, a, b, alpha)
    return sparse.add(out, a, b, alpha) if result is None else result


@elementwise("sub.Tensor")
def sub(out: Tensor | None, a: Operand, b: Operand, *, alpha: float = 1) -> Any:
    # PyTorch refuses to subtract bools, which `apply_mixed` would take.
    if bool in (alpha.__class__, a.__class__, b.__class__):
        return None
    return apply("subtract", out, a, b) if alpha == 1 else apply("add_scaled", out, a, b, -alpha)


@elementwise("rsub.Tensor", "rsub.Scalar")
def rsub(out: Tensor | None, a: Operand, b: Operand, alpha: float = 1) -> Any:
    return sub(out, b, a, alpha=alpha)


@elementwise("addcmul")
def addcmul(out: Tensor | None, x: Tensor, a: Tensor, b: Tensor, *, value: float = 1) -> Any:
    return apply("addcmul", out, x, a, b, value)


@elementwise("addcdiv")
def addcdiv(out: Tensor | None, x: Tensor, a: Tensor, b: Tensor, *, value: float = 1) -> Any:
    return apply("addcdiv", out, x, a, b, value)


@elementwise("clamp", "clamp.Tensor")
def clamp(out: Tensor | None, x: Tensor, low: Operand = None, high: Operand = None) -> Any:
    if low is None or high is None:
        return apply("minimum", out, x, high) if low is None else apply("maximum", out, x, low)
    return apply("clamp", out, x, low, high)
