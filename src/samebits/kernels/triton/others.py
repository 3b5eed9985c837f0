"""For each row, the product of the other rows with its id, by the same steps as native/scatter/product.cpp."""

import math

import torch
import triton.language as tl
from torch import Tensor

from samebits.kernels.codes import Negative, Start
from samebits.kernels.triton import launch, states
from samebits.kernels.triton.complex_products import multiply_groups
from samebits.kernels.triton.floats import double_of, narrow, split
from samebits.kernels.triton.groups import group_rows
from samebits.kernels.triton.launch import Kernel, blocks, raw
from samebits.kernels.triton.rows import prepare, reduce_rows
from samebits.kernels.triton.slots import span


def product_of_others(ids: Tensor, src: Tensor) -> Tensor:
    """For each row, the product of the other rows with its id, or zero for a row that is dropped."""
    out = src.new_zeros(src.shape)
    if not src.numel():
        return out
    ids = ids.contiguous().view(-1)
    # Equal ids get one place, which is less than the number of rows however large the ids are.
    places = torch.searchsorted(ids.sort().values, ids)
    kept = torch.where(ids < 0, -1, places)
    if src.is_complex():
        arguments = prepare(out, kept, src, "prod", Start.FRESH, Negative.DROP)
        group_rows(arguments)
        multiply_groups(arguments, leave_out=True)
        return out

    wide = src.double().contiguous()

    def count_others(is_such: Tensor) -> Tensor:
        """How many of the other rows with each row's id are such."""
        own = is_such.int()
        counts = torch.empty_like(own)
        reduce_rows(counts, kept, own, "sum", Start.FRESH, Negative.DROP, trusted=True)
        return counts[places] - own

    # Only ordinary sizes can be divided out again. Zeros, infinities, NaNs and signs are counted instead.
    own = torch.where(wide.isfinite() & (wide != 0), wide.abs(), 1)
    whole, scales = torch.empty_like(own), torch.zeros_like(own, dtype=torch.int64)
    reduce_rows(whole, kept, own, "prod", Start.FRESH, Negative.DROP, trusted=True, scales=scales)
    whole = whole[places]
    for is_such, factor in ((wide == 0, 0.0), (wide.isinf(), math.inf), (wide.isnan(), math.nan)):
        whole = torch.where(count_others(is_such) > 0, whole * factor, whole)
    whole = torch.where(count_others(wide.signbit()) % 2 == 1, -whole, whole)
    more = {"out": raw(out), "whole": raw(whole), "scales": scales[places], "own": raw(own), "count": out.numel()}
    leave_out(blocks(out.numel(), launch.TILE), states.describe(src.dtype, "prod"), TILE=launch.TILE, **more)
    return out.masked_fill_(ids[:, None] < 0, 0)


@Kernel
def leave_out(
    out: tl.tensor,
    whole: tl.tensor,
    scales: tl.tensor,
    own: tl.tensor,
    count: tl.int64,
    FRACTION: tl.constexpr,
    BITS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """`whole * 2**scales / own`, element by element: no lane touches another's."""
    at = span(TILE)
    live = at < count
    mantissa, exponent = split(double_of(tl.load(own + at, mask=live, other=0)))
    near = double_of(tl.load(whole + at, mask=live, other=0)) / mantissa
    bits = narrow(near, tl.zeros_like(near), tl.load(scales + at, mask=live, other=0) - exponent, FRACTION, BITS)
    tl.store(out + at, bits.to(out.dtype.element_ty), mask=live)
