"""A formula on broadcast operands. Each element is read and written by one program, so an output may be an input."""

import math
from collections.abc import Sequence
from functools import cache

import torch

from samebits.kernels.triton.dense.formulas import working_type, write_formula
from samebits.kernels.triton.dense.operands import View, axes_of, in_memory_order
from samebits.kernels.triton.dense.text import Pattern, Text, count_of, describe
from samebits.kernels.triton.launch import INTERPRETED, Kernel, blocks, power_of_two_from

_TILE = 1 << 15 if INTERPRETED else 1024
# Lines of other lengths waste less of a narrower tile.
_MOST_COLUMNS = 128


def map_formula(name: str, real: torch.dtype, outputs: Sequence[View], inputs: Sequence[View]) -> None:
    if not math.prod(shape := outputs[0].shape):
        return
    views = [*outputs, *inputs]
    axes = in_memory_order(axes_of(shape, views), 0)
    groups = {"row": axes[:-1], "column": axes[-1:]}
    lines, length = map(count_of, groups.values())
    columns = min(power_of_two_from(length), _MOST_COLUMNS if lines > 1 else _TILE)
    rows = _TILE // columns if lines > 1 else 1
    if INTERPRETED:
        rows = min(rows, power_of_two_from(lines))
    elif lines == 1:
        columns = _TILE
    pattern, values = describe(working_type(name, real), views, groups)
    _kernel(name, pattern, rows, columns).run(blocks(lines, rows) * blocks(length, columns), values)


def walk_tile(text: Text, rows: int, columns: int) -> None:
    """Give each program one tile of the groups `row` and `column`."""
    text.add(f"program, across = tl.program_id(0).to({text.index}), (column_count + {columns - 1}) // {columns}")
    text.walk("row", text.span(f"program // across * {rows}", rows, "[:, None]"))
    text.walk("column", text.span(f"program % across * {columns}", columns, "[None, :]"))


@cache
def _kernel(name: str, pattern: Pattern, rows: int, columns: int) -> Kernel:
    text, groups = Text(pattern), ("row", "column")
    walk_tile(text, rows, columns)
    for at, result in enumerate(write_formula(text, name, pattern.real, groups)):
        text.store(at, groups, f"tl.broadcast_to({result}, [{rows}, {columns}])")
    return text.kernel(f"map_{name}")
