"""Compiles JAX's accumulating scatters for the CPU as ours. `segment_sum`, `.at[].add` and gradients all come here."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from samebits.base.patches import Patches
from samebits.frameworks.jax import internals
from samebits.frameworks.jax.arrays import kernels
from samebits.kernels.codes import TYPE_NAMES
from samebits.kernels.reductions import Reduce

_SCATTERS = {"add": Reduce("sum"), "sub": Reduce("sum", alpha=-1), "mul": Reduce("prod")}
_INEXACT = {name for name in TYPE_NAMES if "float" in name or "complex" in name}


def install(patches: Patches) -> None:
    """Replace the scatters' lowering rules. What was compiled before that, or before the undo, is compiled again."""
    patches.on_undo(jax.clear_caches)
    for name, how in _SCATTERS.items():
        if primitive := getattr(lax, f"scatter_{name}_p", None):
            internals.wrap_cpu_lowering(patches, primitive, partial(_lower, how))
    internals.mend_lowering_for_several_platforms(patches)
    jax.clear_caches()


def _lower(
    how: Reduce,
    stock: internals.LoweringRule,
    context: internals.LoweringContext,
    /,
    *operands: internals.IrValue,
    **parameters: object,
) -> Sequence[internals.IrValue]:
    """Lower a scatter as ours, or by JAX's own rule where ours would be no more exact."""
    dtype = internals.first_operand_type(context)
    needs_plain_ops = internals.is_for_export(context) or not kernels.can_call_kernels()
    if str(dtype) not in _INEXACT or (how.reduction == "prod" and needs_plain_ops):
        return stock(context, *operands, **parameters)
    # A sum into +0 need not fill its destination first. JAX's bindings cannot read a complex constant.
    is_fresh = how.reduction == "sum" and dtype.kind != "c" and internals.is_filled_with_zeros(operands[0])
    compute = partial(_scatter, how, is_fresh, parameters["dimension_numbers"], parameters["mode"])
    return kernels.lowering(compute, on_cpu=True)(context, *operands)


class _Axes(NamedTuple):
    """The parts that the axes of a scatter's operand play."""

    # For each axis, how far one update reaches along it.
    window: list[int]
    # The axis of the updates for each axis that an update spans.
    in_updates: dict[int, int]
    # The axis of the indices for each batch axis.
    in_indices: dict[int, int]
    # The axes that an index gives a position on, in the order of its items.
    indexed: list[int]
    # The axes that every update covers whole, which make up a row.
    whole: list[int]
    # All the other axes, which make up a row's id.
    addressed: list[int]
    # Those of the others that an update spans.
    partly_covered: list[int]


def _axes_of(numbers: lax.ScatterDimensionNumbers, operand: jax.Array, updates: jax.Array) -> _Axes:
    indexed = list(numbers.scatter_dims_to_operand_dims)
    batch_axes = getattr(numbers, "operand_batching_dims", ())
    in_indices = dict(zip(batch_axes, getattr(numbers, "scatter_indices_batching_dims", ()), strict=True))
    spanned = [axis for axis in range(operand.ndim) if axis not in (*numbers.inserted_window_dims, *in_indices)]
    in_updates = dict(zip(spanned, numbers.update_window_dims, strict=True))
    window = [updates.shape[in_updates[axis]] if axis in in_updates else 1 for axis in range(operand.ndim)]
    whole = [axis for axis in spanned if window[axis] == operand.shape[axis] and axis not in indexed]
    return _Axes(
        window=window,
        in_updates=in_updates,
        in_indices=in_indices,
        indexed=indexed,
        whole=whole,
        addressed=[axis for axis in range(operand.ndim) if axis not in whole],
        partly_covered=[axis for axis in spanned if axis not in whole],
    )


def _row_ids(axes: _Axes, shape: tuple[int, ...], indices: jax.Array, segments: int, is_clipped: bool) -> jax.Array:
    """Return the id of each row of updates, laid out as the indices are and then by the partly covered axes."""
    lead, extra = indices.shape[:-1], axes.partly_covered
    grid = (*lead, *(axes.window[axis] for axis in extra))
    is_small = indices.dtype == jnp.int32 and isinstance(segments, int) and segments < 2**31
    dtype = jnp.int32 if is_small else jnp.int64
    # The kernel itself drops a lone index that is out of range.
    is_direct = len(axes.addressed) == len(axes.indexed) == 1 and not extra
    ids, inside = jnp.zeros(grid, dtype), jnp.ones(grid, bool)
    for axis in axes.addressed:
        is_batch = axis in axes.in_indices
        at = lax.broadcasted_iota(dtype, grid, axes.in_indices[axis]) if is_batch else jnp.zeros((), dtype)
        if axis in axes.indexed:
            at = indices[..., axes.indexed.index(axis)].astype(dtype).reshape(*lead, *[1] * len(extra))
            last = shape[axis] - axes.window[axis]
            if is_clipped:
                at = jnp.clip(at, 0, last)
            inside &= (at >= 0) & (at <= last)
        if axis in extra:
            at = at + lax.broadcasted_iota(dtype, grid, len(lead) + extra.index(axis))
        ids = at if is_direct else ids * shape[axis] + at
    return ids if is_direct else jnp.where(inside, ids, -1)


def _scatter(
    how: Reduce,
    is_fresh: bool,
    numbers: lax.ScatterDimensionNumbers,
    mode: lax.GatherScatterMode,
    use_kernels: bool,
    operand: jax.Array,
    indices: jax.Array,
    updates: jax.Array,
) -> jax.Array:
    """Compute a scatter of any layout as a reduction of rows. If it `is_fresh`, the operand is known to be +0."""
    shape = operand.shape
    if 0 in (*shape, *updates.shape):
        return operand
    axes = _axes_of(numbers, operand, updates)
    segments = math.prod(shape[axis] for axis in axes.addressed)
    width = math.prod(shape[axis] for axis in axes.whole)
    rows = math.prod((*indices.shape[:-1], *(axes.window[axis] for axis in axes.partly_covered)))
    ids = _row_ids(axes, shape, indices, segments, is_clipped=mode == lax.GatherScatterMode.CLIP)

    scattered = [axis for axis in range(updates.ndim) if axis not in numbers.update_window_dims]
    spanned = [axes.in_updates[axis] for axis in (*axes.partly_covered, *axes.whole)]
    src = updates.transpose(*scattered, *spanned).reshape(rows, width)
    order = [*axes.addressed, *axes.whole]
    base = None if is_fresh else operand.transpose(order).reshape(segments, width)
    out = kernels.reduce_rows(use_kernels, ids.reshape(rows), src, base, segments=segments, how=how)
    return out.reshape([shape[axis] for axis in order]).transpose([order.index(axis) for axis in range(len(order))])
