"""The language of formulas: steps that give the same bits on any IEEE machine.

A formula is a Python function of `Value`s. Calling it records its steps, from which `as_cpp.py` writes the vector loops
and `evaluation.py` computes the reference. The build runs this module, so it imports only the standard library.

Each formula is recorded twice: for float32, and for float64. In the second recording a float is a double, an integer
has 64 bits, and a function that is marked with `or_in_doubles` gives way to its twin.

A formula must not let a NaN's sign or payload reach a result that is not a NaN.
"""

from __future__ import annotations

import functools
import inspect
import struct
from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple, TypeVar, cast


class Kind(Enum):
    # The names are the types in the recording for float32.
    FLOAT = "float32"
    # For the few steps that need more digits. It has +, -, * and / alone, since wide comparisons vectorize badly.
    DOUBLE = "float64"
    # It wraps around.
    INT = "int32"
    MASK = "bool"


_NUMBERS = (Kind.FLOAT, Kind.DOUBLE, Kind.INT)
_ORDERED = (Kind.FLOAT, Kind.INT)
_LOGICAL = (Kind.INT, Kind.MASK)
_is_in_doubles = False
_Choice = TypeVar("_Choice")


def in_doubles() -> bool:
    """Whether the formula is being recorded for float64."""
    return _is_in_doubles


def by_type(for_float32: _Choice, for_float64: _Choice) -> _Choice:
    """A constant that depends on the recording."""
    return for_float64 if in_doubles() else for_float32


def sign_bit() -> int:
    return 1 << by_type(31, 63)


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
        return from_bits(bits(self) & (sign_bit() - 1))

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value: use where()")


Operand = Value | float


def constant(number: float, kind: Kind = Kind.FLOAT) -> Value:
    if kind is Kind.DOUBLE and in_doubles():
        kind = Kind.FLOAT
    if kind is Kind.FLOAT and not in_doubles():
        (number,) = struct.unpack("f", struct.pack("f", number))
    elif kind is Kind.INT:
        if not isinstance(number, int):
            raise TypeError(f"{number} is not an integer")
        number = (number + sign_bit()) % (2 * sign_bit()) - sign_bit()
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
    if x.kind is Kind.FLOAT and in_doubles():
        return x
    return _step("convert", (Kind.INT, Kind.DOUBLE), x, gives=Kind.FLOAT)


def to_double(x: Value) -> Value:
    return x if in_doubles() else _step("convert", (Kind.FLOAT,), x, gives=Kind.DOUBLE)


class Formula(NamedTuple):
    inputs: int
    outputs: tuple[Value, ...]


FORMULAS: dict[str, Formula] = {}
# The recordings for float64. A formula that is here alone serves float32 too, and its results are rounded once.
DOUBLE_FORMULAS: dict[str, Formula] = {}
_Function = TypeVar("_Function", bound=Callable[..., Value | tuple[Value, ...]])


def _record(function: _Function, table: dict[str, Formula]) -> _Function:
    global _is_in_doubles
    name, count = function.__name__.removesuffix("_"), len(inspect.signature(function).parameters)
    _is_in_doubles = table is DOUBLE_FORMULAS
    try:
        result = function(*(Value("input", Kind.FLOAT, number=position) for position in range(count)))
    finally:
        _is_in_doubles = False
    outputs = result if isinstance(result, tuple) else (result,)
    if name in table or any(output.kind is not Kind.FLOAT for output in outputs):
        raise TypeError(f"the formula {name} needs a name of its own, and results that are floats")
    table[name] = Formula(count, outputs)
    return function


def formula(function: _Function) -> _Function:
    """Give a function from floats to floats a kernel for each type, under its name less any trailing underscore."""
    return double_formula(_record(function, FORMULAS))


def double_formula(function: _Function) -> _Function:
    """The same for a rare function, which is computed in float64 whatever its inputs' type."""
    return _record(function, DOUBLE_FORMULAS)


def or_in_doubles(twin: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Mark a function whose steps suit float32 alone. In the recording for float64, `twin` is called in its place."""

    def mark(function: _Function) -> _Function:
        @functools.wraps(function)
        def either(*operands: Any) -> Any:
            return (twin if in_doubles() else function)(*operands)

        return cast(_Function, either)

    return mark
