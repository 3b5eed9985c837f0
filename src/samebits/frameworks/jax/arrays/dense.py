"""JAX's ordinary functions."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from samebits.arrays.dense import Array, Dense
from samebits.kernels.codes import Buffer


@functools.lru_cache(512)
def _compiled(function: Callable[..., Any], **settings: Any) -> Any:
    call: Any = functools.partial(function, **settings)
    call.__name__ = "samebits_" + function.__name__.strip("_")
    return jax.jit(call)


_zeta = jax.custom_jvp(lambda x, q: lax.zeta(x, q))
_zeta.defjvps(None, lambda tangent, _, x, q: -x * _zeta(x + 1, q) * tangent)


class JaxDense(Dense):
    xp = jnp

    def fused(self, function: Callable[..., Any], *arrays: Array, **settings: Any) -> Any:
        with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            return _compiled(function, **settings)(*arrays)

    def known(self, x: Array) -> Buffer | None:
        return None if isinstance(x, jax.core.Tracer) else np.asarray(x)

    def on_host(self, function: Callable[..., Buffer], count: int, *arrays: Array) -> Array:
        result = jax.ShapeDtypeStruct((count,), np.int32)
        return jax.pure_callback(
            lambda *given: function(*map(np.asarray, given)).astype(np.int32),
            result,
            *map(lax.stop_gradient, arrays),
            vmap_method="sequential",
        )

    def larger(self, size: int, other: int) -> Any:
        return jax.core.max_dim(size, other)

    def constant(self, x: Array) -> Array:
        return lax.stop_gradient(x)

    def linear(self, quickly: Callable[..., Array], exactly: Callable[..., Array], x: Array, ids: Array) -> Array:
        if not jnp.issubdtype(x.dtype, jnp.inexact):
            return quickly(x, ids)
        # XLA fuses its own gather with what follows it.
        function = jax.custom_jvp(quickly)
        function.defjvps(lambda tangent, _, x, ids: exactly(tangent, ids), None)
        return function(x, ids)

    def coordinates(self, mask: Array) -> Array | None:
        if (known := self.known(mask)) is None:
            return None
        # JAX would compile a program for each size of the result.
        return jnp.asarray(np.argwhere(known))

    def clipped(self, x: Array, low: float, high: float) -> Array:
        # `clip` multiplies its gradient by a mask, which makes NaN of an infinity.
        return jnp.where(x < low, low, jnp.where(x > high, high, x))

    def absolute(self, x: Array) -> Array:
        return x * jnp.sign(x)

    def matmul(self, a: Array, b: Array) -> Array:
        return jnp.matmul(a, b, precision="highest")

    def log_softmax(self, x: Array) -> Array:
        return jax.nn.log_softmax(x)

    def zeta(self, x: Array, q: Array) -> Array:
        return _zeta(*jnp.broadcast_arrays(lax.stop_gradient(x), q))
