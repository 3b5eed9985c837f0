"""The exact sums, or the maxima, of a formula's results over some axes.

A result whose terms fit one tile is finished there. Otherwise the tiles meet in atomic sums or maxima of integers,
and a second kernel rounds.
"""

import math
from collections.abc import Sequence
from functools import cache

import torch

from samebits.kernels.triton.dense import digits
from samebits.kernels.triton.dense.formulas import working_type, write_formula
from samebits.kernels.triton.dense.maps import map_formula, walk_tile
from samebits.kernels.triton.dense.operands import Axis, View, axes_of, in_memory_order
from samebits.kernels.triton.dense.text import Pattern, Text, count_of, describe
from samebits.kernels.triton.launch import INTERPRETED, Kernel, blocks, power_of_two_from

_TILE = 1 << 15 if INTERPRETED else 2048
# Where neighbours in memory belong to different results, so many results share a tile.
_FEWEST_ACROSS = 16
_FINISHED = 2048 if INTERPRETED else 32
_FRACTIONS = {torch.float32: 23, torch.float64: 52}
_HELPERS = {
    name: getattr(digits, name) for name in ("sum_rows", "add_rows", "sum_of_words", "greatest_keys", "float_of_key")
}


def reduce_formula(
    name: str, real: torch.dtype, is_sum: bool, shape: Sequence[int], outputs: Sequence[View], inputs: Sequence[View]
) -> None:
    """The inputs broadcast to `shape`. The outputs have its axes, and a size of 1 along those that are reduced."""
    real, views = working_type(name, real), [*outputs, *inputs]
    if not math.prod(shape):
        for output in outputs:
            map_formula("copy", real, [output], [View(0.0 if is_sum else -math.inf)])
        return
    axes = axes_of(shape, views)
    lead = max(range(len(outputs), len(views)), key=lambda at: math.prod(views[at].shape))
    kept = in_memory_order((axis for axis in axes if axis.strides[0]), lead)
    summed = in_memory_order((axis for axis in axes if not axis.strides[0]), lead)
    results, terms = count_of(kept), count_of(summed)
    rows, columns = _tile(kept, summed, lead)
    pattern, values = describe(real, views, {"row": kept, "column": summed})
    programs = blocks(results, rows) * blocks(terms, columns)
    if terms <= columns:
        _whole(name, pattern, is_sum, rows, columns).run(programs, values)
        return
    size = len(outputs) * results * (digits.LEVELS[_FRACTIONS[real]] + 1 if is_sum else 1)
    words = torch.full((size,), 0 if is_sum else -(2**63), dtype=torch.int64, device=values[0].device)
    _in_parts(name, pattern, is_sum, rows, columns).run(programs, [*values, words])
    own_axes = [Axis(size, strides[: len(outputs)]) for size, strides in kept]
    pattern, values = describe(real, outputs, {"row": own_axes})
    rows = min(_FINISHED, power_of_two_from(results)) if INTERPRETED else _FINISHED
    _finishing(pattern, is_sum, rows).run(blocks(results, rows), [*values, words])


def _tile(kept: list[Axis], summed: list[Axis], lead: int) -> tuple[int, int]:
    most_rows, most_columns = power_of_two_from(count_of(kept)), power_of_two_from(count_of(summed))
    is_across = bool(kept and summed) and 0 < abs(kept[-1].strides[lead]) < abs(summed[-1].strides[lead])
    columns = min(most_columns, _TILE // min(most_rows, _FEWEST_ACROSS) if is_across else _TILE)
    return min(most_rows, _TILE // columns), columns


def _write_terms(name: str, pattern: Pattern, is_sum: bool, rows: int, columns: int) -> tuple[Text, list[str]]:
    text, outside = Text(pattern), "0.0" if is_sum else "-float('inf')"
    walk_tile(text, rows, columns)
    results = write_formula(text, name, pattern.real, ("row", "column"))
    return text, [f"tl.where(row_is_inside & column_is_inside, {result}, {outside})" for result in results]


def _words_of(output: int, real: torch.dtype, is_sum: bool) -> str:
    return f"words + {output * (digits.LEVELS[_FRACTIONS[real]] + 1 if is_sum else 1)} * plane + result"


@cache
def _whole(name: str, pattern: Pattern, is_sum: bool, rows: int, columns: int) -> Kernel:
    (text, terms), fraction = _write_terms(name, pattern, is_sum, rows, columns), _FRACTIONS[pattern.real]
    for at, x in enumerate(terms):
        result = f"sum_rows({x}, {fraction})" if is_sum else f"float_of_key(greatest_keys({x}, {fraction}), {fraction})"
        text.store(at, ["row"], f"{result}[:, None]")
    return text.kernel(f"reduce_{name}", **_HELPERS)


@cache
def _in_parts(name: str, pattern: Pattern, is_sum: bool, rows: int, columns: int) -> Kernel:
    (text, terms), fraction = _write_terms(name, pattern, is_sum, rows, columns), _FRACTIONS[pattern.real]
    text.parameters.append("words")
    text.add(f"result = {text.span(f'program // across * {rows}', rows, '')}", "plane = tl.cast(row_count, tl.int64)")
    for at, x in enumerate(terms):
        words = _words_of(at, pattern.real, is_sum)
        text.add(
            f"add_rows({x}, {words}, plane, result < plane, {fraction}, {digits.LEVELS[fraction]})"
            if is_sum
            else f"tl.atomic_max({words}, greatest_keys({x}, {fraction}), mask=result < plane, sem='relaxed')"
        )
    return text.kernel(f"gather_{name}", **_HELPERS)


@cache
def _finishing(pattern: Pattern, is_sum: bool, rows: int) -> Kernel:
    text, fraction = Text(pattern), _FRACTIONS[pattern.real]
    text.parameters.append("words")
    text.add(f"result = {text.span(f'tl.program_id(0).to({text.index}) * {rows}', rows, '')}")
    text.add("plane = tl.cast(row_count, tl.int64)")
    text.walk("row", "result")
    for at in range(len(pattern.types)):
        words = _words_of(at, pattern.real, is_sum)
        text.store(
            at,
            ["row"],
            f"sum_of_words({words}, plane, row_is_inside, {fraction}, {digits.LEVELS[fraction]})"
            if is_sum
            else f"float_of_key(tl.load({words}, mask=row_is_inside, other=0), {fraction})",
        )
    return text.kernel("finish_reduction", **_HELPERS)
