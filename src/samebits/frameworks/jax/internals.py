"""JAX's private API, which no other module names.

A private module is imported when it is first used, so that a release which moves one loses one feature and keeps the
rest. A feature calls its `check_for_...` function before it changes anything, and so never fails inside a user's call.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import jax
import numpy as np

from samebits.base.memo import Memo
from samebits.base.patches import Patches, Wrapper
from samebits.base.user_line import Line

if TYPE_CHECKING:
    from jax._src.interpreters import mlir, pxla
    from jax.extend.core import Primitive
    from jaxlib.mlir import ir

    from samebits.kernels.codes import Buffer

    # What a lowering rule is told of its op and of the computation around it.
    LoweringContext: TypeAlias = mlir.LoweringRuleContext
    # An operand or a result in the MLIR that is being written.
    IrValue: TypeAlias = ir.Value
    # It is called as `rule(context, *operands, **parameters)`.
    LoweringRule: TypeAlias = Callable[..., Sequence[IrValue]]
    # A compiled computation, which is called with a flat list of arrays.
    Executable: TypeAlias = pxla.ExecuteReplicated

_MODULES: dict[str, ModuleType] = Memo(importlib.import_module)
_MLIR = "jax._src.interpreters.mlir"
_STABLEHLO = "jaxlib.mlir.dialects.stablehlo"
_PXLA = "jax._src.interpreters.pxla"
_PJIT = "jax._src.pjit"
_SOURCE_INFO = "jax._src.source_info_util"
_BRIDGE = "jax._src.xla_bridge"


def _import_all(*names: str) -> None:
    for name in names:
        _MODULES[name]


def check_for_lowering() -> None:
    """Raise ImportError if this version lacks a module that our lowering rules need."""
    _import_all(_MLIR, _STABLEHLO)


def check_for_tracing() -> None:
    """Raise ImportError if this version lacks a module that the tracer needs."""
    _import_all(_PJIT, _SOURCE_INFO, _BRIDGE, _PXLA)


# The runtime's state.


def has_started() -> bool:
    """Say whether JAX has started a device, and so has read XLA's flags."""
    return bool(_MODULES[_BRIDGE]._backends)


def may_have_started() -> bool:
    """Say what `has_started` says, or True if this version does not tell."""
    return bool(getattr(sys.modules.get(_BRIDGE), "_backends", True))


# Lowering.


def wrap_cpu_lowering(patches: Patches, primitive: Primitive, wrapper: Wrapper) -> None:
    """Hook the rule that lowers one of JAX's own primitives for the CPU."""
    mlir = _MODULES[_MLIR]
    table = mlir._platform_specific_lowerings["cpu"]
    stock = table.get(primitive) or mlir._lowerings[primitive]
    if primitive in table:
        patches.on_undo(partial(table.__setitem__, primitive, stock))
    else:
        patches.on_undo(partial(table.pop, primitive))
    mlir.register_lowering(primitive, partial(wrapper, getattr(stock, "rule", stock)), platform="cpu")
    # A cached rule is not shown where its operands come from.
    uncached: set[Primitive] = getattr(mlir, "_uncacheable_primitives", set())
    if primitive not in uncached:
        uncached.add(primitive)
        patches.on_undo(partial(uncached.discard, primitive))


def mend_lowering_for_several_platforms(patches: Patches) -> None:
    """Keep JAX 0.10 from failing on an uncached rule for several platforms, where it adds a tuple to a list."""

    def lower_with_list(lower: LoweringRule, context: LoweringContext, /, *args: object, **kwargs: object) -> object:
        if isinstance(context.avals_out, tuple):
            context.avals_out = list(context.avals_out)
        return lower(context, *args, **kwargs)

    patches.wrap(_MODULES[_MLIR], "lower_per_platform", lower_with_list)


def is_for_export(context: LoweringContext) -> bool:
    return bool(context.module_context.lowering_parameters.for_export)


def has_symbolic_sizes(context: LoweringContext) -> bool:
    return bool(context.module_context.shape_poly_state.dim_vars)


def first_operand_type(context: LoweringContext) -> np.dtype[Any]:
    dtype: np.dtype[Any] = context.avals_in[0].dtype
    return dtype


