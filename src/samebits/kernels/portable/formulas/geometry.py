"""Distances between points, and Householder's reflections."""

import math

from samebits.kernels.portable.expressions import (
    Value,
    at_least,
    bits,
    constant,
    fma,
    formula,
    from_bits,
    in_doubles,
    sqrt,
    where,
)
from samebits.kernels.portable.formulas.arithmetic import with_sign_of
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


@formula
def binade(x: Value) -> Value:
    """The greatest normal power of two that is at most |x|, or else the least."""
    return at_least(from_bits(bits(x) & bits(constant(math.inf))), 1 / 2 ** (1022 if in_doubles() else 126))


@formula
def householder(head: Value, squares: Value, unit: Value) -> tuple[Value, Value, Value]:
    """R's diagonal element, minus LAPACK's tau, and the divisor of the tail. The tail is in units."""
    scaled = head / unit
    length = with_sign_of(sqrt(fma(scaled, scaled, squares)), head)
    is_done = squares == 0
    return (
        where(is_done, head, -length * unit),
        where(is_done, 0, -(scaled + length) / length),
        where(is_done, 1, scaled + length),
    )
