"""Brings `torch.func` to our composite kernels. It has copies of PyTorch's own, which it calls in their place."""

import warnings
from collections.abc import Iterator
from functools import cache, partial

import torch

from samebits.base.patches import Patches
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides import forms
from samebits.frameworks.torch.overrides.portable import entries
from samebits.frameworks.torch.overrides.portable.records import RECORDS, Entry, Kernel
from samebits.frameworks.torch.overrides.portable.stock import Stock

# The keys of any call under a transform, of any call under `vmap`, and of one with a tensor that is mapped over.
_ANY_TRANSFORM, _ANY_VMAP, _VMAP = "FuncTorchDynamicLayerFrontMode", "FuncTorchVmapMode", "FuncTorchBatched"
_LIBRARY = torch.library.Library("aten", "IMPL")


def install(patches: Patches) -> None:
    """Register the kernels. This comes before the gate hides PyTorch's composite ones."""
    patches.on_undo(partial(internals.unregister, _LIBRARY))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for op, key, hidden_key, stock, kernel in _registrations():
            hidden = torch.library.get_kernel(op, hidden_key)
            stock.hidden = partial(hidden.call_boxed, torch.DispatchKeySet(torch.DispatchKey.CPU))
            internals.register(_LIBRARY, op, key, kernel)


@cache
def _registrations() -> list[tuple[str, str, str, Stock, Kernel]]:
    found = []
    for record in (record for record in RECORDS if record.entry is Entry.COMPOSITE):
        op = f"aten::{record.op}"
        for key, hidden_key in _keys_of(op):
            form = next(form for form in forms.forms_of(record.op) if form.overload == record.op)
            found.append((op, key, hidden_key, stock := Stock(op), entries.entry_for(record, form, stock)))
    return found


def _keys_of(op: str) -> Iterator[tuple[str, str]]:
    """Each key at which a transform would go round our kernel, and the key of the kernel that stands for PyTorch's."""
    yield from ((key, key) for key in (_ANY_TRANSFORM, _ANY_VMAP) if internals.has_kernel(op, key))
    if not internals.has_kernel(op, "CompositeImplicitAutograd") or internals.has_kernel(op, _VMAP):
        return
    schema = internals.schema_of(internals.operator_named(op))
    # Without a rule `vmap` calls the op for each sample, unless it takes a list of tensors.
    if internals.has_kernel(op, f"{_VMAP}Decomposition") or "Tensor[]" in str(schema):
        yield _VMAP, "CPU"
