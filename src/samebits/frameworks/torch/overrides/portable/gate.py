"""Closes the dispatcher: every op that is not shown to be safe gets a kernel of ours, or a guard that refuses it.

They are registered under `BackendSelect`, a key that every thread has, below autograd and above every device and
layout. So one registration serves them all, and a kernel that a library registers later does not get past it.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import torch

from samebits.base import settings
from samebits.base.patches import Patches
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides import forms
from samebits.frameworks.torch.overrides.portable import (
    complex_entries,
    entries,
    negated_copies,
    safe,
    self_test,
    stock,
    transforms,
)
from samebits.frameworks.torch.overrides.portable.devices import choices, current, routes, stock_kernels
from samebits.frameworks.torch.overrides.portable.ops import draws, optimizers
from samebits.frameworks.torch.overrides.portable.records import COMPLEX_RECORDS, RECORDS, Entry, Kernel, Record
from samebits.frameworks.torch.overrides.portable.stock import Stock

_ABOVE_BACKENDS, _COMPOSITE = "BackendSelect", "CompositeImplicitAutograd"


class Registration(NamedTuple):
    key: str
    kernel: Kernel
    stock: Stock
    is_ours: bool
    # Whether PyTorch has a kernel under the same key, which ours hides.
    hides: bool


_lock = threading.RLock()
# What is done with each overload that has been seen. None stands for one that is left alone.
_decisions: dict[str, Registration | None] = {}
_libraries: dict[str, torch.library.Library] = {}


def install(patches: Patches) -> None:
    self_test.run_once()
    stock.forget_warnings()
    transforms.install(patches)
    negated_copies.install(patches)
    if current.MAY_BE_OTHER:
        choices.install(patches)
    seen: set[str] = set()
    patches.on_undo(_unregister)
    _register_new(seen)
    internals.after_each_new_operator(patches, partial(_register_new, seen))
    # In eval mode a transformer's layers would otherwise be one fused op, with other bits than in training.
    patches.on_undo(partial(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled()))
    torch.backends.mha.set_fastpath_enabled(False)
    internals.wrap_adam_loops(patches, optimizers.adam_loop)
    internals.wrap_truncated_normal(patches, draws.truncated_normal_)
    internals.run_compiled_code_eagerly(patches)
    internals.wrap_compiled_graphs(patches, _refuse_graph)
    internals.wrap_graphs_compiled_ahead(patches, _refuse_graph)


def decision_for(op: str) -> Registration | None:
    """Our kernel or guard for an overload such as "aten::add.Tensor", or None if PyTorch's own is safe."""
    if op not in _decisions:
        _decisions[op] = _decide(op)
    return _decisions[op]


def _register_new(seen: set[str]) -> None:
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        new = set(internals.all_operators()) - seen
        seen |= new
        for op in new:
            if not (found := decision_for(op)):
                continue
            if found.hides:
                hidden = torch.library.get_kernel(op, "CPU" if found.key == _COMPOSITE else found.key)
                found.stock.hidden = partial(hidden.call_boxed, torch.DispatchKeySet(torch.DispatchKey.CPU))
            if (namespace := op.partition("::")[0]) not in _libraries:
                _libraries[namespace] = torch.library.Library(namespace, "IMPL")
            internals.register(_libraries[namespace], op, found.key, found.kernel)


def _unregister() -> None:
    with _lock:
        for library in _libraries.values():
            internals.unregister(library)


def _decide(op: str) -> Registration | None:
    is_composite = _is_composite(op)
    has_other_code = current.MAY_BE_OTHER and not is_composite and stock_kernels.needs_route(op)
    if op not in _covered() and safe.is_always_safe(op, is_composite) and not has_other_code:
        return None
    key, own = _COMPOSITE if is_composite else _ABOVE_BACKENDS, Stock(op)
    kernel = entries.entry_for(*_covered()[op], own) if op in _covered() else own.guard
    if for_complex := _covered(for_complex=True).get(op):
        complex_entries.attach(*for_complex, own)
    is_ours = op in _covered() or bool(for_complex)
    if current.MAY_BE_OTHER and not is_composite:
        kernel = routes.Route(own, kernel, is_ours, op in _covered() and routes.has_device_kernel(_covered()[op][0]))
    return Registration(key, kernel, own, is_ours, internals.has_kernel(op, key))


@cache
def _covered(for_complex: bool = False) -> dict[str, tuple[Record, forms.Form]]:
    found: dict[str, tuple[Record, forms.Form]] = {}
    for record in COMPLEX_RECORDS if for_complex else RECORDS:
        for form in _forms_served_by(record):
            if found.setdefault(f"aten::{form.overload}", (record, form))[0] is not record:
                raise ValueError(f"two portable kernels cover aten::{form.overload}")
    return found


def _forms_served_by(record: Record) -> Iterator[forms.Form]:
    """The record's own overload, and each other form that does not merely call one."""
    is_alone = record.is_alone or record.entry is Entry.COMPOSITE
    for form in forms.forms_of(record.op):
        op = f"aten::{form.overload}"
        has_own_kernel = op in _operators() and not safe.is_always_safe(op, _is_composite(op))
        if form.overload == record.op or (has_own_kernel and not is_alone):
            yield form


def _is_composite(op: str) -> bool:
    """Whether an overload is taken apart above autograd."""
    return internals.has_kernel(op, _COMPOSITE) and not internals.has_kernel(op, "CPU")


@cache
def _operators() -> frozenset[str]:
    """The dispatcher's overloads. TorchScript has more, for numbers."""
    return frozenset(internals.all_operators())


def _refuse_graph(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if settings.current and settings.current.portable:
        stock.refuse("inductor", "", settings.current)
    return original(*args, **kwargs)