def with_64_bit_sizes(context: LoweringContext) -> LoweringContext:
    """Return the same context with its symbolic sizes converted to int64."""
    ir = _MODULES[_MLIR].ir
    wide = ir.RankedTensorType.get([], ir.IntegerType.get_signless(64))
    return context.replace(dim_var_values=[_MODULES[_STABLEHLO].convert(wide, size) for size in context.dim_var_values])


def lower_function(function: Callable[..., jax.Array], context: LoweringContext, *operands: IrValue) -> list[IrValue]:
    """Lower an op as the ops of a function with one result.

    Our ops send rows anywhere, so how the operands are sharded is left to the compiler.
    """
    mlir = _MODULES[_MLIR]
    meshes = (getattr(getattr(aval, "sharding", None), "mesh", None) for aval in context.avals_in)
    mesh = next((mesh for mesh in meshes if getattr(mesh, "explicit_axes", ())), None)
    if mesh is None:
        return list(mlir.lower_fun(function, multiple_results=False)(context, *operands))
    mesh = mesh.update_axis_types(dict.fromkeys(mesh.explicit_axes, jax.sharding.AxisType.Auto))
    with jax.sharding.use_abstract_mesh(mesh):
        avals = [aval.update(sharding=jax.sharding.NamedSharding(mesh, jax.P())) for aval in context.avals_in]
        (out,) = mlir.lower_fun(function, multiple_results=False)(context.replace(avals_in=avals), *operands)
    return [mlir.lower_with_sharding_in_types(context, out, context.avals_out[0])]


def is_filled_with_zeros(value: IrValue) -> bool:
    """Say whether a floating operand is seen to be a constant +0, broadcast or not."""
    op = getattr(value.owner, "operation", None)
    if op is None:
        return False
    if op.name == "stablehlo.broadcast_in_dim":
        return is_filled_with_zeros(op.operands[0])
    return op.name == "stablehlo.constant" and str(op.attributes["value"]).startswith("dense<0.000000e+00>")


# Tracing.


def wrap_executable_calls(patches: Patches, wrapper: Wrapper) -> None:
    """Hook every call of an `Executable`. What has been called before is seen only once JAX's caches are cleared."""
    pxla = _MODULES[_PXLA]
    # Without these two, JAX calls an executable from C++ after its first call.
    patches.wrap(_MODULES[_PJIT], "_get_fastpath_data", lambda *args, **kwargs: None)
    patches.wrap(pxla.MeshExecutable, "create_cpp_call", lambda *args, **kwargs: None)
    patches.wrap(pxla.ExecuteReplicated, "__call__", wrapper)


def jit_name(executable: Executable) -> str:
    """Return a name such as "jit(step)". Some versions give only the function's."""
    name: str = executable.name
    return name if "(" in name else f"jit({name})"


def has_host_callbacks(executable: Executable) -> bool:
    return bool(executable.has_host_callbacks)


def hlo_text(executable: Executable) -> str:
    """Return the compiled HLO, which holds the names of scopes and transforms, or "" if it cannot be read."""
    try:
        return "".join(module.to_string() for module in executable.xla_executable.hlo_modules())
    except (AttributeError, RuntimeError):
        return ""


def writable_refs(executable: Executable, args: Sequence[object]) -> list[object]:
    """Return each `Ref` that a call may have written: those among its arguments, and those that it closes over."""
    if not getattr(executable, "mut", None):
        return []
    return [value for value in (*args, *executable.mut.in_mut) if hasattr(value, "_refs")]


def underlying_array(value: object) -> object:
    """Return the array inside a `Ref` or a typed random key, or any other value itself."""
    if hasattr(value, "_refs"):
        value = value._refs._buf
    return getattr(value, "_base_array", value)


def read_without_caching(array: jax.Array) -> Buffer:
    """Read an array's elements. `np.asarray` would leave a host copy on an accelerator's array while that lives."""
    read = getattr(array, "_single_device_array_to_np_array_did_copy", None)
    return np.asarray(read()[0] if read and array.is_fully_replicated else array)


def forward_lines() -> Iterator[Line]:
    """Yield the stack of the forward op, innermost first, if JAX is now running that op's transpose."""
    source = _MODULES[_SOURCE_INFO].current()
    if source.traceback is not None and "transpose(" in str(source.name_stack):
        for frame in source.traceback.frames:
            yield frame.file_name, frame.line_num
