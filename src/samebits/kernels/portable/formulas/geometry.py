"""Distances between points."""

from samebits.kernels.portable.expressions import (
    Value,
    formula,
    where,
)
from samebits.kernels.portable.formulas.choices import sign
from samebits.kernels.portable.formulas.powers import pow_


@formula
def gap(a: Value, b: Value) -> Value:
    return abs(a - b)


@formula
def power_of_gap(a: Value, b: Value, p: Value) -> Value:
    return where(a == b, 0, pow_(gap(a, b), p))


@formula
def manhattan_backward(grad: Value, a: Value, b: Value) -> Value:
    return grad * sign(a - b)


@formula
def euclidean_backward(grad: Value, a: Value, b: Value, distance: Value) -> Value:
    return where(distance == 0, 0, grad * ((a - b) / distance))


@formula
def minkowski_backward(grad: Value, a: Value, b: Value, distance: Value, p: Value) -> Value:
    return where((a == b) | (distance == 0), 0, manhattan_backward(grad, a, b) * pow_(gap(a, b) / distance, p - 1))
