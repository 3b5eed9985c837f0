"""Fills in `Adapter` for JAX."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from samebits.arrays.adapter import Adapter
from samebits.arrays.graph import primitives as graph_primitives
from samebits.frameworks.jax.arrays import derivatives
from samebits.frameworks.jax.arrays.dense import JaxDense
from samebits.frameworks.jax.arrays.graph_ops import JaxGraphOps
from samebits.frameworks.jax.arrays.primitives import OTHERS, REDUCE, TAKE, check_addressable
from samebits.kernels.codes import DTYPES, Buffer
from samebits.kernels.cpu import primitives
from samebits.kernels.cpu.arithmetic import cast
from samebits.kernels.reductions import SELECTIONS, Reduce, check_fits, check_ids


class JaxAdapter(JaxGraphOps, Adapter):
    dense = JaxDense()
    masks_bad_indices = True

    def owns(self, value: object) -> bool:
        return isinstance(value, jax.Array)

    def is_concrete(self, array: jax.Array) -> bool:
        return not isinstance(array, jax.core.Tracer)

    def to_numpy(self, array: jax.Array) -> Buffer:
        return np.asarray(array)

    def from_numpy(self, array: Buffer) -> jax.Array:
        narrow = array.astype(jax.dtypes.canonicalize_dtype(array.dtype))
        if array.dtype.kind in "iu" and narrow.dtype != array.dtype and (lost := narrow != array).any():
            raise ValueError(f"{array[lost].flat[0]} does not fit JAX's {narrow.dtype}; turn on jax_enable_x64")
        # What is known stays known under `jit`, and so can be checked, and can give the result's size.
        with jax.ensure_compile_time_eval():
            return jnp.asarray(narrow)

    def fingerprint_parts(self, array: jax.Array, name: str) -> tuple[str, Buffer] | dict[str, object]:
        if not self.is_concrete(array):
            raise ValueError(f"fingerprint: {name} is inside a JAX transform, where it has no one value")
        if array.is_deleted():
            raise ValueError(f"fingerprint: {name} has no values: its memory was donated or deleted")
        if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
            return {"key": str(array.dtype), "data": jax.random.key_data(array)}
        return self.type_name(array), np.asarray(array)

    def scalar(self, value: complex, type_name: str, like: jax.Array) -> jax.Array:
        return self.from_numpy(cast(value, DTYPES[type_name]))

    def moveaxis(self, array: jax.Array, source: int | Sequence[int], destination: int | Sequence[int]) -> jax.Array:
        return jnp.moveaxis(array, source, destination)

    def size_for(self, ids: jax.Array, least: int, most: int | None, op: str, argument: str) -> int:
        if least == most:
            return least
        if not self.is_concrete(ids):
            advice = "set minlength and maxlength alike" if op == "bincount" else f"use unsorted_{op}"
            raise TypeError(f"{op}: the result's size depends on {argument}, which JAX is tracing; {advice}")
        return super().size_for(np.asarray(ids), least, most, op, argument)

    def needs_gradient(self, array: jax.Array) -> bool:
        return not self.is_concrete(array)

    def reduce_rows(
        self, base: jax.Array | None, ids: jax.Array, src: jax.Array, segments: int, how: Reduce
    ) -> jax.Array:
        if isinstance(segments, int):
            check_fits(segments, src.shape[1] * src.dtype.itemsize if self.is_concrete(src) else 0, how)
            if self.is_concrete(ids):
                check_ids(np.asarray(ids), segments, how)
            if segments >= 2**31:
                ids = self.astype(ids, "int64")
        check_addressable(segments, ids, how.op)
        flat = ids if ids.ndim == 1 else ids.reshape(src.shape[0])
        matrices = (src,) if base is None else (src, base)
        return REDUCE.bind(flat, *matrices, segments=segments, how=how)

    def take_rows(self, rows: jax.Array, ids: jax.Array, some_negative: bool = False) -> jax.Array:
        check_addressable(rows.shape[0], self.astype(ids[:0], "int64"), "take")
        return TAKE.bind(ids, rows, segments=rows.shape[0])

    def product_of_others(self, ids: jax.Array, src: jax.Array, segments: int) -> jax.Array:
        return OTHERS.bind(ids, src, segments=segments)

    def index_step(self, step: str, x: jax.Array, numbers: Sequence[int], op: str, argument: str = "") -> jax.Array:
        if self.is_concrete(x) and all(isinstance(number, int) for number in numbers):
            return self.from_numpy(primitives.index_step(step, np.asarray(x), numbers, op, argument, 0))
        if step in SELECTIONS:
            return graph_primitives.select(self, jax.lax.stop_gradient(x), step, numbers[0])
        x = self.astype(x, "int64")
        return graph_primitives.within(self, x, numbers[0], step == "wrapped") if step in ("within", "wrapped") else x


ADAPTER = JaxAdapter()
derivatives.register(ADAPTER)
