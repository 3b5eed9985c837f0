"""Elementwise ops on complex numbers. A real operand is one whose imaginary part is +0.

`apply_complex` declines an input of None, so a step that is declined makes the whole kernel decline.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import apply_complex
from samebits.frameworks.torch.overrides.portable.ops.arithmetic import Operand
from samebits.frameworks.torch.overrides.portable.records import Entry, by_formula, covers_complex

elementwise = partial(covers_complex, entry=Entry.ELEMENTWISE)

by_formula("real_angle", "angle")
# PyTorch's own is safe for real numbers, but the op has to come to us for complex ones.
by_formula("negate", "neg")
elementwise("neg")(partial(apply_complex, "complex_negate"))
elementwise("abs")(partial(apply_complex, "hypot"))
elementwise("angle")(partial(apply_complex, "complex_angle"))
elementwise("sgn")(partial(apply_complex, "complex_sign"))
elementwise("expm1")(partial(apply_complex, "complex_expm1"))
exp = elementwise("exp")(partial(apply_complex, "complex_exp"))
log = elementwise("log")(partial(apply_complex, "complex_log"))
sqrt = elementwise("sqrt")(partial(apply_complex, "complex_sqrt"))
multiply = elementwise("mul.Tensor")(partial(apply_complex, "complex_multiply"))
divide = elementwise("div.Tensor")(partial(apply_complex, "complex_divide"))


def _are_complex(*operands: Operand) -> bool:
    """Whether no tensor is real. Where one is, PyTorch's checks come first, and the kernel then gets it as complex."""
    return all(x.is_complex() for x in operands if isinstance(x, Tensor))


def _scaled(x: Operand, factor: complex, beside: Operand) -> Any:
    if factor.__class__ is bool or (factor != 1 and not _are_complex(x, beside)):
        return None
    if factor == 1:
        return x
    return multiply(None, x if isinstance(x, Tensor) else beside.new_full((), x), factor)


@elementwise("add.Tensor")
def add(out: Tensor | None, a: Operand, b: Operand, *, alpha: complex = 1) -> Any:
    return apply_complex("complex_add", out, a, _scaled(b, alpha, a))


@elementwise("sub.Tensor")
def sub(out: Tensor | None, a: Operand, b: Operand, *, alpha: complex = 1) -> Any:
    return apply_complex("complex_subtract", out, a, _scaled(b, alpha, a))


@elementwise("rsub.Tensor", "rsub.Scalar")
def rsub(out: Tensor | None, a: Operand, b: Operand, alpha: complex = 1) -> Any:
    return sub(out, b, a, alpha=alpha)


@elementwise("div.Tensor_mode")
def divide_unrounded(out: Tensor | None, a: Operand, b: Operand, *, rounding_mode: str | None) -> Any:
    return None if rounding_mode else divide(out, a, b)


@elementwise("addcmul")
def addcmul(out: Tensor | None, x: Tensor, a: Tensor, b: Tensor, *, value: complex = 1) -> Any:
    return add(out, x, multiply(None, _scaled(a, value, b), b))


@elementwise("addcdiv")
def addcdiv(out: Tensor | None, x: Tensor, a: Tensor, b: Tensor, *, value: complex = 1) -> Any:
    return add(out, x, divide(None, _scaled(a, value, b), b))


@elementwise("lerp.Scalar", "lerp.Tensor")
def lerp(out: Tensor | None, start: Tensor, end: Tensor, weight: Operand) -> Any:
    return apply_complex("complex_lerp", out, start, end, weight) if _are_complex(start, end, weight) else None


@elementwise("reciprocal")
def reciprocal(out: Tensor | None, x: Tensor) -> Any:
    return divide(out, 1, x)


@elementwise("rsqrt")
def rsqrt(out: Tensor | None, x: Tensor) -> Any:
    return divide(out, 1, sqrt(None, x))


_SIMPLE_POWERS: dict[complex, Any] = {
    0: lambda out, x: add(out, torch.zeros_like(x), 1),
    1: lambda out, x: apply_complex("scale_parts", out, x, 1 + 1j),
    2: lambda out, x: multiply(out, x, x),
    3: lambda out, x: multiply(out, multiply(None, x, x), x),
    -1: reciprocal,
    -2: lambda out, x: divide(out, 1, multiply(None, x, x)),
    0.5: sqrt,
    -0.5: rsqrt,
}


@elementwise("pow.Tensor_Tensor", "pow.Tensor_Scalar", "pow.Scalar")
def power(out: Tensor | None, base: Operand, exponent: Operand) -> Any:
    if not _are_complex(base, exponent):
        return None
    if not isinstance(exponent, Tensor) and exponent in _SIMPLE_POWERS:
        return _SIMPLE_POWERS[exponent](out, base)
    return exp(
        out, multiply(None, exponent, log(None, base if isinstance(base, Tensor) else exponent.new_full((), base)))
    )


@covers_complex("polar")
def polar(out: Tensor, size: Tensor, angle: Tensor) -> Any:
    core.map("polar", [out.real, out.imag], size, angle)
    return out
