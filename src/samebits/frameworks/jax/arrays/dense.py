"""Fills in `Dense` with JAX's ordinary functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from samebits.arrays.dense import Dense
from samebits.frameworks.jax.arrays.primitives import jit_as
from samebits.kernels.codes import Buffer


@functools.lru_cache(512)
def _compiled(function: Callable[..., object], **settings: object) -> jax.stages.Wrapped:
    return jit_as("samebits_" + function.__name__.strip("_"), functools.partial(function, **settings))


# Hurwitz's zeta function, with a derivative for q alone.
_zeta = jax.custom_jvp(lambda x, q: lax.zeta(x, q))
_zeta.defjvps(None, lambda tangent, _, x, q: -x * _zeta(x + 1, q) * tangent)


class JaxDense(Dense):
    xp = jnp

    def fused(self, function: Callable[..., Any], *arrays: jax.Array, **settings: object) -> Any:
        with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            return _compiled(function, **settings)(*arrays)

    def static_value(self, x: jax.Array) -> Buffer | None:
        return None if isinstance(x, jax.core.Tracer) else np.asarray(x)

    def on_host(self, function: Callable[..., Buffer], count: int, *arrays: jax.Array) -> jax.Array:
        result = jax.ShapeDtypeStruct((count,), np.int32)
        return jax.pure_callback(
            lambda *given: function(*map(np.asarray, given)).astype(np.int32),
            result,
            *map(lax.stop_gradient, arrays),
            vmap_method="sequential",
        )

    def max_size(self, size: int, other: int) -> int:
        larger: int = jax.core.max_dim(size, other)
        return larger

    def stop_gradient(self, x: jax.Array) -> jax.Array:
        return lax.stop_gradient(x)

    def linear(
        self, quickly: Callable[..., jax.Array], exactly: Callable[..., jax.Array], x: jax.Array, ids: jax.Array
    ) -> jax.Array:
        if not jnp.issubdtype(x.dtype, jnp.inexact):
            return quickly(x, ids)
        # XLA fuses its own gather with what follows it.
        function = jax.custom_jvp(quickly)
        function.defjvps(lambda tangent, _, x, ids: exactly(tangent, ids), None)
        return function(x, ids)

    def coordinates(self, mask: jax.Array) -> jax.Array | None:
        if (known := self.static_value(mask)) is None:
            return None
        # JAX would compile anew for each size of the result.
        return jnp.asarray(np.argwhere(known))

    def clipped(self, x: jax.Array, low: float, high: float) -> jax.Array:
        # `clip` multiplies its gradient by a mask, which makes NaN of an infinity.
        return jnp.where(x < low, low, jnp.where(x > high, high, x))

    def absolute(self, x: jax.Array) -> jax.Array:
        return x * jnp.sign(x)

    def matmul(self, a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.matmul(a, b, precision="highest")

    def log_softmax(self, x: jax.Array) -> jax.Array:
        return jax.nn.log_softmax(x)

    def zeta(self, x: jax.Array, q: jax.Array) -> jax.Array:
        return _zeta(*jnp.broadcast_arrays(lax.stop_gradient(x), q))
