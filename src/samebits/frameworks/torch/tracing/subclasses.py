"""Finds where a tensor subclass with a `__torch_dispatch__` of its own keeps its values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from samebits.frameworks.torch import internals

# How deep to look into the containers and subclasses among a subclass's attributes.
_MOST_LEVELS = 3


def contents(tensor: Tensor) -> list[object]:
    """The tensors that hold a subclass's values, which may be subclasses themselves.

    Those are the ones that it declares, or else its own memory and the arrays among its attributes.
    """
    if internals.has_no_values_yet(tensor):
        return []
    if hasattr(tensor, "__tensor_flatten__"):
        return [getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]]
    return [*_own_memory(tensor), *_arrays_in(_attributes(tensor), _MOST_LEVELS)]


def _own_memory(tensor: Tensor) -> list[Tensor]:
    """A plain tensor over the subclass's memory, unless it is a wrapper, which has none."""
    with internals.without_torch_dispatch(), internals.without_torch_function():
        has_memory = internals.has_storage(tensor) and tensor.layout is torch.strided and internals.address_of(tensor)
        if not has_memory:
            return []
        plain = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        return [plain.set_(tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())]


def _attributes(value: Any) -> list[object]:
    slots = (name for kind in type(value).__mro__ for name in _names(vars(kind).get("__slots__", ())))
    return [*getattr(value, "__dict__", {}).values(), *(getattr(value, name, None) for name in slots)]


def _names(slots: Any) -> list[str]:
    return [name for name in ([slots] if isinstance(slots, str) else slots) if not name.startswith("__")]


def _arrays_in(values: list[object], levels: int) -> Iterator[Tensor]:
    """The arrays among some values. Only so many levels are followed, since they may lead back to where they began."""
    for value in values:
        if isinstance(value, Tensor) and type(value).__torch_dispatch__ is Tensor.__torch_dispatch__:
            yield value
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            yield torch.from_numpy(np.frombuffer(value.tobytes(), np.uint8).copy())
        elif not levels:
            continue
        elif isinstance(value, Tensor):
            if internals.has_no_values_yet(value) or hasattr(value, "__tensor_flatten__"):
                yield value
            else:
                yield from _own_memory(value)
                yield from _arrays_in(_attributes(value), levels - 1)
        elif isinstance(value, (list, tuple, dict)):
            yield from _arrays_in(list(value.values() if isinstance(value, dict) else value), levels - 1)
