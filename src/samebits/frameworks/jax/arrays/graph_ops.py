"""Fills in `GraphOps` with JAX's plain ops."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager

import jax
import jax.experimental
import jax.numpy as jnp
from jax import lax

from samebits.arrays.graph.graph_ops import GraphOps, LoopState
from samebits.kernels.codes import DTYPES


def with_64_bits() -> AbstractContextManager[object]:
    """Return a block in which JAX has 64-bit types."""
    module = jax if hasattr(jax, "enable_x64") else jax.experimental
    block: AbstractContextManager[object] = module.enable_x64(True)
    return block


class JaxGraphOps(GraphOps):
    """JAX's plain ops. Unless 64-bit types are on, int64 and float64 mean the 32-bit ones, as throughout JAX."""

    xp = jnp

    def type_name(self, array: jax.Array) -> str:
        return str(array.dtype)

    def astype(self, array: jax.Array, type_name: str) -> jax.Array:
        dtype = jax.dtypes.canonicalize_dtype(DTYPES[type_name])
        return array if array.dtype == dtype else lax.convert_element_type(array, dtype)

    def arange(self, count: int, like: jax.Array) -> jax.Array:
        return jnp.arange(count)

    def bitcast(self, array: jax.Array, type_name: str) -> jax.Array:
        # Some versions of XLA fold the bitcast of a transposed constant as if it were not transposed.
        return lax.bitcast_convert_type(lax.optimization_barrier(lax.stop_gradient(array)), DTYPES[type_name])

    def complex(self, real: jax.Array, imag: jax.Array) -> jax.Array:
        return lax.complex(real, imag)

    def largest(self, array: jax.Array, at_least: int) -> jax.Array:
        return jnp.max(array, initial=at_least)

    def smaller(self, size: int, other: int) -> int:
        smaller: int = jax.core.min_dim(size, other)
        return smaller

    def kth_smallest(self, rows: jax.Array, k: int) -> jax.Array:
        return jnp.sort(rows)[:, k - 1]

    def segment(self, reduction: str, rows: jax.Array, ids: jax.Array, segments: int) -> jax.Array:
        return getattr(jax.ops, f"segment_{reduction}")(rows, ids, segments, mode="drop")

    def gather(self, rows: jax.Array, ids: jax.Array) -> jax.Array:
        if rows.shape[0] == 0:
            return jnp.zeros((*ids.shape, *rows.shape[1:]), rows.dtype)
        if rows.dtype.itemsize == 2 and "float" in (kind := self.type_name(rows)):
            # XLA would move these as float32, which changes a NaN's bits.
            return self.bitcast(self.gather(self.bitcast(rows, "int16"), ids), kind)
        numbers = lax.GatherDimensionNumbers(tuple(range(1, rows.ndim)), (0,), (0,))
        inside = ((ids >= 0) & (ids < rows.shape[0])).reshape(-1, *[1] * (rows.ndim - 1))
        found = lax.gather(rows, jnp.where(inside.reshape(-1), ids, 0)[:, None], numbers, (1, *rows.shape[1:]))
        return jnp.where(inside, found, jnp.zeros((), rows.dtype))

    def loop(self, count: jax.Array, body: Callable[[jax.Array, LoopState], LoopState], state: LoopState) -> LoopState:
        def advance(carried: tuple[jax.Array, LoopState]) -> tuple[jax.Array, LoopState]:
            at, so_far = carried
            return at + 1, body(at, so_far)

        _, last = lax.while_loop(lambda carried: carried[0] < count, advance, (count * 0, state))
        return tuple(last)


GRAPH_OPS = JaxGraphOps()
