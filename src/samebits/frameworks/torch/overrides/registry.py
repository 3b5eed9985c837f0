"""Puts sets of overrides into PyTorch's dispatcher, below autograd, so that gradients reach them too.

Each overload and dispatch key gets one registration, however many sets override it. The overrides that go before
PyTorch's kernel are tried from the set that was installed last, and so are those that wait for it to refuse. Sets may
be undone in any order.
"""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.base.patches import Patches
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends.cpu import CPU
from samebits.frameworks.torch.backends.devices import backend_for, is_triton_forced
from samebits.frameworks.torch.internals import without_torch_function
from samebits.frameworks.torch.overrides import forms, refusals
from samebits.frameworks.torch.overrides.override import Kernel, Override, Result, When


class _Layer(NamedTuple):
    """One set's kernel for one overload and key. It takes the overload's own arguments."""

    kernel: Kernel
    when: When


class _Slot:
    """Our registration for one overload and key, and the layers that it runs."""

    def __init__(self, overload: str, key: str) -> None:
        self.overload, self.key = overload, key
        self.layers: list[_Layer] = []
        # The layers' kernels, from the top. These are replaced whole, since other threads may be in the middle of them.
        self._first: tuple[Kernel, ...] = ()
        self._after_refusal: tuple[Kernel, ...] = ()
        self.stock = torch.library.get_kernel(f"aten::{overload}", key).call_boxed
        self._library = _spare_libraries.pop() if _spare_libraries else torch.library.Library("aten", "IMPL")
        self._library.impl(overload, self._dispatch, key, with_keyset=True, allow_override=True)
        self._ours = torch.library.get_kernel(f"aten::{overload}", key)
        self._registrations = internals.registrations(f"aten::{overload}", key)

    def set_layers(self, layers: list[_Layer]) -> None:
        self.layers = layers
        self._first = tuple(layer.kernel for layer in reversed(layers) if layer.when is not When.REFUSED)
        self._after_refusal = tuple(layer.kernel for layer in reversed(layers) if layer.when is When.REFUSED)

    def is_covered(self) -> bool:
        """Whether another library has registered a kernel over ours, which may well call ours."""
        now = internals.registrations(f"aten::{self.overload}", self.key)
        return len(now) > len(self._registrations) or now[0] != self._registrations[0]

    def unregister(self) -> None:
        _recent.append(self._ours)
        del self._ours
        internals.unregister(self._library)
        _spare_libraries.append(self._library)

    @internals.never_compiled
    def _dispatch(self, keys: torch.DispatchKeySet, /, *args: Any, **kwargs: Any) -> Result:
        # Every overridden op pays for these lines.
        with without_torch_function():
            for kernel in self._first:
                result = kernel(*args, **kwargs)
                if result is not None:
                    return result
        stock: partial[Result] = partial(self.stock, keys, *args, **kwargs)
        if not (kernels := self._after_refusal):
            return stock()
        if (result := refusals.unless_refused(stock)) is not None:
            return result
        with without_torch_function():
            for kernel in kernels:
                if (result := kernel(*args, **kwargs)) is not None:
                    return result
        return refusals.despite_refusal(stock)


_lock = threading.RLock()
_slots: dict[tuple[str, str], _Slot] = {}
# Slots with no layers left. One stays registered for as long as it is covered, and only calls the kernel below it.
_empty: list[_Slot] = []
# PyTorch leaks a little memory for each library that is made, and a block may be entered at every step.
_spare_libraries: list[torch.library.Library] = []
# A thread may have looked a kernel up, and be waiting for the GIL, when the kernel is taken back. These keep it alive.
_recent: deque[object] = deque(maxlen=4096)


def install(patches: Patches, overrides: Iterable[Override]) -> None:
    """Put a set of overrides on top of those that are installed, until `patches` is undone."""
    layers: dict[tuple[str, str], _Layer] = {}
    for override in overrides:
        for form, key in served_by(override):
            if (form.overload, key) in layers:
                raise ValueError(f"one set has two overrides of aten::{form.overload} for {key}")
            layers[form.overload, key] = _Layer(_bound(override, form, key), override.when)
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        patches.on_undo(partial(_remove, layers))
        for place, layer in layers.items():
            if place not in _slots:
                _slots[place] = _Slot(*place)
            _slots[place].set_layers([*_slots[place].layers, layer])


def stock_kernel(overload: str) -> Callable[..., Any]:
    """PyTorch's own CPU kernel for an overload that is overridden now."""
    return partial(_slots[overload, "CPU"].stock, torch.DispatchKeySet(torch.DispatchKey.CPU))


def served_by(override: Override) -> list[tuple[forms.Form, str]]:
    """The forms and keys that an override takes over. A form with no kernel of its own calls one that has."""
    return [
        (form, key)
        for form in forms.forms_of(override.op)
        for key in override.keys
        if internals.has_kernel(f"aten::{form.overload}", key)
    ]


def _remove(layers: dict[tuple[str, str], _Layer]) -> None:
    with _lock:
        for place in layers.keys() & _slots.keys():
            slot = _slots[place]
            slot.set_layers([layer for layer in slot.layers if layer is not layers[place]])
            if not slot.layers:
                _empty.append(_slots.pop(place))
        for slot in _empty[::-1]:
            if not slot.is_covered():
                slot.unregister()
                _empty.remove(slot)


def _bound(override: Override, form: forms.Form, key: str) -> Kernel:
    """The kernel for one form and key, with its backend if it takes one."""
    kernel = forms.kernel_for(override, form)
    if override.takes_backend:
        is_native = key == "CPU" and not is_triton_forced()
        kernel = partial(kernel, CPU) if is_native else partial(_on_device, override, kernel)
    return partial(_if_switch_is_on, kernel) if override.when is When.SWITCH_ON else kernel


def _if_switch_is_on(kernel: Kernel, /, *args: Any, **kwargs: Any) -> Result | None:
    return kernel(*args, **kwargs) if torch.are_deterministic_algorithms_enabled() else None


def _on_device(override: Override, kernel: Kernel, /, *args: Any, **kwargs: Any) -> Result | None:
    device: torch.device = args[0].device
    if override.move_arguments:
        args = override.move_arguments(device, args)
    backend = backend_for(device) if _are_on(device, (*args, *kwargs.values())) else None
    return None if backend is None else kernel(backend, *args, **kwargs)


def _are_on(device: torch.device, values: Sequence[object]) -> bool:
    return all(
        _are_on(device, value) if isinstance(value, list) else not isinstance(value, Tensor) or value.device == device
        for value in values
    )
