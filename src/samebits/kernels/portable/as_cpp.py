"""Writes each formula as a loop over vectors. The build runs this file as a script, with the two paths to write."""

import itertools
import math
import sys
from collections import ChainMap
from pathlib import Path
from types import ModuleType

if __name__ == "__main__":
    # The package's own start imports the kernels, which are not built yet.
    sys.modules["samebits"] = ModuleType("samebits")
    sys.modules["samebits"].__path__ = [str(Path(__file__).parents[2])]

from samebits.kernels.portable.expressions import Formula, Kind, Value
from samebits.kernels.portable.formulas import DOUBLE_FORMULAS, FORMULAS

_TYPES = {Kind.FLOAT: "Floats", Kind.DOUBLE: "Wide", Kind.INT: "Ints", Kind.MASK: "Mask"}
_PATTERNS = {
    "fma": "fused({0}, {1}, {2})",
    "sqrt": "square_root({0})",
    "at_least": "at_least({0}, {1})",
    "at_most": "at_most({0}, {1})",
    "where": "choose({0}, {1}, {2})",
    "negate": "-{0}",
    "invert": "~{0}",
    "bits": "{type}({0})",
    "convert": "__builtin_convertvector({0}, {type})",
}
# AVX-512's names for a comparison of floats and of integers.
_COMPARISONS = {
    "<": "_CMP_LT_OQ, _MM_CMPINT_LT",
    "<=": "_CMP_LE_OQ, _MM_CMPINT_LE",
    ">": "_CMP_GT_OQ, _MM_CMPINT_NLE",
    ">=": "_CMP_GE_OQ, _MM_CMPINT_NLT",
    "==": "_CMP_EQ_OQ, _MM_CMPINT_EQ",
    "!=": "_CMP_NEQ_UQ, _MM_CMPINT_NE",
}


class _Loop:
    """The statements of one loop's body. Equal steps get one statement."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._numbers = itertools.count()
        # The names in scope, by the identity of their values and by their text.
        self._names: ChainMap[int | str, str] = ChainMap()

    def name_of(self, value: Value) -> str:
        if id(value) not in self._names:
            self._names[id(value)] = self._branch(value) if value.step == "rarely" else self._declare(value)
        return self._names[id(value)]

    def _declare(self, value: Value) -> str:
        text = f"{_TYPES[value.kind]} @ = {_expression(value, [self.name_of(x) for x in value.operands])};"
        if text not in self._names:
            self._names[text] = f"v{next(self._numbers)}"
            self.lines.append(text.replace("@", self._names[text]))
        return self._names[text]

    def _branch(self, value: Value) -> str:
        mask, chosen, otherwise = value.operands
        condition, usual, name = self.name_of(mask), self.name_of(otherwise), f"v{next(self._numbers)}"
        self.lines += [f"{_TYPES[value.kind]} {name} = {usual};", f"if (__builtin_expect(any({condition}), 0)) {{"]
        self._names = self._names.new_child()
        rare = self.name_of(chosen)
        self._names = self._names.parents
        self.lines += [f"{name} = choose({condition}, {rare}, {name});", "}"]
        return name


def _expression(value: Value, operands: list[str]) -> str:
    kind = _TYPES[value.kind]
    if value.step == "input":
        return f"load(in{value.number})"
    if value.step == "constant":
        # Subtracting zero keeps the sign of a zero.
        return f"{_literal(value)} - {kind}{{}}"
    if value.step in _PATTERNS:
        return _PATTERNS[value.step].format(*operands, type=kind)
    if value.step in _COMPARISONS:
        return f"COMPARE({operands[0]}, {value.step}, {operands[1]}, {_COMPARISONS[value.step]})"
    if value.kind is Kind.INT and value.step in ("+", "-", "*", "<<"):
        return f"Ints(Unsigneds({operands[0]}) {value.step} Unsigneds({operands[1]}))"
    return f" {value.step} ".join(operands)


def _literal(value: Value) -> str:
    if value.kind is Kind.INT:
        return f"Integer({int(value.number) % 2**64}u)"
    number = float(value.number)
    text = '__builtin_nan("")' if math.isnan(number) else number.hex().replace("inf", "__builtin_inf()")
    return f"Real({text})" if value.kind is Kind.FLOAT else text


def _function(name: str, formula: Formula) -> tuple[str, int]:
    """A formula's C++ function, and how many steps it has."""
    loop, inputs = _Loop(), range(formula.inputs)
    results = [loop.name_of(output) for output in formula.outputs]
    lines = [
        f"static void loop_{name}(const Real* const* in, const int* steps, Real* const* out, Index count) {{",
        *(f"const Real* in{i} = in[{i}]; const Index step{i} = steps[{i}];" for i in inputs),
        *(f"Real* out{i} = out[{i}];" for i in range(len(results))),
        "for (Index at = 0; at < count; at += width) {",
        *loop.lines,
        *(f"store(out{i} + at, {result});" for i, result in enumerate(results)),
        *(f"in{i} += step{i};" for i in inputs),
        "}}",
    ]
    return "\n".join(lines), len(loop.lines)


def source(formulas: dict[str, Formula], table: str) -> str:
    """The loops, and a table of them that has a place for every formula and ends with an empty entry."""
    functions, entries = [], []
    for name, (inputs, outputs) in DOUBLE_FORMULAS.items():
        text, steps = _function(name, formulas[name]) if name in formulas else ("", 0)
        functions.append(text)
        entries.append(f'{{"{name}", {inputs}, {len(outputs)}, {steps}, {f"loop_{name}" if text else "nullptr"}}},')
    return "\n".join([*functions, f"const Formula<Real> {table}[] = {{", *entries, "{}};", ""])


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(source(FORMULAS, "FORMULA_TABLE"))
    Path(sys.argv[2]).write_text(source(DOUBLE_FORMULAS, "DOUBLE_FORMULA_TABLE"))
