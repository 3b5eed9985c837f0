"""The activations and their gradients."""

from typing import Any

from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import apply
from samebits.frameworks.torch.overrides.portable.records import by_formula, covers, elementwise

_GELUS = {"none": "gelu", "tanh": "gelu_tanh"}
_GELU_GRADIENTS = {"none": "gelu_backward", "tanh": "gelu_tanh_backward"}

for _name in ("threshold", "sigmoid", "silu", "mish", "hardsigmoid", "hardswish"):
    by_formula(_name)
    by_formula(f"{_name}_backward")
for _name in ("relu", "tanh_backward", "hardtanh_backward", "softplus_backward"):
    by_formula(_name)
by_formula("leaky_relu", "_prelu_kernel")
by_formula("shrink_backward", "hardshrink_backward", "softshrink_backward")


@elementwise("hardtanh")
def hardtanh(out: Tensor | None, x: Tensor, low: float = -1, high: float = 1) -> Any:
    return apply("hardtanh", out, x, low, high)


@elementwise("leaky_relu")
def leaky_relu(out: Tensor | None, x: Tensor, slope: float = 0.01) -> Any:
    return apply("leaky_relu", out, x, slope)


@elementwise("leaky_relu_backward")
def leaky_relu_backward(out: Tensor | None, gradient: Tensor, x: Tensor, slope: float, is_result: bool) -> Any:
    return None if is_result and slope < 0 else apply("leaky_relu_backward", out, gradient, x, slope)


@covers("_prelu_kernel_backward")
def prelu_backward(gradient: Tensor, x: Tensor, slope: Tensor) -> Any:
    return tuple(core.map("prelu_backward", [x.dtype, x.dtype], gradient, x, slope))


@elementwise("hardshrink")
def hardshrink(out: Tensor | None, x: Tensor, width: float = 0.5) -> Any:
    return apply("hardshrink", out, x, width)


@elementwise("softshrink")
def softshrink(out: Tensor | None, x: Tensor, width: float = 0.5) -> Any:
    return apply("softshrink", out, x, width) if width >= 0 else None


@elementwise("elu")
def elu(out: Tensor | None, x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    return apply("elu", out, x, alpha, scale, input_scale)


@elementwise("celu")
def celu(out: Tensor | None, x: Tensor, alpha: float = 1) -> Any:
    return elu(out, x, alpha, 1, 1 / alpha) if alpha else None


@elementwise("elu_backward")
def elu_backward(
    out: Tensor | None, gradient: Tensor, alpha: float, scale: float, input_scale: float, is_result: bool, x: Tensor
) -> Any:
    if is_result and alpha < 0:
        return None
    formula = "elu_backward_from_result" if is_result else "elu_backward"
    return apply(formula, out, gradient, x, alpha, scale, input_scale)


@elementwise("gelu")
def gelu(out: Tensor | None, x: Tensor, *, approximate: str = "none") -> Any:
    return apply(_GELUS[approximate], out, x) if approximate in _GELUS else None


@elementwise("gelu_backward")
def gelu_backward(out: Tensor | None, gradient: Tensor, x: Tensor, *, approximate: str = "none") -> Any:
    return apply(_GELU_GRADIENTS[approximate], out, gradient, x) if approximate in _GELUS else None


@elementwise("softplus")
def softplus(out: Tensor | None, x: Tensor, beta: float = 1, limit: float = 20) -> Any:
    return apply("softplus", out, x, beta, limit)


@covers("log_sigmoid_forward")
def log_sigmoid(x: Tensor) -> Any:
    return tuple(core.map("log_sigmoid", [x.dtype, x.dtype], x))


@elementwise("log_sigmoid_backward")
def log_sigmoid_backward(out: Tensor | None, gradient: Tensor, x: Tensor, buffer: Tensor) -> Any:
    return apply("log_sigmoid_backward", out, gradient, x)


@covers("glu")
def glu(x: Tensor, axis: int = -1) -> Any:
    return core.map("glu", x.dtype, *x.chunk(2, axis))


@covers("glu_backward")
def glu_backward(gradient: Tensor, x: Tensor, axis: int) -> Any:
    result = core.empty(x.shape, x.dtype)
    core.map("glu_backward", list(result.chunk(2, axis)), gradient, *x.chunk(2, axis))
    return result
