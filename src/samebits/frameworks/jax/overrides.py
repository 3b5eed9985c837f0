"""Compiles JAX's accumulating scatters for the CPU as ours. `segment_sum`, `.at[].add` and gradients all come here."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax._src.interpreters import mlir

from samebits.arrays.adapter import Array
from samebits.base.patches import Patches
from samebits.frameworks.jax.arrays import kernels
from samebits.kernels.codes import TYPE_NAMES
from samebits.kernels.reductions import Reduce

_SCATTERS = {"add": Reduce("sum"), "sub": Reduce("sum", alpha=-1), "mul": Reduce("prod")}
_INEXACT = {name for name in TYPE_NAMES if "float" in name or "complex" in name}


def install(patches: Patches) -> None:
    """What was compiled before the change, either way, is compiled again."""
    table = mlir._platform_specific_lowerings["cpu"]
    uncached: set[object] = getattr(mlir, "_uncacheable_primitives", set())
    patches.on_undo(jax.clear_caches)
    for name, how in _SCATTERS.items():
        if primitive := getattr(lax, f"scatter_{name}_p", None):
            stock = table.get(primitive) or mlir._lowerings[primitive]
            patches.on_undo(
                partial(table.__setitem__, primitive, stock) if primitive in table else partial(table.pop, primitive)
            )
            mlir.register_lowering(primitive, partial(_lower, how, getattr(stock, "rule", stock)), platform="cpu")
            # A cached rule is not shown where its operands come from.
            if primitive not in uncached:
                uncached.add(primitive)
                patches.on_undo(partial(uncached.discard, primitive))
    patches.wrap(mlir, "lower_per_platform", _with_listed_results)
    jax.clear_caches()


def _with_listed_results(lower: Callable[..., Any], context: Any, /, *args: Any, **kwargs: Any) -> Any:
    """JAX 0.10 fails on an uncached rule for several platforms, where it adds a tuple to a list."""
    context.avals_out = list(context.avals_out) if isinstance(context.avals_out, tuple) else context.avals_out
    return lower(context, *args, **kwargs)


def _lower(how: Reduce, stock: Callable[..., Any], context: Any, /, *operands: Any, **parameters: Any) -> Any:
    is_portable = context.module_context.lowering_parameters.for_export or not kernels.can_call_kernels()
    if str(context.avals_in[0].dtype) not in _INEXACT or (how.reduction == "prod" and is_portable):
        return stock(context, *operands, **parameters)
    # JAX's bindings cannot read a complex constant.
    is_fresh = how.reduction == "sum" and context.avals_in[0].dtype.kind != "c" and _is_zeros(operands[0])
    compute = partial(_scatter, how, is_fresh, parameters["dimension_numbers"], parameters["mode"])
    return kernels.lowering(compute, on_cpu=True)(context, *operands)


def _is_zeros(value: Any) -> bool:
    """Whether the program is seen to fill this with +0, which then need not be done."""
    op = getattr(value.owner, "operation", None)
    if op is not None and op.name == "stablehlo.broadcast_in_dim":
        return _is_zeros(op.operands[0])
    return (
        op is not None
        and op.name == "stablehlo.constant"
        and str(op.attributes["value"]).startswith("dense<0.000000e+00>")
    )


def _scatter(
    how: Reduce, is_fresh: bool, numbers: Any, mode: Any, native: bool, operand: Array, indices: Array, updates: Array
) -> Array:
    """Axes that every update covers whole make up a row. The others make up its id."""
    shape, indexed = operand.shape, list(numbers.scatter_dims_to_operand_dims)
    batched = dict(
        zip(
            getattr(numbers, "operand_batching_dims", ()),
            getattr(numbers, "scatter_indices_batching_dims", ()),
            strict=True,
        )
    )
    spanned = [axis for axis in range(operand.ndim) if axis not in (*numbers.inserted_window_dims, *batched)]
    source = dict(zip(spanned, numbers.update_window_dims, strict=True))
    window = [updates.shape[source[axis]] if axis in source else 1 for axis in range(operand.ndim)]
    whole = [axis for axis in spanned if window[axis] == shape[axis] and axis not in indexed]
    addressed = [axis for axis in range(operand.ndim) if axis not in whole]
    partial_axes = [axis for axis in spanned if axis not in whole]
    if 0 in (*shape, *updates.shape):
        return operand

    grid = (*indices.shape[:-1], *(window[axis] for axis in partial_axes))
    segments, width = (math.prod(shape[axis] for axis in axes) for axes in (addressed, whole))
    is_small = indices.dtype == jnp.int32 and isinstance(segments, int) and segments < 2**31
    kind, is_clipped = jnp.int32 if is_small else jnp.int64, mode == lax.GatherScatterMode.CLIP
    # The kernel itself drops a lone index that is out of range.
    is_direct = len(addressed) == len(indexed) == 1 and not partial_axes
    ids, inside = jnp.zeros(grid, kind), jnp.ones(grid, bool)
    for axis in addressed:
        at = lax.broadcasted_iota(kind, grid, batched[axis]) if axis in batched else jnp.zeros((), kind)
        if axis in indexed:
            at = indices[..., indexed.index(axis)].astype(kind).reshape(*indices.shape[:-1], *[1] * len(partial_axes))
            last = shape[axis] - window[axis]
            at = jnp.clip(at, 0, last) if is_clipped else at
            inside &= (at >= 0) & (at <= last)
        if axis in partial_axes:
            at = at + lax.broadcasted_iota(kind, grid, indices.ndim - 1 + partial_axes.index(axis))
        ids = at if is_direct else ids * shape[axis] + at
    ids = ids if is_direct else jnp.where(inside, ids, -1)

    scattered = [axis for axis in range(updates.ndim) if axis not in numbers.update_window_dims]
    src = updates.transpose(*scattered, *(source[axis] for axis in (*partial_axes, *whole))).reshape(
        math.prod(grid), width
    )
    order = [*addressed, *whole]
    base = None if is_fresh else operand.transpose(order).reshape(segments, width)
    out = kernels.reduce_rows(native, ids.reshape(math.prod(grid)), src, base, segments=segments, how=how)
    return out.reshape([shape[axis] for axis in order]).transpose([order.index(axis) for axis in range(len(order))])
