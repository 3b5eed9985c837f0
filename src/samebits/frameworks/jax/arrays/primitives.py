"""Defines our primitives as JAX's own, which `jit`, `vmap` and `export` can carry. See also derivatives.py."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from samebits.frameworks.jax.arrays import kernels
from samebits.frameworks.jax.arrays.graph_ops import GRAPH_OPS


def jit_as(name: str, function: functools.partial[object]) -> jax.stages.Wrapped:
    """Compile a function under a name, which traces and profiles then show."""
    function.__name__ = name  # type: ignore[attr-defined]
    return jax.jit(function)


def _define(name: str, compute: Callable[..., jax.Array], gives_segments: bool) -> Primitive:
    """Make a primitive that is lowered as `compute(use_kernels, *operands, **parameters)`.

    Its operands are a vector of ids and then matrices. The result has a row for each segment, or else for each id.
    """
    primitive = Primitive(f"samebits_{name}")

    @functools.lru_cache(256)
    def compiled(**parameters: object) -> jax.stages.Wrapped:
        return jit_as(primitive.name, functools.partial(primitive.bind, **parameters))

    def run(*operands: jax.Array, **parameters: object) -> jax.Array:
        with jax.disable_jit(False):
            return compiled(**parameters)(*operands)

    def shape(
        ids: jax.core.ShapedArray, rows: jax.core.ShapedArray, *base: object, segments: int, **parameters: object
    ) -> jax.core.ShapedArray:
        return rows.update(shape=(segments if gives_segments else ids.shape[0], rows.shape[1]), weak_type=False)

    def batched(
        operands: Sequence[jax.Array], dims: Sequence[int | None], segments: int, **parameters: object
    ) -> tuple[jax.Array, int]:
        """Compute a whole batch in one call, by giving each member segments of its own."""
        size = next(x.shape[dim] for x, dim in zip(operands, dims, strict=True) if dim is not None)
        ids, *matrices = (batching.bdim_at_front(x, dim, size) for x, dim in zip(operands, dims, strict=True))
        check_addressable(size * segments, ids, "vmap")
        ids = jnp.where((ids >= 0) & (ids < segments), ids + segments * jnp.arange(size, dtype=ids.dtype)[:, None], -1)
        flat = (x.reshape(size * x.shape[1], x.shape[2]) for x in matrices)
        out = primitive.bind(ids.reshape(size * ids.shape[1]), *flat, segments=size * segments, **parameters)
        return out.reshape(size, segments if gives_segments else ids.shape[1], out.shape[1]), 0

    primitive.def_impl(run)
    primitive.def_abstract_eval(shape)
    batching.primitive_batchers[primitive] = batched
    mlir.register_lowering(primitive, kernels.lowering(compute, on_cpu=False))
    mlir.register_lowering(primitive, kernels.lowering(compute, on_cpu=True), platform="cpu")
    return primitive


def check_addressable(count: int, ids: jax.Array, op: str) -> None:
    """Refuse more positions than the type of `ids` can tell apart."""
    if isinstance(count, int) and count > jnp.iinfo(ids.dtype).max:
        raise ValueError(f"{op}: {count:,} positions are too many for {ids.dtype} indices; turn on jax_enable_x64")


REDUCE = _define("reduce_rows", kernels.reduce_rows, gives_segments=True)
OTHERS = _define("product_of_others", kernels.product_of_others, gives_segments=False)
TAKE = _define("take_rows", lambda use_kernels, ids, rows, segments: GRAPH_OPS.gather(rows, ids), gives_segments=False)
