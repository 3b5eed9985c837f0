"""Layer, group and batch normalization."""

from samebits.kernels.portable.expressions import Value, fma, formula, sqrt


@formula
def squared_difference(a: Value, b: Value) -> Value:
    return (a - b) * (a - b)


@formula
def inverse_deviation(squares: Value, count: Value, eps: Value) -> Value:
    return 1 / sqrt(squares / count + eps)


@formula
def normalize(x: Value, mean: Value, inverse: Value, weight: Value, bias: Value) -> Value:
    return fma((x - mean) * inverse, weight, bias)


@formula
def moving_average(old: Value, total: Value, count: Value, momentum: Value) -> Value:
    return fma(momentum, total / count, (1 - momentum) * old)


@formula
def parameter_gradient_terms(grad: Value, x: Value, mean: Value, inverse: Value) -> tuple[Value, Value]:
    """Their sums are the gradients of the weight and of the bias."""
    return grad * ((x - mean) * inverse), grad


@formula
def input_gradient_terms(grad: Value, x: Value, mean: Value, inverse: Value, weight: Value) -> tuple[Value, Value]:
    return parameter_gradient_terms(grad * weight, x, mean, inverse)


@formula
def normalize_backward(
    grad: Value, x: Value, mean: Value, inverse: Value, weight: Value, along: Value, level: Value
) -> Value:
    """`along` and `level` are the means of `input_gradient_terms`."""
    return fma((mean - x) * inverse, along, grad * weight - level) * inverse


@formula
def product_over(a: Value, b: Value, count: Value) -> Value:
    return a * b / count


@formula
def multiply_both(x: Value, first: Value, second: Value) -> Value:
    return x * first * second
