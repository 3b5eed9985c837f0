"""Makes PyTorch choose for a GPU's tensors as it does for the CPU's, where the choice lies above the gate."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from samebits.base.patches import Patches
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.portable.devices import autocast, host

_LIBRARY = torch.library.Library("aten", "IMPL")
_CUDA_KEYS = "AutogradCUDA", "CUDA"
_EXTREMES = "max min median nanmedian"


def install(patches: Patches) -> None:
    """This comes before the gate hides PyTorch's composite kernels."""
    patches.on_undo(partial(internals.unregister, _LIBRARY))
    # cuDNN would take batch normalization, the recurrent layers, CTC and grid sampling.
    patches.on_undo(partial(internals.set_flag, "cudnn_enabled", internals.get_flag("cudnn_enabled")))
    internals.set_flag("cudnn_enabled", False)
    # The CPU's nodes in a GPU's graph would run on another thread, and gradients are added as they arrive.
    patches.on_undo(partial(torch.autograd.set_multithreading_enabled, torch.autograd.is_multithreading_enabled()))
    torch.autograd.set_multithreading_enabled(False)
    internals.prefer_plain_loops(patches)
    internals.undo_gpu_decompositions(patches)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        autocast.install(patches, _LIBRARY)
        for op in filter(_is_fused_on_cuda, internals.all_operators()):
            _register(op, _as_on_cpu(op))
        # Its gradient is in float32 on a GPU, and in float64 on the CPU.
        _register("aten::renorm", partial(host.run_composite, "renorm", torch.ops.aten.renorm.default))
        _register("aten::renorm_", lambda x, *options: x.copy_(x.renorm(*options)))
        for name in _EXTREMES.split():
            kernel = partial(_extreme, torch.library.get_kernel(f"aten::{name}", "AutogradCUDA").call_boxed)
            _LIBRARY.impl(name, kernel, "AutogradCUDA", with_keyset=True, allow_override=True)


@internals.never_compiled
def _extreme(stock: Callable[..., Tensor], keys: torch.DispatchKeySet, x: Tensor) -> Tensor:
    """On a GPU, the gradient is a product with a mask, whose zeros may be negative. The CPU fills in zeros."""
    result = stock(keys, x)
    if result.grad_fn is not None:
        is_taken = (x == result) | (x.isnan() & result.isnan())
        result.grad_fn.register_hook(lambda grads, _: None if grads[0] is None else (grads[0].where(is_taken, 0),))
    return result


def _is_fused_on_cuda(op: str) -> bool:
    """Such as `_fused_rms_norm`, which the CPU composes from other ops."""
    has = partial(internals.has_kernel, op)
    return op.startswith("aten::") and has("CUDA") and has("CompositeImplicitAutograd") and not has("CPU")


def _as_on_cpu(op: str) -> Callable[..., Any]:
    return partial(torch.library.get_kernel(op, "CPU").call_boxed, torch.DispatchKeySet(torch.DispatchKey.CPU))


def _register(op: str, kernel: Callable[..., Any]) -> None:
    for key in _CUDA_KEYS:
        internals.register(_LIBRARY, op, key, internals.never_compiled(lambda *args, **kwargs: kernel(*args, **kwargs)))
