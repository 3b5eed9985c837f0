"""The adapter for JAX, with the primitives' derivatives."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad

from samebits.arrays.adapter import Adapter, Array
from samebits.arrays.gradients import SUM, ReduceDerivative, push_product_of_others
from samebits.arrays.graph import primitives as graph_primitives
from samebits.frameworks.jax.arrays.dense import JaxDense
from samebits.frameworks.jax.arrays.graph_ops import JaxToolkit
from samebits.frameworks.jax.arrays.primitives import OTHERS, REDUCE, TAKE, check_addressable
from samebits.kernels.codes import DTYPES, Buffer
from samebits.kernels.cpu import primitives
from samebits.kernels.cpu.arithmetic import cast
from samebits.kernels.reductions import SELECTIONS, Reduce, check_fits, check_ids

_LINEAR = ("sum", "mean", "sqrt_n", "overwrite")


class JaxAdapter(JaxToolkit, Adapter):
    dense = JaxDense()
    drops_strays = True

    def owns(self, value: object) -> bool:
        return isinstance(value, jax.Array)

    def is_concrete(self, array: Array) -> bool:
        return not isinstance(array, jax.core.Tracer)

    def to_numpy(self, array: Array) -> Buffer:
        return np.asarray(array)

    def from_numpy(self, array: Buffer) -> Array:
        narrow = array.astype(jax.dtypes.canonicalize_dtype(array.dtype))
        if array.dtype.kind in "iu" and narrow.dtype != array.dtype and (lost := narrow != array).any():
            raise ValueError(f"{array[lost].flat[0]} does not fit JAX's {narrow.dtype}; turn on jax_enable_x64")
        # What is known stays known under `jit`, and so can be checked, and can give the result's size.
        with jax.ensure_compile_time_eval():
            return jnp.asarray(narrow)

    def contents(self, array: Array, name: str) -> tuple[str, Buffer] | dict[str, object]:
        if not self.is_concrete(array):
            raise ValueError(f"fingerprint: {name} is inside a ADAPTER transform, where it has no one value")
        if array.is_deleted():
            raise ValueError(f"fingerprint: {name} has no values: its memory was donated or deleted")
        if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
            return {"key": str(array.dtype), "data": jax.random.key_data(array)}
        return self.type_name(array), np.asarray(array)

    def scalar(self, value: complex, type_name: str, like: Array) -> Array:
        return self.from_numpy(cast(value, DTYPES[type_name]))

    def moveaxis(self, array: Array, source: Any, destination: Any) -> Array:
        return jnp.moveaxis(array, source, destination)

    def size_for(self, ids: Array, least: int, most: int | None, op: str, argument: str) -> int:
        if least == most:
            return least
        if not self.is_concrete(ids):
            advice = "set minlength and maxlength alike" if op == "bincount" else f"use unsorted_{op}"
            raise TypeError(f"{op}: the result's size depends on {argument}, which ADAPTER is tracing; {advice}")
        return super().size_for(np.asarray(ids), least, most, op, argument)

    def needs_gradient(self, array: Array) -> bool:
        return not self.is_concrete(array)

    def reduce_rows(self, base: Array | None, ids: Array, src: Array, segments: int, how: Reduce) -> Array:
        if isinstance(segments, int):
            check_fits(segments, src.shape[1] * src.dtype.itemsize if self.is_concrete(src) else 0, how)
            if self.is_concrete(ids):
                check_ids(np.asarray(ids), segments, how)
        ids = self.astype(ids, "int64") if isinstance(segments, int) and segments >= 2**31 else ids
        check_addressable(segments, ids, how.op)
        flat = ids if ids.ndim == 1 else ids.reshape(src.shape[0])
        return REDUCE.bind(flat, src, *([] if base is None else [base]), segments=segments, how=how)

    def take_rows(self, rows: Array, ids: Array, some_negative: bool = False) -> Array:
        check_addressable(rows.shape[0], self.astype(ids[:0], "int64"), "take")
        return TAKE.bind(ids, rows, segments=rows.shape[0])

    def product_of_others(self, ids: Array, src: Array, segments: int) -> Array:
        return OTHERS.bind(ids, src, segments=segments)

    def index_step(self, step: str, x: Array, numbers: Sequence[int], op: str, argument: str = "") -> Array:
        if self.is_concrete(x) and all(isinstance(number, int) for number in numbers):
            return self.from_numpy(primitives.index_step(step, np.asarray(x), numbers, op, argument, 0))
        if step in SELECTIONS:
            return graph_primitives.select(self, jax.lax.stop_gradient(x), step, numbers[0])
        x = self.astype(x, "int64")
        return graph_primitives.within(self, x, numbers[0], step == "wrapped") if step in ("within", "wrapped") else x


ADAPTER = JaxAdapter()


def _push_reduce(primals: Sequence[Array], tangents: Sequence[Any], *, segments: int, how: Reduce) -> Any:
    (ids, src, *base), out = primals, REDUCE.bind(*primals, segments=segments, how=how)
    if not jnp.issubdtype(out.dtype, jnp.inexact):
        return out, _no_tangent(out)
    pushed = [ad.instantiate_zeros(tangent) for tangent in tangents[1:]]
    if how.reduction in _LINEAR:
        return out, REDUCE.bind(ids, *pushed, segments=segments, how=how)
    derivative = ReduceDerivative(
        ADAPTER, _inside(ids, segments), segments, how, bool(base), *(base or [None]), src, out
    )
    return out, derivative.push(pushed[1] if base else None, pushed[0])


def _pull_reduce(grad: Any, ids: Array, src: Any, *base: Any, segments: int, how: Reduce) -> Any:
    # JAX transposes without conjugating.
    how = how._replace(alpha=how.alpha.conjugate())
    grad, derivative = (
        ad.instantiate_zeros(grad),
        ReduceDerivative(ADAPTER, _inside(ids, segments), segments, how, bool(base)),
    )
    pulls = zip((src, *base), (derivative.pull_to_src, derivative.pull_to_base), strict=False)
    return None, *(pull(grad) if ad.is_undefined_primal(operand) else None for operand, pull in pulls)


def _push_take(primals: Sequence[Array], tangents: Sequence[Any], *, segments: int) -> Any:
    out = TAKE.bind(*primals, segments=segments)
    if not jnp.issubdtype(out.dtype, jnp.inexact):
        return out, _no_tangent(out)
    return out, TAKE.bind(primals[0], ad.instantiate_zeros(tangents[1]), segments=segments)


def _pull_take(grad: Any, ids: Array, rows: Any, *, segments: int) -> Any:
    return None, REDUCE.bind(ids, ad.instantiate_zeros(grad), segments=segments, how=SUM)


def _push_others(primals: Sequence[Array], tangents: Sequence[Any], *, segments: int) -> Any:
    (ids, src), tangent = primals, ad.instantiate_zeros(tangents[1])
    return OTHERS.bind(ids, src, segments=segments), push_product_of_others(ADAPTER, ids, src, segments, tangent)


def _no_tangent(out: Array) -> Array:
    return np.zeros(out.shape, jax.dtypes.float0)


def _inside(ids: Array, segments: int) -> Array:
    return jnp.where(ids < segments, ids, -1)


ad.primitive_jvps.update({REDUCE: _push_reduce, TAKE: _push_take, OTHERS: _push_others})
ad.primitive_transposes.update({REDUCE: _pull_reduce, TAKE: _pull_take})
