"""Turns a record into the function that the dispatcher calls for one form of its op."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.internals import never_compiled, without_autocast, without_torch_function
from samebits.frameworks.torch.nested_tensors import tensors_in
from samebits.frameworks.torch.overrides import forms
from samebits.frameworks.torch.overrides.destinations import deliver, refuse_overlap
from samebits.frameworks.torch.overrides.forms import Form, Kind
from samebits.frameworks.torch.overrides.override import Override
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.records import DONE, Entry, Kernel, Record
from samebits.frameworks.torch.overrides.portable.stock import Arguments, Keywords, Stock, is_inside_stock

_MOST_REHEARSALS = 4096
_TYPES = core.FLOATS | core.INTEGERS


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype


_rehearsals: dict[Hashable, list[_Layout | None]] = {}


def entry_for(record: Record, form: Form, stock: Stock) -> Kernel:
    if record.entry is Entry.ELEMENTWISE:
        return _elementwise(record.kernel, form, stock)
    if record.entry is Entry.COMPOSITE:
        return _composite(record.kernel, stock)
    kernel = record.kernel
    is_own_form = form.overload == record.op
    if not is_own_form:
        kernel = forms.kernel_for(Override(record.op, kernel, takes_backend=False), form)
    if record.entry is Entry.DIRECT and is_own_form:
        return _direct(kernel, stock)
    conforms = form.kind is Kind.FUNCTIONAL
    if record.entry is Entry.REHEARSED and not is_own_form and not record.op.partition(".")[0].endswith("_"):
        # The result takes the type of the functional form's, before it is delivered.
        rehearsed = _rehearsed(record.kernel, Stock(f"aten::{record.op}"), conforms=True)
        kernel = forms.kernel_for(Override(record.op, rehearsed, takes_backend=False), form)
    elif record.entry is Entry.REHEARSED:
        kernel = _rehearsed(kernel, stock, conforms)
    return _checked(kernel, stock, checks_types=record.entry is not Entry.DIRECT)


def _direct(kernel: Kernel, stock: Stock) -> Kernel:
    @never_compiled
    def entry(*args: Any, **kwargs: Any) -> Any:
        result = kernel(*args, **kwargs)
        return stock.decline(args, kwargs) if result is None else result

    return entry


def _composite(kernel: Kernel, stock: Stock) -> Kernel:
    @never_compiled
    def entry(*args: Any, **kwargs: Any) -> Any:
        with without_torch_function():
            # An export computes nothing, and should give the graph that it gives outside the mode.
            if torch.compiler.is_exporting():
                return stock.run([], args, kwargs)
            return kernel(stock.hidden, *args, **kwargs)

    return entry


def _checked(kernel: Kernel, stock: Stock, checks_types: bool) -> Kernel:
    @never_compiled
    def entry(*args: Any, **kwargs: Any) -> Any:
        if checks_types and not _is_ours(args, kwargs):
            return stock.decline(args, kwargs)
        with without_torch_function():
            if internals.is_autocast_on():
                with without_autocast():
                    result = kernel(*args, **kwargs)
            else:
                result = kernel(*args, **kwargs)
        return stock.decline(args, kwargs) if result is None else None if result is DONE else result

    return entry


def _is_ours(args: Arguments, kwargs: Keywords) -> bool:
    kinds = core.kinds((*args, *kwargs.values()) if kwargs else args)
    if (dtype := kwargs.get("dtype")) is not None:
        return dtype in core.FLOATS and not kinds & core.HAS_OTHERS
    return bool(kinds & (core.HAS_FLOATS | core.HAS_DOUBLES)) and not kinds & core.HAS_OTHERS


def _signature(value: Any) -> object:
    """What PyTorch's checks of an argument may depend on, but for a tensor's values."""
    kind = type(value)
    if kind is float:
        return value < 0, value <= 0, value < 1, value <= 1
    if kind is list or kind is tuple:
        return tuple(map(_signature, value))
    if issubclass(kind, Tensor):
        return value.shape, value.stride(), value.dtype
    return None if kind is torch.Generator else (kind, value)


def layouts_of(stock: Stock, args: Arguments, kwargs: Keywords) -> list[_Layout | None]:
    """The layouts of the results that PyTorch's kernel gives. It raises that kernel's error for an invalid call."""
    key = stock.op, _signature(args), *kwargs, _signature(tuple(kwargs.values())), torch.get_default_dtype()
    if (layouts := _rehearsals.get(key)) is None:
        results = stock.rehearse(args, kwargs)
        layouts = [
            _Layout(tuple(x.shape), x.stride(), x.dtype) if isinstance(x, Tensor) else None
            for x in (results if isinstance(results, tuple) else (results,))
        ]
        if len(_rehearsals) >= _MOST_REHEARSALS:
            _rehearsals.clear()
        _rehearsals[key] = layouts
    return layouts


def conformed(result: Any, layout: _Layout | None) -> Any:
    if layout is None or not isinstance(result, Tensor) or result.shape != layout.shape:
        return result
    if result.dtype == layout.dtype and (result.stride() == layout.strides or 0 in layout.strides):
        return result
    if result.is_cuda:
        return result.new_empty_strided(layout.shape, layout.strides, dtype=layout.dtype).copy_(result)
    return internals.empty_on_cpu(*layout).copy_(result)


def _rehearsed(kernel: Kernel, stock: Stock, conforms: bool) -> Kernel:
    def rehearsed(*args: Any, **kwargs: Any) -> Any:
        # PyTorch's kernel may call another form of its own op, which must not be rehearsed in turn.
        if is_inside_stock():
            return None
        layouts = layouts_of(stock, args, kwargs)
        result = kernel(*args, **kwargs)
        if not conforms:
            return result
        return tuple(map(conformed, result, layouts)) if isinstance(result, tuple) else conformed(result, layouts[0])

    return rehearsed


def _elementwise(kernel: Kernel, form: Form, stock: Stock) -> Kernel:
    # A small model's step is mostly these few lines.
    def functional(*args: Any, **kwargs: Any) -> Any:
        result = kernel(None, *args, **kwargs)
        return _with_casts(kernel, form, stock, args, kwargs) if result is None else result

    def in_place(*args: Any, **kwargs: Any) -> Any:
        result = kernel(args[0], *args, **kwargs)
        return _with_casts(kernel, form, stock, args, kwargs) if result is None else result

    def into(*args: Any, **kwargs: Any) -> Any:
        others = dict(kwargs)
        result = kernel(others.pop(form.destinations[0]), *args, **others)
        return _with_casts(kernel, form, stock, args, kwargs) if result is None else result

    entries: dict[Kind, Callable[..., Any]] = {Kind.FUNCTIONAL: functional, Kind.IN_PLACE: in_place, Kind.OUT: into}
    return never_compiled(entries[form.kind])


def _with_casts(kernel: Kernel, form: Form, stock: Stock, args: Arguments, kwargs: Keywords) -> Any:
    """An elementwise call that is invalid or not ours, or whose types differ, or whose destination needs care."""
    if stock.takes_as_integers(args, kwargs):
        return stock.run_on_cpu(args, kwargs)
    with without_torch_function():
        if stock.quick_complex_kernel and (result := stock.quick_complex_kernel(args, kwargs)) is not None:
            return result
        tensors = tensors_in((*args, *kwargs.values()))
        if is_inside_stock() or stock.is_safe(tensors, args, kwargs):
            return stock.run(tensors, args, kwargs)
        others = dict(kwargs)
        out = others.pop(form.destinations[0]) if form.destinations else args[0] if form.kind is Kind.IN_PLACE else None
        layout = layouts_of(stock, args, kwargs)[0] if all(map(core.is_ordinary, tensors)) else None
        if layout is None or layout.dtype not in core.FLOATS or not all(x.dtype in _TYPES for x in tensors):
            return stock.decline(args, kwargs)
        cast = partial(_cast, _promoted_real(tensors_in((*args, *others.values()))))
        if (result := kernel(None, *map(cast, args), **{name: cast(x) for name, x in others.items()})) is None:
            return stock.decline(args, kwargs)
        if out is None:
            return conformed(result, layout)
        inputs = (
            x for x in tensors if (x.data_ptr(), x.shape, x.stride()) != (out.data_ptr(), out.shape, out.stride())
        )
        refuse_overlap(stock.name, out, inputs)
        return deliver(result, out)


def _promoted_real(inputs: list[Tensor]) -> torch.dtype:
    """The type to compute in. As in PyTorch, floats with no axes have a say only if no floats have axes."""
    floats = [x for x in inputs if x.is_floating_point()]
    if not floats:
        return torch.promote_types(torch.get_default_dtype(), torch.float32)
    return core.real_type(*[x for x in floats if x.dim()] or floats)


def _cast(real: torch.dtype, value: Any) -> Any:
    return core.map("copy", real, value) if isinstance(value, Tensor) and value.dtype is not real else value
