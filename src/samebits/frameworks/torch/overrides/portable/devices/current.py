"""The device that the calling thread's primitives compute on."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import torch

from samebits.frameworks.torch.backends.devices import is_triton_forced

if TYPE_CHECKING:
    from samebits.frameworks.torch.overrides.portable.devices.primitives import Primitives

_Primitive = TypeVar("_Primitive", bound=Callable[..., Any])

IS_FORCED = is_triton_forced()
# Counting does not start CUDA. A process with no GPU does not pay for asking where each call's tensors are.
HAS_GPU = torch.backends.cuda.is_built() and torch.cuda.device_count() > 0
MAY_BE_OTHER = IS_FORCED or HAS_GPU


class _Thread(threading.local):
    # None stands for the native kernels.
    primitives: "Primitives | None" = None


thread = _Thread()


def call_with(primitives: "Primitives | None", function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    before, thread.primitives = thread.primitives, primitives
    try:
        return function(*args, **kwargs)
    finally:
        thread.primitives = before


def following(native: _Primitive) -> _Primitive:
    """A primitive that is the native one, or its namesake on the thread's device."""
    if not MAY_BE_OTHER:
        return native
    name = native.__name__

    def primitive(*args: Any, **kwargs: Any) -> Any:
        own = thread.primitives
        return (native if own is None else getattr(own, name))(*args, **kwargs)

    return cast(_Primitive, primitive)
