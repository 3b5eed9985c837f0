"""Gives our primitives their rules for JAX's forward mode, and the transposes from which JAX makes gradients."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad

from samebits.arrays.adapter import Adapter
from samebits.arrays.gradients import SUM, ReduceDerivative, push_product_of_others
from samebits.frameworks.jax.arrays.primitives import OTHERS, REDUCE, TAKE
from samebits.kernels.codes import Buffer
from samebits.kernels.reductions import Reduce

_LINEAR = ("sum", "mean", "sqrt_n", "overwrite")


def register(adapter: Adapter) -> None:
    """Register the rules with JAX. They are written in the primitives of `adapter`."""
    ad.primitive_jvps[REDUCE] = partial(_push_reduce, adapter)
    ad.primitive_jvps[TAKE] = _push_take
    ad.primitive_jvps[OTHERS] = partial(_push_others, adapter)
    ad.primitive_transposes[REDUCE] = partial(_pull_reduce, adapter)
    ad.primitive_transposes[TAKE] = _pull_take


def _push_reduce(
    adapter: Adapter,
    primals: Sequence[jax.Array],
    tangents: Sequence[jax.Array | ad.Zero],
    *,
    segments: int,
    how: Reduce,
) -> tuple[jax.Array, jax.Array]:
    ids, src, *base = primals
    out = REDUCE.bind(*primals, segments=segments, how=how)
    if not jnp.issubdtype(out.dtype, jnp.inexact):
        return out, _no_tangent(out)
    pushed = [ad.instantiate_zeros(tangent) for tangent in tangents[1:]]
    if how.reduction in _LINEAR:
        return out, REDUCE.bind(ids, *pushed, segments=segments, how=how)
    old, old_tangent = (base[0], pushed[1]) if base else (None, None)
    derivative = ReduceDerivative(adapter, _inside(ids, segments), segments, how, bool(base), old, src, out)
    return out, derivative.push(old_tangent, pushed[0])


def _pull_reduce(
    adapter: Adapter,
    grad: jax.Array | ad.Zero,
    ids: jax.Array,
    *matrices: jax.Array | ad.UndefinedPrimal,
    segments: int,
    how: Reduce,
) -> tuple[jax.Array | None, ...]:
    """Transpose a linear reduction. `matrices` are the rows, and then the base if there is one."""
    # JAX transposes without conjugating.
    how = how._replace(alpha=how.alpha.conjugate())
    grad = ad.instantiate_zeros(grad)
    derivative = ReduceDerivative(adapter, _inside(ids, segments), segments, how, len(matrices) > 1)
    pulls = zip(matrices, (derivative.pull_to_src, derivative.pull_to_base), strict=False)
    return None, *(pull(grad) if ad.is_undefined_primal(matrix) else None for matrix, pull in pulls)


def _push_take(
    primals: Sequence[jax.Array], tangents: Sequence[jax.Array | ad.Zero], *, segments: int
) -> tuple[jax.Array, jax.Array]:
    out = TAKE.bind(*primals, segments=segments)
    if not jnp.issubdtype(out.dtype, jnp.inexact):
        return out, _no_tangent(out)
    return out, TAKE.bind(primals[0], ad.instantiate_zeros(tangents[1]), segments=segments)


def _pull_take(
    grad: jax.Array | ad.Zero, ids: jax.Array, rows: ad.UndefinedPrimal, *, segments: int
) -> tuple[None, jax.Array]:
    return None, REDUCE.bind(ids, ad.instantiate_zeros(grad), segments=segments, how=SUM)


def _push_others(
    adapter: Adapter, primals: Sequence[jax.Array], tangents: Sequence[jax.Array | ad.Zero], *, segments: int
) -> tuple[jax.Array, jax.Array]:
    ids, src = primals
    tangent = ad.instantiate_zeros(tangents[1])
    return OTHERS.bind(ids, src, segments=segments), push_product_of_others(adapter, ids, src, segments, tangent)


def _no_tangent(out: jax.Array) -> Buffer:
    """Return what JAX takes as the tangent of integers."""
    return np.zeros(out.shape, jax.dtypes.float0)


def _inside(ids: jax.Array, segments: int) -> jax.Array:
    """Return the ids, with -1 for each that is too large."""
    return jnp.where(ids < segments, ids, -1)
