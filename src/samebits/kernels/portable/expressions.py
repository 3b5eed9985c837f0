"""The language of formulas: steps that give the same bits on any IEEE machine.

A formula is a Python function of `Value`s. Calling it records its steps, from which `as_cpp.py` writes the vector loops
and `evaluation.py` computes the reference. The build runs this module, so it imports only the standard library.

A formula must not let a NaN's sign or payload reach a result that is not a NaN.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple, TypeVar


class Kind(Enum):
    FLOAT = "float32"
    # For the few steps that need more digits. It has +, -, * and / alone, since wide comparisons vectorize badly.
    DOUBLE = "float64"
    # It wraps around.
    INT = "int32"
    MASK = "bool"


_NUMBERS = (Kind.FLOAT, Kind.DOUBLE, Kind.INT)
_ORDERED = (Kind.FLOAT, Kind.INT)
_LOGICAL = (Kind.INT, Kind.MASK)


def _step(name: str, kinds: tuple[Kind, ...], *operands: Operand, gives: Kind | None = None) -> Value:
    """One step on operands of one kind. A number is rounded to the kind of the others."""
    found = {operand.kind for operand in operands if isinstance(operand, Value)} or {kinds[0]}
    if len(found) > 1 or not found <= set(kinds):
        raise TypeError(f"{name} cannot take {' and '.join(sorted(kind.value for kind in found))}")
    kind = found.pop()
    values = tuple(x if isinstance(x, Value) else constant(x, kind) for x in operands)
    return Value(name, gives or kind, values)


def _binary(name: str, kinds: tuple[Kind, ...], gives: Kind | None = None) -> Callable[[Value, Operand], Value]:
    return lambda a, b: _step(name, kinds, a, b, gives=gives)


def _reflected(name: str, kinds: tuple[Kind, ...]) -> Callable[[Value, Operand], Value]:
    return lambda a, b: _step(name, kinds, b, a)


class Value:
    """The result of one step. Each operator rounds once, and `>>` keeps the sign."""

    def __init__(self, step: str, kind: Kind, operands: tuple[Value, ...] = (), number: float = 0) -> None:
        # `number` is a constant's value, or an input's position.
        self.step, self.kind, self.operands, self.number = step, kind, operands, number

    __add__, __radd__ = _binary("+", _NUMBERS), _reflected("+", _NUMBERS)
    __sub__, __rsub__ = _binary("-", _NUMBERS), _reflected("-", _NUMBERS)
    __mul__, __rmul__ = _binary("*", _NUMBERS), _reflected("*", _NUMBERS)
    __truediv__, __rtruediv__ = _binary("/", _NUMBERS[:2]), _reflected("/", _NUMBERS[:2])
    __lt__, __le__ = _binary("<", _ORDERED, Kind.MASK), _binary("<=", _ORDERED, Kind.MASK)
    __gt__, __ge__ = _binary(">", _ORDERED, Kind.MASK), _binary(">=", _ORDERED, Kind.MASK)
    __and__, __or__, __xor__ = _binary("&", _LOGICAL), _binary("|", _LOGICAL), _binary("^", _LOGICAL)
    __lshift__: Callable[[Value, int], Value] = _binary("<<", (Kind.INT,))
    __rshift__: Callable[[Value, int], Value] = _binary(">>", (Kind.INT,))

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return _step("==", _ORDERED, self, other, gives=Kind.MASK)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return _step("!=", _ORDERED, self, other, gives=Kind.MASK)

    def __neg__(self) -> Value:
        return _step("negate", _NUMBERS, self)

    def __invert__(self) -> Value:
        return _step("invert", _LOGICAL, self)

    def __abs__(self) -> Value:
        return from_bits(bits(self) & 0x7FFFFFFF)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value: use where()")


Operand = Value | float


def constant(number: float, kind: Kind = Kind.FLOAT) -> Value:
    if kind is Kind.FLOAT:
        (number,) = struct.unpack("f", struct.pack("f", number))
    elif kind is Kind.INT:
        if not isinstance(number, int):
            raise TypeError(f"{number} is not an integer")
        number = (number + 2**31) % 2**32 - 2**31
    else:
        number = float(number)
    return Value("constant", kind, number=number)


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """a * b + c, rounded once."""
    return _step("fma", (Kind.FLOAT,), a, b, c)


def sqrt(x: Value) -> Value:
    return _step("sqrt", (Kind.FLOAT,), x)


def at_least(x: Value, low: Operand) -> Value:
    """`where(x < low, low, x)` in one step. A NaN stays."""
    return _step("at_least", (Kind.FLOAT,), x, low)


def at_most(x: Value, high: Operand) -> Value:
    """`where(x > high, high, x)` in one step. A NaN stays."""
    return _step("at_most", (Kind.FLOAT,), x, high)


def where(mask: Value, chosen: Operand, otherwise: Operand) -> Value:
    both = _step("where", _ORDERED, chosen, otherwise)
    return Value("where", both.kind, (*_step("where", (Kind.MASK,), mask).operands, *both.operands))


def rarely(mask: Value, chosen: Value, otherwise: Operand) -> Value:
    """The same as `where`, but a kernel computes `chosen` only for vectors that need it."""
    both = where(mask, chosen, otherwise)
    return Value("rarely", both.kind, both.operands)


def bits(x: Value) -> Value:
    return _step("bits", (Kind.FLOAT,), x, gives=Kind.INT)


def from_bits(x: Value) -> Value:
    return _step("bits", (Kind.INT,), x, gives=Kind.FLOAT)


def to_float(x: Value) -> Value:
    """An integer or a double, rounded to the nearest float."""
    return _step("convert", (Kind.INT, Kind.DOUBLE), x, gives=Kind.FLOAT)


def to_double(x: Value) -> Value:
    return _step("convert", (Kind.FLOAT,), x, gives=Kind.DOUBLE)


class Formula(NamedTuple):
    inputs: int
    outputs: tuple[Value, ...]


FORMULAS: dict[str, Formula] = {}
_Function = TypeVar("_Function", bound=Callable[..., Value | tuple[Value, ...]])


def formula(function: _Function) -> _Function:
    """Give a function from floats to floats a kernel, under its name less any trailing underscore."""
    name, count = function.__name__.removesuffix("_"), function.__code__.co_argcount
    result = function(*(Value("input", Kind.FLOAT, number=position) for position in range(count)))
    outputs = result if isinstance(result, tuple) else (result,)
    if name in FORMULAS or any(output.kind is not Kind.FLOAT for output in outputs):
        raise TypeError(f"the formula {name} needs a name of its own, and results that are floats")
    FORMULAS[name] = Formula(count, outputs)
    return function
