"""`kthvalue` and the medians. Sorting integer keys finds the value, and a kernel finds its first position."""

import torch
import triton.language as tl
from torch import Tensor

from samebits.kernels.triton.launch import Extent, Kernel, raw, tiles, tiling
from samebits.kernels.triton.slots import tile


def select(rows: Tensor, op: str, k: int) -> Tensor:
    """The first position of the value that `op` selects along the last axis, as on the CPU. The host never waits."""
    length = rows.shape[-1]
    positions = torch.full(rows.shape[:-1], length, dtype=torch.int64, device=rows.device)
    if not positions.numel():
        return positions
    keys = _keys(rows.contiguous().view(-1, length))
    ranks = torch.full((len(keys), 1), k - 1 if op == "kthvalue" else (length - 1) // 2, device=rows.device)
    if op != "kthvalue" and rows.is_floating_point():
        nans = (keys == torch.iinfo(keys.dtype).max).sum(1, keepdim=True)
        ranks = ranks.masked_fill(nans > 0, length - 1) if op == "median" else (length - 1 - nans).clamp(min=0) // 2
    wanted, tile_shape = keys.sort().values.gather(1, ranks), tiling(length)
    find_first(tiles(len(keys), tile_shape), tile_shape, keys=keys, wanted=wanted, positions=positions, rows=len(keys))
    return positions


def _keys(rows: Tensor) -> Tensor:
    """Signed integers in the elements' order, where the zeros are one and NaN is the greatest."""
    bits = raw(rows)
    limits = torch.iinfo(bits.dtype)
    if not rows.is_floating_point():
        return bits if rows.dtype.is_signed else bits ^ limits.min
    size = bits & limits.max
    return torch.where(bits < 0, -size, size).masked_fill_(rows.isnan(), limits.max)


@Kernel
def find_first(
    keys: tl.tensor,
    wanted: tl.tensor,
    positions: tl.tensor,
    rows: tl.int64,
    width: "Extent",
    LINES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Find each row's first key that is `wanted`. Programs meet only in an atomic minimum, which minds no order."""
    row, column = tile(width, LINES, COLUMNS)
    live = (row < rows)[:, None] & (column < width)[None, :]
    key = tl.load(keys + row[:, None] * width + column[None, :], mask=live, other=0)
    is_equal = live & (key == tl.load(wanted + row, mask=row < rows, other=0)[:, None])
    first = tl.min(tl.where(is_equal, column[None, :], width), 1)
    tl.atomic_min(positions + row, first, mask=first < width, sem="relaxed")
