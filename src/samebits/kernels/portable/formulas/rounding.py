"""Rounding to integers, and divisions with an integer quotient."""

from samebits.kernels.portable.expressions import (
    Value,
    by_type,
    formula,
    or_in_doubles,
    rarely,
    to_double,
    to_float,
    where,
)
from samebits.kernels.portable.formulas.arithmetic import with_sign_of
from samebits.kernels.portable.formulas.doubles import powers as twins


def nearest(x: Value) -> Value:
    """The nearest integer, and the even one at a tie."""
    size, whole = abs(x), by_type(2**23, 2**52)
    return with_sign_of(where(size < whole, size + whole - whole, size), x)


def nearest_double(x: Value) -> Value:
    """`nearest` for a double below 2**51."""
    return x + (3 << 51) - (3 << 51)


def floor(x: Value) -> Value:
    whole = nearest(x)
    return where(whole > x, whole - 1, whole)


@formula
def round_to_fraction(x: Value, denominator: Value) -> Value:
    return nearest(x * denominator) / denominator


@formula
def round_to_multiple(x: Value, unit: Value) -> Value:
    return nearest(x / unit) * unit


def _long_division(a: Value, b: Value, digits: int) -> Value:
    """a less the nearest multiple of b, exactly, for a quotient of up to `digits` bits."""
    rest = to_double(a)
    # 28 bits of the quotient at a time, since their product with b is exact in a double.
    for place in reversed(range(0, digits, 28)):
        unit = to_double(b) * 2**place
        rest = rest - nearest_double(rest / unit) * unit
    return to_float(rest)


@or_in_doubles(twins.centered_remainder)
def _centered_remainder(size: Value, unit: Value) -> Value:
    return rarely(size > unit * 2**28, _long_division(size, unit, 280), _long_division(size, unit, 28))


@formula
def fmod(a: Value, b: Value) -> Value:
    size, unit = abs(a), abs(b)
    rest = _centered_remainder(size, unit)
    return with_sign_of(where(size < unit, size, where(rest < 0, rest + unit, rest)), a)


def _has_wrong_sign(rest: Value, b: Value) -> Value:
    return (rest != 0) & ((rest < 0) ^ (b < 0))


@formula
def remainder(a: Value, b: Value) -> Value:
    rest = fmod(a, b)
    return where(_has_wrong_sign(rest, b), rest + b, rest)


@formula
def floor_divide(a: Value, b: Value) -> Value:
    """As Python divides: the quotient that goes with `remainder`."""
    rest = fmod(a, b)
    quotient = (a - rest) / b
    quotient = where(_has_wrong_sign(rest, b), quotient - 1, quotient)
    whole = floor(quotient)
    whole = where(quotient == 0, with_sign_of(0, a / b), where(quotient - whole > 0.5, whole + 1, whole))
    return where(b == 0, a / b, whole)


@formula
def trunc_divide(a: Value, b: Value) -> Value:
    quotient = a / b
    return with_sign_of(floor(abs(quotient)), quotient)
