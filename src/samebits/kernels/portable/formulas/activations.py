"""The activations and their gradients, with ATen's choices at kinks. The exact GELU is with the error functions."""

from samebits.kernels.portable.expressions import (
    Value,
    at_least,
    at_most,
    by_type,
    fma,
    formula,
    where,
)
from samebits.kernels.portable.formulas.exponentials import (
    exp,
    exp_of_small,
    expm1,
    log1p_of_fraction,
    negative_magnitude,
)

# The sigmoid of x * (linear + cubic * x**2) is (1 + tanh) / 2 in GELU's approximation.
_GELU_LINEAR = 1.5957691216057308
_GELU_CUBIC = _GELU_LINEAR * 0.044715


@formula
def relu(x: Value) -> Value:
    return at_least(x, 0)


@formula
def threshold(x: Value, limit: Value, value: Value) -> Value:
    return where(x <= limit, value, x)


@formula
def threshold_backward(gradient: Value, x: Value, limit: Value) -> Value:
    return where(x <= limit, 0, gradient)


@formula
def hardtanh(x: Value, low: Value, high: Value) -> Value:
    return at_most(at_least(x, low), high)


@formula
def hardtanh_backward(gradient: Value, x: Value, low: Value, high: Value) -> Value:
    return where((x <= low) | (x >= high), 0, gradient)


@formula
def leaky_relu(x: Value, slope: Value) -> Value:
    return where(x > 0, x, x * slope)


@formula
def leaky_relu_backward(gradient: Value, x: Value, slope: Value) -> Value:
    return where(x > 0, gradient, gradient * slope)


@formula
def prelu_backward(gradient: Value, x: Value, slope: Value) -> tuple[Value, Value]:
    return leaky_relu_backward(gradient, x, slope), where(x > 0, 0, gradient * x)


@formula
def hardsigmoid(x: Value) -> Value:
    return at_most(at_least(x + 3, 0), 6) * (1 / 6)


@formula
def hardsigmoid_backward(gradient: Value, x: Value) -> Value:
    return where(abs(x) < 3, gradient * (1 / 6), 0)


@formula
def hardswish(x: Value) -> Value:
    return x * hardsigmoid(x)


@formula
def hardswish_backward(gradient: Value, x: Value) -> Value:
    return where(x <= -3, 0, where(x < 3, gradient * ((x + 1.5) * (1 / 3)), gradient))


@formula
def shrink_backward(gradient: Value, x: Value, width: Value) -> Value:
    return where(abs(x) <= width, 0, gradient)


@formula
def hardshrink(x: Value, width: Value) -> Value:
    return shrink_backward(x, x, width)


@formula
def softshrink(x: Value, width: Value) -> Value:
    return x - hardtanh(x, -width, width)


@formula
def elu(x: Value, alpha: Value, scale: Value, input_scale: Value) -> Value:
    return where(x > 0, x * scale, expm1(at_most(x, 0) * input_scale) * (alpha * scale))


@formula
def elu_backward(gradient: Value, x: Value, alpha: Value, scale: Value, input_scale: Value) -> Value:
    return gradient * where(x <= 0, exp(at_most(x, 0) * input_scale) * (alpha * scale * input_scale), scale)


@formula
def elu_backward_from_result(gradient: Value, y: Value, alpha: Value, scale: Value, input_scale: Value) -> Value:
    return gradient * where(y <= 0, fma(alpha, scale, y) * input_scale, scale)


@formula
def sigmoid_backward(gradient: Value, y: Value) -> Value:
    return gradient * fma(-y, y, y)


@formula
def tanh_backward(gradient: Value, y: Value) -> Value:
    return gradient * fma(-y, y, 1)


def _decay(x: Value) -> Value:
    return exp_of_small(negative_magnitude(x))


def _sigmoid_and_slope(x: Value) -> tuple[Value, Value]:
    small = _decay(x)
    large = 1 / (1 + small)
    return where(x < 0, small * large, large), small * large * large


@formula
def glu(x: Value, gate: Value) -> Value:
    small = _decay(gate)
    return where(gate < 0, x * small, x) / (1 + small)


@formula
def glu_backward(gradient: Value, x: Value, gate: Value) -> tuple[Value, Value]:
    opening, slope = _sigmoid_and_slope(gate)
    return gradient * opening, gradient * x * slope


@formula
def silu(x: Value) -> Value:
    return glu(x, x)


@formula
def silu_backward(gradient: Value, x: Value) -> Value:
    opening, slope = _sigmoid_and_slope(x)
    return gradient * fma(x, slope, opening)


def _gelu_gate(x: Value) -> Value:
    return x * fma(x * x, _GELU_CUBIC, _GELU_LINEAR)


@formula
def gelu_tanh(x: Value) -> Value:
    return glu(x, _gelu_gate(x))


@formula
def gelu_tanh_backward(gradient: Value, x: Value) -> Value:
    opening, slope = _sigmoid_and_slope(_gelu_gate(x))
    return gradient * fma(x * slope, fma(x * x, 3 * _GELU_CUBIC, _GELU_LINEAR), opening)


@formula
def softplus(x: Value, beta: Value, limit: Value) -> Value:
    scaled = x * beta
    return where(scaled > limit, x, (at_least(scaled, 0) + log1p_of_fraction(_decay(scaled))) / beta)


@formula
def softplus_backward(gradient: Value, x: Value, beta: Value, limit: Value) -> Value:
    return where(x * beta > limit, gradient, glu(gradient, x * beta))


@formula
def log_sigmoid(x: Value) -> tuple[Value, Value]:
    """With the buffer that PyTorch's own gradient reads, should it run after the mode is turned off."""
    return at_most(x, -0.0) - log1p_of_fraction(_decay(x)), _decay(x)


@formula
def log_sigmoid_backward(gradient: Value, x: Value) -> Value:
    return glu(gradient, -x)


@formula
def mish(x: Value) -> Value:
    """tanh(softplus(x)) is n / (n + 2), where n is e * (e + 2) and e is exp(x). From 20 on it is 1."""
    e = exp_of_small(at_most(x, 20))
    n = fma(e, e, 2 * e)
    return x * (n / (n + 2))


@formula
def mish_backward(gradient: Value, x: Value) -> Value:
    x = at_most(x, by_type(20, 24))
    e = exp_of_small(x)
    n = fma(e, e, 2 * e)
    return gradient * (fma(4 * x, fma(e, e, e) / (n + 2), n) / (n + 2))
