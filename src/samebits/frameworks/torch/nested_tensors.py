"""The tensors among an op's arguments or results, which may lie in lists."""

from collections.abc import Callable
from typing import Any

from torch import Tensor


def tensors_in(value: object) -> list[Tensor]:
    """The tensors in a value, which may be one itself."""
    found = []
    for item in value if isinstance(value, (list, tuple)) else (value,):
        if isinstance(item, Tensor):
            found.append(item)
        elif isinstance(item, (list, tuple)):
            found += tensors_in(item)
    return found


def each_tensor(change: Callable[[Tensor], Any], value: Any) -> Any:
    """The same value, with each tensor in it changed."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, dict):
        return {name: each_tensor(change, item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(each_tensor(change, item) for item in value)
    return value
