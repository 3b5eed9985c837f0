"""Functions that choose among their inputs."""

import math

from samebits.kernels.portable.expressions import (
    Value,
    formula,
    where,
)
from samebits.kernels.portable.formulas.arithmetic import maximum, minimum


@formula
def fmax(a: Value, b: Value) -> Value:
    return where(a != a, b, where(b != b, a, maximum(a, b)))


@formula
def fmin(a: Value, b: Value) -> Value:
    return where(a != a, b, where(b != b, a, minimum(a, b)))


@formula
def heaviside(x: Value, at_zero: Value) -> Value:
    return where(x == 0, at_zero, where(x > 0, 1, 0))


@formula
def sign(x: Value) -> Value:
    return where(x > 0, 1, where(x < 0, -1, 0))


@formula
def nan_to_num(x: Value, nan: Value, positive: Value, negative: Value) -> Value:
    return where(x != x, nan, where(x == math.inf, positive, where(x == -math.inf, negative, x)))
