"""Lowers the primitives: on the CPU as calls to our kernels, and elsewhere as plain ops."""

from __future__ import annotations

import functools
import pathlib
import re
import warnings
from collections.abc import Callable

import jax
import jaxlib
import numpy as np

from samebits.arrays.graph import primitives as graph_primitives
from samebits.frameworks.jax import internals
from samebits.frameworks.jax.arrays.graph_ops import GRAPH_OPS, with_64_bits
from samebits.kernels import _native
from samebits.kernels.codes import REDUCTIONS, TYPES, Start
from samebits.kernels.reductions import Reduce, empty_element

internals.check_for_lowering()

# The name by which compiled code calls the kernels.
_TARGET = "samebits_reduce_rows"
# A request asks for `product_of_others` with this in place of a reduction's code.
_OTHERS = -1
_SLOW = "JAX's exact sums run in plain operations, many times slower, and products are not exact"


@functools.cache
def can_call_kernels() -> bool:
    """Register our kernels with XLA on the first call, and say whether that worked. If not, it warns."""
    # native/bindings/xla.cpp speaks version 0 of XLA's interface, and jaxlib's own header says which it has.
    try:
        header = (pathlib.Path(jaxlib.__file__).parent / "include/xla/ffi/api/c_api.h").read_text()
        version = re.search(r"#define XLA_FFI_API_MAJOR 0\b.*#define XLA_FFI_API_MINOR (\d+)", header, re.DOTALL)
        if not (version and "XLA_FFI_Metadata_Extension" in header):
            raise NotImplementedError("its foreign function interface is of another version")
        jax.ffi.register_ffi_target(_TARGET, _native.xla_handler(int(version[1])), platform="cpu")
    except (OSError, AttributeError, RuntimeError) as error:
        warnings.warn(f"samebits cannot call its kernels from jax {jax.__version__} ({error}): {_SLOW}", stacklevel=2)
        return False
    return True


def lowering(compute: Callable[..., jax.Array], on_cpu: bool) -> internals.LoweringRule:
    """Make a lowering rule from `compute(use_kernels, *operands, **parameters)`."""

    def rule(
        context: internals.LoweringContext, *operands: internals.IrValue, **parameters: object
    ) -> list[internals.IrValue]:
        # What is exported must run without us.
        use_kernels = on_cpu and not internals.is_for_export(context) and can_call_kernels()

        def traced(*arrays: jax.Array) -> jax.Array:
            with with_64_bits(), jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
                return compute(use_kernels, *arrays, **parameters)

        if internals.has_symbolic_sizes(context):
            # Symbolic sizes have the computation's own integer type. Before version 0.8, constants narrow to it too.
            if hasattr(jax, "enable_x64"):
                return internals.lower_function(traced, context, *operands)
            context = internals.with_64_bit_sizes(context)
        with with_64_bits():
            return internals.lower_function(traced, context, *operands)

    return rule


def reduce_rows(
    use_kernels: bool, ids: jax.Array, src: jax.Array, base: jax.Array | None = None, *, segments: int, how: Reduce
) -> jax.Array:
    return graph_primitives.reduce_rows(
        GRAPH_OPS, base, ids, src, segments, how, _reduce_by_kernels if use_kernels else None
    )


def product_of_others(use_kernels: bool, ids: jax.Array, src: jax.Array, *, segments: int) -> jax.Array:
    ids = jax.numpy.where(ids < segments, ids, -1)
    if use_kernels:
        return _call(_OTHERS, Start.FRESH, b"", src.shape[0], ids, src)
    return graph_primitives.product_of_others(GRAPH_OPS, ids, src, segments)


def _reduce_by_kernels(base: jax.Array | None, ids: jax.Array, src: jax.Array, segments: int, how: Reduce) -> jax.Array:
    """Do the work of a `graph_primitives.Backend` with our kernels."""
    reduction = REDUCTIONS[how.reduction]
    if base is None:
        return _call(reduction, Start.FRESH, empty_element(src.dtype, how), segments, ids, src)
    return _call(reduction, Start.KEEP if how.include_self else Start.RESET, b"", segments, ids, src, base)


def _call(
    reduction: int, start: Start, empty: bytes, rows: int, ids: jax.Array, src: jax.Array, *base: jax.Array
) -> jax.Array:
    """Add a call of the kernels, whose result has `rows` rows and takes the memory of `base`."""
    # The layout is that of `Request` in native/bindings/xla.cpp.
    numbers = np.array([TYPES[src.dtype], reduction, start, 0, ids.dtype.itemsize, bool(empty)], np.int32)
    request = np.frombuffer(numbers.tobytes() + empty.ljust(8, b"\0"), np.int32)
    out = jax.ShapeDtypeStruct((rows, src.shape[1]), src.dtype)
    return jax.ffi.ffi_call(_TARGET, out, input_output_aliases={3: 0} if base else None)(request, ids, src, *base)
