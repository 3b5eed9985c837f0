"""The steps of the fused optimizers."""

from samebits.kernels.portable.expressions import Value, fma, formula, sqrt
from samebits.kernels.portable.formulas.arithmetic import addcdiv, addcmul, lerp


@formula
def adam_update(
    weight: Value, mean: Value, square: Value, shrink: Value, correction: Value, eps: Value, step: Value
) -> Value:
    return addcdiv(weight * shrink, mean, sqrt(square) / correction + eps, step)


@formula
def adam(
    weight: Value,
    grad: Value,
    mean: Value,
    square: Value,
    shrink: Value,
    mean_rate: Value,
    square_decay: Value,
    square_rate: Value,
    correction: Value,
    eps: Value,
    step: Value,
) -> tuple[Value, Value, Value]:
    """The new weight and moments, by the very steps of `torch.optim.AdamW` in its plain form."""
    mean, square = lerp(mean, grad, mean_rate), addcmul(square * square_decay, grad, grad, square_rate)
    return adam_update(weight, mean, square, shrink, correction, eps, step), mean, square


@formula
def momentum(buffer: Value, decay: Value, grad: Value, rate: Value) -> Value:
    return fma(grad, rate, buffer * decay)
