"""Writes a formula's steps in Triton. Each is one IEEE instruction, and none is left for the compiler to choose."""

import struct
from collections.abc import Sequence

import torch

from samebits.kernels.portable.expressions import Formula, Kind, Value
from samebits.kernels.portable.formulas import DOUBLE_FORMULAS, FORMULAS
from samebits.kernels.triton.dense.text import Text

_PATTERNS = {
    "fma": "tl.fma({0}, {1}, {2})",
    "at_least": "tl.where({0} < {1}, {1}, {0})",
    "at_most": "tl.where({0} > {1}, {1}, {0})",
    "where": "tl.where({0}, {1}, {2})",
    "rarely": "tl.where({0}, {1}, {2})",
    "invert": "~{0}",
    "bits": "{0}.to({type}, bitcast=True)",
    "convert": "{0}.to({type})",
}
# Triton's plain forms of these are approximate in float32, and exact in float64.
_BY_WIDTH = {"/": {32: "tl.div_rn({0}, {1})", 64: "{0} / {1}"}, "sqrt": {32: "tl.sqrt_rn({0})", 64: "tl.sqrt({0})"}}


def working_type(name: str, real: torch.dtype) -> torch.dtype:
    """The type that a formula is computed in. A rare one has only float64."""
    return real if name in FORMULAS else torch.float64


def formula_for(name: str, real: torch.dtype) -> Formula:
    return (DOUBLE_FORMULAS if real is torch.float64 else FORMULAS)[name]


def write_formula(text: Text, name: str, real: torch.dtype, groups: Sequence[str]) -> list[str]:
    """Load the inputs, which are the operands after the outputs, and compute. Returns the names of the results."""
    formula = formula_for(name, real)
    by_identity: dict[int, str] = {}
    by_text: dict[str, str] = {}

    def variable_of(value: Value) -> str:
        if id(value) not in by_identity:
            if value.step == "input":
                operand = len(formula.outputs) + int(value.number)
                expression = text.load(operand, along := [group for group in groups if text.moves(operand, group)])
                # The interpreter gives a comparison of scalars the wrong type, so even a number is a tile.
                expression = expression if along else f"tl.broadcast_to({expression}, [1, 1])"
            else:
                width = 64 if real is torch.float64 or value.kind is Kind.DOUBLE else 32
                expression = _expression(value, list(map(variable_of, value.operands)), width)
            if expression not in by_text:
                by_text[expression] = f"v{len(by_text)}"
                text.add(f"{by_text[expression]} = {expression}")
            by_identity[id(value)] = by_text[expression]
        return by_identity[id(value)]

    return list(map(variable_of, formula.outputs))


def _expression(value: Value, operands: list[str], width: int) -> str:
    integer = f"tl.int{width}"
    kind = integer if value.kind is Kind.INT else f"tl.float{width}"
    if value.step == "constant" and value.kind is Kind.INT:
        return f"tl.full([1, 1], {int(value.number)}, {integer})"
    if value.step == "constant":
        # Triton may read a literal as a float32, and drop the sign of a zero.
        bits = int.from_bytes(struct.pack("<f" if width == 32 else "<d", value.number), "little", signed=True)
        return f"tl.full([1, 1], {bits}, {integer}).to({kind}, bitcast=True)"
    if value.step == "negate" and value.kind is not Kind.INT:
        # Some releases of Triton subtract from zero.
        sign = f"tl.full([1, 1], {-(1 << width - 1)}, {integer})"
        return f"({operands[0]}.to({integer}, bitcast=True) ^ {sign}).to({kind}, bitcast=True)"
    if value.step == "negate":
        return f"-{operands[0]}"
    if pattern := _PATTERNS.get(value.step) or _BY_WIDTH.get(value.step, {}).get(width):
        return pattern.format(*operands, type=kind)
    return f" {value.step} ".join(operands)
