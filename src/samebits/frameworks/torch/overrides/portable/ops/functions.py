"""The elementary functions, powers, and divisions that round."""

import math
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import apply
from samebits.frameworks.torch.overrides.portable.ops.arithmetic import Operand
from samebits.frameworks.torch.overrides.portable.records import Entry, by_formula, covers, elementwise

_NAMESAKES = """
    exp exp2 expm1 log log2 log10 log1p logaddexp logaddexp2 sin cos tan sinc asin acos atan atan2 hypot sinh cosh tanh
    asinh acosh atanh erf erfc erfinv lgamma digamma fmax fmin heaviside
"""
# As in PyTorch, the roots differ from C's `pow` at -0 and -inf.
_SIMPLE_POWERS = {
    2: "square",
    1: "copy",
    3: "cube",
    0: "one",
    0.5: "sqrt",
    -0.5: "rsqrt",
    -1: "reciprocal",
    -2: "inverse_square",
}
_DIVISIONS = {None: "divide", "floor": "floor_divide", "trunc": "trunc_divide"}

for _name in _NAMESAKES.split():
    by_formula(_name)
by_formula("pow", "pow.Tensor_Tensor", "pow.Scalar")
by_formula("ldexp", "ldexp.Tensor")
by_formula("xlogy", "xlogy.Tensor", "xlogy.Scalar_Self", "xlogy.Scalar_Other")
by_formula("xlog1py", "special_xlog1py", "special_xlog1py.self_scalar", "special_xlog1py.other_scalar")
by_formula("entr", "special_entr")
by_formula("sign", "sign", "sgn")
# PyTorch's vector loops call SLEEF's `fmod`, which is undefined for quotients above 1e38, and its tails call libm's.
by_formula("fmod", "fmod.Tensor", "fmod.Scalar")
by_formula("remainder", "remainder.Tensor", "remainder.Scalar", "remainder.Scalar_Tensor")
by_formula("floor_divide", "floor_divide", "floor_divide.Scalar")


@elementwise("pow.Tensor_Scalar")
def power(out: Tensor | None, x: Tensor, exponent: float) -> Any:
    if exponent in _SIMPLE_POWERS and exponent.__class__ is not complex:
        return apply(_SIMPLE_POWERS[exponent], out, x)
    return apply("pow", out, x, exponent)


@elementwise("div.Tensor_mode")
def divide(out: Tensor | None, a: Operand, b: Operand, *, rounding_mode: str | None) -> Any:
    return apply(_DIVISIONS[rounding_mode], out, a, b) if rounding_mode in _DIVISIONS else None


@elementwise("round.decimals")
def round_to_decimals(out: Tensor | None, x: Tensor, *, decimals: int) -> Any:
    unit = float(10 ** abs(decimals)) if abs(decimals) <= 308 else math.inf
    return apply("round_to_multiple" if decimals < 0 else "round_to_fraction", out, x, unit)


@elementwise("logit")
def logit(out: Tensor | None, x: Tensor, eps: float | None = None) -> Any:
    return apply("logit", out, x) if eps is None or eps < 0 else apply("logit_clamped", out, x, eps)


@elementwise("logit_backward")
def logit_backward(out: Tensor | None, gradient: Tensor, x: Tensor, eps: float | None = None) -> Any:
    return apply("logit_backward", out, gradient, x, -1 if eps is None else eps)


@covers("nan_to_num", entry=Entry.CHECKED)
def nan_to_num(x: Tensor, nan: float | None = None, posinf: float | None = None, neginf: float | None = None) -> Any:
    largest = torch.finfo(x.dtype).max
    pairs = (nan, 0), (posinf, largest), (neginf, -largest)
    return core.map("nan_to_num", x.dtype, x, *(default if given is None else given for given, default in pairs))
