"""Takes a call with complex numbers to its kernel. Only calls that the op's real kernel has declined come here."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.nested_tensors import tensors_in
from samebits.frameworks.torch.overrides.destinations import deliver, refuse_overlap
from samebits.frameworks.torch.overrides.forms import Form, Kind
from samebits.frameworks.torch.overrides.portable.entries import conformed, layouts_of
from samebits.frameworks.torch.overrides.portable.records import Entry, Kernel, Record
from samebits.frameworks.torch.overrides.portable.stock import Arguments, Keywords, Stock

# The type of a result, and the complex type that it is computed in.
_COMPUTED_IN = {
    torch.float32: torch.complex64,
    torch.complex64: torch.complex64,
    torch.float64: torch.complex128,
    torch.complex128: torch.complex128,
}


def attach(record: Record, form: Form, stock: Stock) -> None:
    """Have `stock` try a complex kernel before it refuses a call."""
    functional = stock if form.overload == record.op else Stock(f"aten::{record.op}")
    stock.complex_kernel = partial(_rehearsed, record, form, stock, functional)
    if record.entry is Entry.ELEMENTWISE and form.kind is not Kind.OUT:
        stock.quick_complex_kernel = partial(_quick, record.kernel, form.kind is Kind.IN_PLACE)


def _quick(kernel: Kernel, is_in_place: bool, args: Arguments, kwargs: Keywords) -> Any:
    return kernel(args[0] if is_in_place else None, *args, **kwargs)


def _rehearsed(record: Record, form: Form, stock: Stock, functional: Stock, args: Arguments, kwargs: Keywords) -> Any:
    layout, others = layouts_of(stock, args, kwargs)[0], dict(kwargs)
    out = others.pop(form.destinations[0]) if form.destinations else args[0] if form.kind is Kind.IN_PLACE else None
    if functional is not stock:
        if form.takes_dtype and others.get("dtype") is None and out is not None and out.is_complex():
            others["dtype"] = out.dtype
        layout = layouts_of(functional, args, others)[0]
    inputs = tensors_in((*args, *others.values()))
    if layout is None or layout.dtype not in _COMPUTED_IN:
        return None
    if not layout.dtype.is_complex and not any(x.is_complex() for x in inputs):
        return None
    if record.entry is Entry.ELEMENTWISE:
        result = record.kernel(None, *(_cast(x, _COMPUTED_IN[layout.dtype]) for x in args), **others)
    else:
        room = out if functional is stock and out is not None else internals.empty_on_cpu(*layout)
        with internals.without_autocast():
            result = record.kernel(room, *args, **others)
    if result is None or result is out:
        return result
    if out is None:
        return conformed(result, layout)
    if record.entry is Entry.ELEMENTWISE:
        refuse_overlap(stock.name, out, (x for x in inputs if not _is_same_view(x, out)))
    return deliver(result, out)


def _is_same_view(a: Tensor, b: Tensor) -> bool:
    return (a.data_ptr(), a.shape, a.stride()) == (b.data_ptr(), b.shape, b.stride())


def _cast(value: Any, dtype: torch.dtype) -> Any:
    return value.to(dtype) if isinstance(value, Tensor) else int(value) if value.__class__ is bool else value
