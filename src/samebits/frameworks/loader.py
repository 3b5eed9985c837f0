"""The frameworks that samebits knows. Importing this module imports none of them."""

from typing import TYPE_CHECKING

from samebits.base.memo import Memo
from samebits.frameworks import jax, keras, tensorflow, torch
from samebits.frameworks.protocols import Framework

if TYPE_CHECKING:
    from samebits.arrays.adapter import Adapter

# Generators are seeded in this order. Keras comes after the frameworks that it runs on.
FRAMEWORKS: tuple[Framework, ...] = (torch.TORCH, tensorflow.TENSORFLOW, jax.JAX, keras.KERAS, keras.TF_KERAS)


def _adapter_for_type(kind: type) -> "Adapter | None":
    return next((f.arrays.load() for f in FRAMEWORKS if f.arrays and f.arrays.owns_type(kind)), None)


_ADAPTERS = Memo(_adapter_for_type)


def adapter_for(value: object) -> "Adapter | None":
    """The adapter of a framework's array, loaded when the first such array is met. None for any other value."""
    # `torch.compile` follows this call, and could not follow the cache.
    if torch.is_tensor(value):
        return torch.load_adapter()
    return _ADAPTERS[type(value)]
