"""JAX's plain operations."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
from jax import lax

from samebits.arrays.adapter import Array
from samebits.arrays.graph.graph_ops import State, Toolkit
from samebits.kernels.codes import DTYPES


def with_64_bits() -> AbstractContextManager[Any]:
    return (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True)  # type: ignore[no-any-return]


class JaxToolkit(Toolkit):
    """Unless 64-bit types are on, int64 and float64 mean the 32-bit ones, as they do throughout JAX."""

    xp = jnp

    def type_name(self, array: Array) -> str:
        return str(array.dtype)

    def astype(self, array: Array, type_name: str) -> Array:
        dtype = jax.dtypes.canonicalize_dtype(DTYPES[type_name])
        return array if array.dtype == dtype else lax.convert_element_type(array, dtype)

    def arange(self, count: int, like: Array) -> Array:
        return jnp.arange(count)

    def bitcast(self, array: Array, type_name: str) -> Array:
        # Some versions of XLA fold the bitcast of a transposed constant as if it were not transposed.
        return lax.bitcast_convert_type(lax.optimization_barrier(lax.stop_gradient(array)), DTYPES[type_name])

    def complex(self, real: Array, imag: Array) -> Array:
        return lax.complex(real, imag)

    def largest(self, array: Array, at_least: int) -> Array:
        return jnp.max(array, initial=at_least)

    def smaller(self, size: int, other: int) -> Any:
        return jax.core.min_dim(size, other)

    def kth_smallest(self, rows: Array, k: int) -> Array:
        return jnp.sort(rows)[:, k - 1]

    def segment(self, reduction: str, rows: Array, ids: Array, segments: int) -> Array:
        return getattr(jax.ops, f"segment_{reduction}")(rows, ids, segments, mode="drop")

    def gather(self, rows: Array, ids: Array) -> Array:
        if rows.shape[0] == 0:
            return jnp.zeros((*ids.shape, *rows.shape[1:]), rows.dtype)
        if rows.dtype.itemsize == 2 and "float" in (kind := self.type_name(rows)):
            # XLA would move these as float32, which changes a NaN's bits.
            return self.bitcast(self.gather(self.bitcast(rows, "int16"), ids), kind)
        numbers = lax.GatherDimensionNumbers(tuple(range(1, rows.ndim)), (0,), (0,))
        inside = ((ids >= 0) & (ids < rows.shape[0])).reshape(-1, *[1] * (rows.ndim - 1))
        found = lax.gather(rows, jnp.where(inside.reshape(-1), ids, 0)[:, None], numbers, (1, *rows.shape[1:]))
        return jnp.where(inside, found, jnp.zeros((), rows.dtype))

    def loop(self, count: Array, body: Callable[[Array, State], State], state: State) -> State:
        return tuple(lax.while_loop(lambda s: s[0] < count, lambda s: (s[0] + 1, body(*s)), (count * 0, state))[1])
