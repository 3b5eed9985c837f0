"""An op's functional, in-place and `out=` forms, found from its schema and each served by the override's one kernel."""

import functools
from enum import Enum, auto
from typing import Any, NamedTuple

from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends.memory import uninitialized
from samebits.frameworks.torch.overrides.destinations import can_receive, deliver, refuse_overlap
from samebits.frameworks.torch.overrides.override import Kernel, Override, Result, When


class Kind(Enum):
    FUNCTIONAL = auto()
    IN_PLACE = auto()
    OUT = auto()


class Form(NamedTuple):
    """One overload of an op."""

    # Such as "scatter_reduce.two_out".
    overload: str
    kind: Kind
    # The names of its `out=` arguments, in the order of the results.
    destinations: tuple[str, ...]
    # Whether it takes `dtype=`, which by default is the destination's.
    takes_dtype: bool


@functools.cache
def forms_of(op: str) -> tuple[Form, ...]:
    """The overloads that take the same inputs as `op`, itself included. There are none if this PyTorch lacks it."""
    name = op.partition(".")[0].removesuffix("_")
    found = [*internals.schemas_named(f"aten::{name}"), *internals.schemas_named(f"aten::{name}_")]
    schemas = {_overload(schema): schema for schema in found}
    if op not in schemas:
        return ()
    return tuple(_form(schema) for schema in schemas.values() if _inputs(schema) == _inputs(schemas[op]))


def kernel_for(override: Override, form: Form) -> Kernel:
    """The override's kernel with the signature of one form. Like that kernel, it may take a backend first."""
    if form.kind is (Kind.IN_PLACE if override.is_in_place else Kind.FUNCTIONAL):
        return override.kernel
    if not override.is_in_place:
        return functools.partial(_compute_then_deliver, override, form)
    if form.kind is Kind.FUNCTIONAL:
        return functools.partial(_write_a_copy, override)
    return functools.partial(_write_out, override, form)


def _overload(schema: internals.Schema) -> str:
    return f"{schema.name}.{schema.overload_name}".removeprefix("aten::").removesuffix(".")


def _inputs(schema: internals.Schema) -> list[tuple[str, bool]]:
    return [(str(argument.type), argument.kwarg_only) for argument in schema.arguments if not argument.is_out]


def _form(schema: internals.Schema) -> Form:
    destinations = tuple(argument.name for argument in schema.arguments if argument.is_out)
    kind = Kind.OUT if destinations else Kind.IN_PLACE if schema.name.endswith("_") else Kind.FUNCTIONAL
    takes_dtype = any(argument.name == "dtype" and argument.kwarg_only for argument in schema.arguments)
    return Form(_overload(schema), kind, destinations, takes_dtype)


def _write_a_copy(override: Override, /, *args: Any, **kwargs: Any) -> Result | None:
    """The functional form of an in-place kernel."""
    first = int(override.takes_backend)
    base: Tensor = args[first]
    copy = uninitialized(base.shape, base.dtype, base.device).copy_(base)
    return override.kernel(*args[:first], copy, *args[first + 1 :], **kwargs)


def _write_out(override: Override, form: Form, /, *args: Any, **kwargs: Any) -> Result | None:
    """The `out=` form of an in-place kernel."""
    out: Tensor = kwargs.pop(form.destinations[0])
    base, *others = args[override.takes_backend :]
    if out is base:
        return override.kernel(*args, **kwargs)
    if not _accepts(override, out, base):
        return None
    if override.refuses_overlap:
        refuse_overlap(override.name, out, (other for other in others if isinstance(other, Tensor)))
    result = _write_a_copy(override, *args, **kwargs)
    return deliver(result, out) if isinstance(result, Tensor) else None


def _compute_then_deliver(override: Override, form: Form, /, *args: Any, **kwargs: Any) -> Result | None:
    """The in-place or `out=` form of a kernel that returns new tensors."""
    inputs = args[override.takes_backend :]
    outs: list[Tensor] = [kwargs.pop(name) for name in form.destinations] or [inputs[0]]
    if form.takes_dtype and kwargs.get("dtype") is None:
        kwargs["dtype"] = outs[0].dtype
    computed: Any = override.kernel(*args, **kwargs)
    if computed is None:
        return None
    pairs = list(zip(computed if len(outs) > 1 else [computed], outs, strict=True))
    if not all(_accepts(override, out, result) for result, out in pairs):
        return None
    if override.refuses_overlap and form.kind is Kind.OUT:
        refuse_overlap(override.name, outs[0], (x for x in inputs if isinstance(x, Tensor)))
    delivered = tuple(deliver(result, out) for result, out in pairs)
    return delivered if len(outs) > 1 else delivered[0]


def _accepts(override: Override, out: Tensor, result: Tensor) -> bool:
    """Whether `out` can hold the result. If not, PyTorch's kernel words the error, unless it is one that races."""
    if out.device == result.device and (can_receive(out, result.dtype) or (out.is_sparse and result.is_sparse)):
        return True
    if override.when is When.ALWAYS:
        return False
    raise RuntimeError(
        f"{override.name}: the destination must be {result.dtype} on {result.device} and not expanded, but it is "
        f"{out.dtype} on {out.device} with strides {list(out.stride())}"
    )
