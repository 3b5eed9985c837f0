"""How the primitives are compiled: on the CPU as calls to our kernels, and elsewhere as plain operations."""

import functools
import pathlib
import re
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jaxlib
import numpy as np
from jax._src.interpreters import mlir
from jaxlib.mlir.dialects import stablehlo as hlo

from samebits.arrays.adapter import Array
from samebits.arrays.graph import primitives as graph_primitives
from samebits.arrays.graph.graph_ops import Toolkit
from samebits.frameworks.jax.arrays.graph_ops import JaxToolkit, with_64_bits
from samebits.kernels import _native
from samebits.kernels.codes import REDUCTIONS, TYPES, Start
from samebits.kernels.reductions import Reduce, empty_element

KIT = JaxToolkit()
_TARGET = "samebits_reduce_rows"
_OTHERS = -1
SLOW = "JAX's exact sums run in plain operations, many times slower, and products are not exact"


@functools.cache
def can_call_kernels() -> bool:
    """native/bindings/xla.cpp speaks version 0 of XLA's interface, and jaxlib's own header says which it has."""
    try:
        header = (pathlib.Path(jaxlib.__file__).parent / "include/xla/ffi/api/c_api.h").read_text()
        version = re.search(r"#define XLA_FFI_API_MAJOR 0\b.*#define XLA_FFI_API_MINOR (\d+)", header, re.DOTALL)
        if not (version and "XLA_FFI_Metadata_Extension" in header):
            raise NotImplementedError("its foreign function interface is of another version")
        jax.ffi.register_ffi_target(_TARGET, _native.xla_handler(int(version[1])), platform="cpu")
    except (OSError, AttributeError, RuntimeError) as error:
        warnings.warn(f"samebits cannot call its kernels from jax {jax.__version__} ({error}): {SLOW}", stacklevel=2)
        return False
    return True


def lowering(compute: Callable[..., Array], on_cpu: bool) -> Callable[..., Any]:
    """A lowering rule from `compute(native, *operands, **parameters)`. An exported program must not need us."""

    def rule(context: Any, *operands: Any, **parameters: Any) -> Any:
        native = on_cpu and not context.module_context.lowering_parameters.for_export and can_call_kernels()

        def traced(*arrays: Array) -> Array:
            with with_64_bits(), jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
                return compute(native, *arrays, **parameters)

        def lower(context: Any, *operands: Any) -> list[Any]:
            meshes = (getattr(getattr(aval, "sharding", None), "mesh", None) for aval in context.avals_in)
            mesh = next((mesh for mesh in meshes if getattr(mesh, "explicit_axes", ())), None)
            if mesh is None:
                return list(mlir.lower_fun(traced, multiple_results=False)(context, *operands))
            # Rows go anywhere, so how the operands are sharded is left to the compiler.
            mesh = mesh.update_axis_types(dict.fromkeys(mesh.explicit_axes, jax.sharding.AxisType.Auto))
            with jax.sharding.use_abstract_mesh(mesh):
                avals = [aval.update(sharding=jax.sharding.NamedSharding(mesh, jax.P())) for aval in context.avals_in]
                (out,) = mlir.lower_fun(traced, multiple_results=False)(context.replace(avals_in=avals), *operands)
            return [mlir.lower_with_sharding_in_types(context, out, context.avals_out[0])]

        if context.module_context.shape_poly_state.dim_vars:
            # Symbolic sizes have the program's own integer type. Before version 0.8, constants narrow to it too.
            if hasattr(jax, "enable_x64"):
                return lower(context, *operands)
            wide = mlir.ir.RankedTensorType.get([], mlir.ir.IntegerType.get_signless(64))
            context = context.replace(dim_var_values=[hlo.convert(wide, size) for size in context.dim_var_values])
        with with_64_bits():
            return lower(context, *operands)

    return rule


def reduce_rows(native: bool, ids: Array, src: Array, base: Array = None, *, segments: int, how: Reduce) -> Array:
    return graph_primitives.reduce_rows(KIT, base, ids, src, segments, how, _core if native else None)


def product_of_others(native: bool, ids: Array, src: Array, *, segments: int) -> Array:
    ids = jax.numpy.where(ids < segments, ids, -1)
    if native:
        return _call(_OTHERS, Start.FRESH, b"", src.shape[0], ids, src)
    return graph_primitives.product_of_others(KIT, ids, src, segments)


def _core(kit: Toolkit, base: Array | None, ids: Array, src: Array, segments: int, how: Reduce) -> Array:
    reduction = REDUCTIONS[how.reduction]
    if base is None:
        return _call(reduction, Start.FRESH, empty_element(src.dtype, how), segments, ids, src)
    return _call(reduction, Start.KEEP if how.include_self else Start.RESET, b"", segments, ids, src, base)


def _call(reduction: int, start: int, empty: bytes, rows: int, ids: Array, src: Array, *base: Array) -> Array:
    """The request is native/bindings/xla.cpp's `Request`."""
    numbers = np.array([TYPES[src.dtype], reduction, start, 0, ids.dtype.itemsize, bool(empty)], np.int32)
    request = np.frombuffer(numbers.tobytes() + empty.ljust(8, b"\0"), np.int32)
    out = jax.ShapeDtypeStruct((rows, src.shape[1]), src.dtype)
    return jax.ffi.ffi_call(_TARGET, out, input_output_aliases={3: 0} if base else None)(request, ids, src, *base)
