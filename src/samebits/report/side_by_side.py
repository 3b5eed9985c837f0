"""Lays out the two runs' ops at the divergence as a table, for the terminal and the page."""

from itertools import takewhile
from typing import NamedTuple

from samebits.check.result import Divergence, Result
from samebits.outputs.lines import Mismatch
from samebits.report.wording import module, place
from samebits.trace.format import OpFlag
from samebits.trace.reader import Op

# These say what the op was given and gave, and so are shown even where the runs agree.
_ALWAYS_SHOWN = ("shape", "inputs", "result")
_WIDTH = 100


class Column(NamedTuple):
    """One field of the op, with a cell for each run."""

    heading: str
    cells: tuple[str, str]
    differs: bool = False


class _Fields(NamedTuple):
    """One run's op as text. The names are the headings."""

    op: str
    shape: str = ""
    inputs: str = ""
    result: str = ""
    threads: str = ""
    line: str = ""
    module: str = ""


def columns(result: Result, divergence: Divergence) -> list[Column]:
    """The runs' labels, and then the op's fields. Most fields are left out if they are equal in both runs."""
    if divergence.difference:
        a, b = _excerpts(divergence.difference.mismatch)
        return [Column("", result.labels), Column("", (a, b), differs=True)]
    first, second = _fields(result, divergence.first), _fields(result, divergence.second)
    # An older trace names no module.
    if not (first.module and second.module):
        first, second = first._replace(module=""), second._replace(module="")
    fields = [Column(name, (a, b), a != b) for name, a, b in zip(_Fields._fields, first, second, strict=True)]
    shown = [field for field in fields if field.differs or (field.heading in _ALWAYS_SHOWN and any(field.cells))]
    return [Column("", result.labels), *shown]


def _excerpts(mismatch: Mismatch) -> list[str]:
    """The part of each run's line around the place where they part."""
    lines = ["(nothing)" if line is None else line.rstrip("\r\n") for line in mismatch.lines]
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(*lines, strict=False)))
    start = max(shared - _WIDTH // 2, 0) if max(map(len, lines)) > _WIDTH else 0
    return ["..." * (start > 0) + line[start : start + _WIDTH] + "..." * (len(line) > start + _WIDTH) for line in lines]


def _fields(result: Result, op: Op | None) -> _Fields:
    if op is None:
        return _Fields("(ended)")
    is_computed = not op.flags & OpFlag.OBSERVED
    return _Fields(
        op=op.name,
        shape=op.shape,
        inputs=_short_hash(op.inputs) if is_computed else "",
        result=_short_hash(op.outputs),
        threads=str(op.threads) if is_computed and op.threads else "",
        line=place(result, op.site) if op.site else "",
        module=module(op) or "",
    )


def _short_hash(digest: int) -> str:
    return f"{digest:016x}"[-8:]
