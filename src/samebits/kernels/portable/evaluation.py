"""The slow reference for formulas: each step as one NumPy operation."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from samebits.kernels.codes import Buffer
from samebits.kernels.portable.expressions import Kind, Value
from samebits.kernels.portable.formulas import DOUBLE_FORMULAS, FORMULAS


def _fused_doubles(a: float, b: float, c: float) -> float:
    if not (a and b and math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    (a_top, a_bottom), (b_top, b_bottom), (c_top, c_bottom) = (x.as_integer_ratio() for x in (a, b, c))
    top = a_top * b_top * c_bottom + c_top * a_bottom * b_bottom
    try:
        # Python rounds a quotient of integers once.
        return top / (a_bottom * b_bottom * c_bottom)
    except OverflowError:
        return math.inf if top > 0 else -math.inf


def fused_multiply_add(a: Buffer, b: Buffer, c: Buffer) -> Buffer:
    """a * b + c, rounded once to their type, which is float32 or float64."""
    with np.errstate(all="ignore"):
        if a.dtype == np.float64:
            return np.asarray(np.frompyfunc(_fused_doubles, 3, 1)(a, b, c), np.float64)
        # The product is exact in float64. The sum is rounded to odd there, after which a second rounding does no harm.
        product, addend = a.astype(np.float64) * b, c.astype(np.float64)
        total = np.asarray(product + addend)
        part = total - product
        error = (product - (total - part)) + (addend - part)
        must_move = np.isfinite(total) & (error != 0) & (total.view(np.int64) & 1 == 0)
        return np.where(must_move, np.nextafter(total, np.copysign(np.inf, error)), total).astype(np.float32)


_STEPS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "negate": np.negative,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
    "<<": np.left_shift,
    ">>": np.right_shift,
    "invert": np.invert,
    "fma": fused_multiply_add,
    "sqrt": np.sqrt,
    "where": np.where,
    "rarely": np.where,
    "at_least": lambda x, low: np.where(x < low, low, x),
    "at_most": lambda x, high: np.where(x > high, high, x),
    "convert": np.asarray,
}


_DOUBLE_TYPES = {Kind.FLOAT: "float64", Kind.INT: "int64", Kind.MASK: "bool"}


def evaluate(name: str, *inputs: ArrayLike, in_doubles: bool = False) -> tuple[Buffer, ...]:
    """A formula's results in float32 or float64, for inputs that are rounded to that type and broadcast together."""
    types = _DOUBLE_TYPES if in_doubles else {kind: kind.value for kind in Kind}
    outputs = (DOUBLE_FORMULAS if in_doubles else FORMULAS)[name].outputs
    known: dict[int, Buffer] = {}

    def value_of(value: Value) -> Buffer:
        if id(value) not in known:
            known[id(value)] = np.asarray(compute(value, *map(value_of, value.operands)), types[value.kind])
        return known[id(value)]

    def compute(value: Value, *operands: Buffer) -> Any:
        if value.step == "input":
            return inputs[int(value.number)]
        if value.step == "constant":
            return value.number
        return operands[0].view(types[value.kind]) if value.step == "bits" else _STEPS[value.step](*operands)

    shape = np.broadcast_shapes(*map(np.shape, inputs))
    with np.errstate(all="ignore"):
        return tuple(np.broadcast_to(value_of(output), shape) for output in outputs)
