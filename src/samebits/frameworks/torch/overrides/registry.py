"""Registers our kernels in PyTorch's dispatcher, below autograd, so that gradients reach them too.

A kernel of ours takes a `Backend` and then the op's arguments. It returns None for a call that it does not take: one
that is invalid, empty, or of a type outside the contract. PyTorch's own kernel then runs, and raises its own error.
"""

import warnings
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from samebits.base.patches import Patches
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends.cpu import CPU
from samebits.frameworks.torch.backends.devices import backend_for, is_triton_forced
from samebits.frameworks.torch.internals import never_compiled
from samebits.frameworks.torch.overrides import alerts
from samebits.frameworks.torch.overrides.exact import embeddings, scatters, selections, totals

Kernel = Callable[..., Any]

KERNELS: dict[str, Kernel] = scatters.KERNELS | embeddings.KERNELS | selections.KERNELS | totals.KERNELS

# A thread may have looked a kernel up, and be waiting for the GIL, when the kernel is taken back. These keep it alive.
_RECENT: deque[list[object]] = deque(maxlen=64)


def install(patches: Patches) -> None:
    on_cpu = _with_device_core if is_triton_forced() else _with_host_core
    library: Any = torch.library.Library("aten", "IMPL")
    patches.on_undo(partial(internals.unregister, library))
    _RECENT.append(registered := list[object]())

    alerts.leave_alerts_to_kernels(patches)
    guards = {(name, key): alert.guard for name, key, alert in alerts.watched_kernels()}
    ours = {
        (name, key): partial(wrap, kernel)
        for name, kernel in KERNELS.items()
        for key, wrap in (("CPU", on_cpu), ("CUDA", _with_device_core))
        if key == "CPU" or internals.has_kernel(f"aten::{name}", key)
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, key in ours | guards:
            kernel = torch.library.get_kernel(f"aten::{name}", key).call_boxed
            for wrappers in (guards, ours):
                kernel = wrappers[name, key](kernel) if (name, key) in wrappers else kernel
            library.impl(name, never_compiled(kernel), key, with_keyset=True, allow_override=True)
            registered.append(torch.library.get_kernel(f"aten::{name}", key))


def _when_declined(kernel: Kernel, stock: Kernel) -> Kernel:
    return scatters.put_without_alert(stock) if kernel is scatters.put_ else stock


def _with_host_core(kernel: Kernel, stock: Kernel) -> Kernel:
    declined = _when_declined(kernel, stock)

    def run(keys: torch.DispatchKeySet, /, *args: Any, **kwargs: Any) -> Any:
        with internals.without_torch_function():
            result = kernel(CPU, *args, **kwargs)
        return declined(keys, *args, **kwargs) if result is None else result

    return run


def _with_device_core(kernel: Kernel, stock: Kernel) -> Kernel:
    declined = _when_declined(kernel, stock)

    def run(keys: torch.DispatchKeySet, /, *args: Any, **kwargs: Any) -> Any:
        with internals.without_torch_function():
            device = args[0].device
            moved = _moved_to(device, *args[1:]) if kernel is KERNELS["_index_put_impl_"] else args[1:]
            backend = backend_for(device) if _are_on(device, (*moved, *kwargs.values())) else None
            result = backend and kernel(backend, args[0], *moved, **kwargs)
        return (declined if backend else stock)(keys, *args, **kwargs) if result is None else result

    return run


def _moved_to(device: torch.device, indices: Sequence[Tensor | None], values: Tensor, *rest: Any) -> tuple[Any, ...]:
    """`x[i] = v` takes indices, and a scalar value, from the CPU. A copy makes the host wait."""
    if scatters.is_masked_overwrite(indices, *rest[:1]):
        return indices, values, *rest
    moved = [index.to(device) if index is not None and index.is_cpu else index for index in indices]
    return moved, values.to(device) if values.is_cpu and not values.ndim else values, *rest


def _are_on(device: torch.device, values: Sequence[Any]) -> bool:
    return all(
        _are_on(device, value) if isinstance(value, list) else not isinstance(value, Tensor) or value.device == device
        for value in values
    )
