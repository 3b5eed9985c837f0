"""Turning a scatter into a destination of any strides into rows, as `kernels/cpu/strided.py` does on the host.

An index out of range becomes a negative id, which `reduce_rows` then refuses.
"""

from collections.abc import Sequence

import torch
import triton.language as tl
from torch import Tensor

from samebits.kernels.codes import Negative
from samebits.kernels.layout import Rows, Term, lay_out
from samebits.kernels.triton import launch
from samebits.kernels.triton.launch import Kernel, blocks, scratch
from samebits.kernels.triton.rows import check_range
from samebits.kernels.triton.slots import span


def as_rows(
    dst: Tensor, src: Tensor, follows: Sequence[int | None], indices: Sequence[tuple[int, Tensor]], wrap: bool
) -> Rows:
    """Lay a scatter out as rows. The arguments are those of `as_rows` in `kernels/cpu/strided.py`."""
    layout = lay_out(dst.shape, dst.stride(), src.shape, follows, [Term(a, i.shape, i.stride()) for a, i in indices])
    rows = dst.as_strided((layout.segments, layout.width), (layout.row_step, 1))
    src = src.reshape(-1, layout.width)
    if layout.is_direct:
        return Rows(rows, indices[0][1][layout.corner], src, Negative.WRAP if wrap else Negative.REFUSE)

    offsets = torch.zeros((), dtype=torch.int64, device=dst.device)
    for axis, (size, step) in enumerate(zip(layout.leading, layout.steps, strict=True)):
        if step:
            along = torch.arange(0, size * step, step, device=dst.device)
            offsets = offsets + along.view(-1, *[1] * (len(layout.leading) - 1 - axis))
    ids = scratch(dst.device, len(src)).view(layout.leading).copy_(offsets)
    for (axis, index), step in zip(indices, layout.term_steps, strict=True):
        arguments = {
            "ids": ids,
            "index": index[layout.corner].expand(layout.leading).contiguous(),
            "rows": len(src),
            "limit": dst.shape[axis],
            "wrap": dst.shape[axis] if wrap else 0,
            "step": step,
            "TILE": launch.TILE,
        }
        add_index(blocks(len(src), launch.TILE), arguments)
    return Rows(rows, ids, src, Negative.REFUSE)


def as_flat_rows(dst: Tensor, index: Tensor, src: Tensor) -> Rows:
    """Lay out as rows a scatter whose index counts the destination's elements in row-major order."""
    if dst.is_contiguous():
        return Rows(dst.view(-1, 1), index, src.reshape(-1, 1), Negative.WRAP)
    check_range(index, dst.numel(), Negative.WRAP)
    rest, coordinates = index.reshape(-1) % dst.numel(), []
    for axis in reversed(range(dst.ndim)):
        coordinates.append((axis, rest % dst.shape[axis]))
        rest = rest // dst.shape[axis]
    return as_rows(dst, src.reshape(-1), [None], coordinates, False)


@Kernel
def add_index(
    ids: tl.tensor,
    index: tl.tensor,
    rows: tl.int64,
    limit: tl.int64,
    wrap: tl.int64,
    step: tl.int64,
    TILE: tl.constexpr,
) -> None:
    """Add one index, times its step, to the ids, element by element: no lane touches another's."""
    row = span(TILE)
    before = tl.load(ids + row, mask=row < rows, other=0)
    coordinate = tl.load(index + row, mask=row < rows, other=0).to(tl.int64)
    coordinate = tl.where(coordinate < 0, coordinate + wrap, coordinate)
    is_bad = (before < 0) | (coordinate < 0) | (coordinate >= limit)
    tl.store(ids + row, tl.where(is_bad, -1, before + coordinate * step), mask=row < rows)
