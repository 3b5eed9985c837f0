"""Gives autocast on a GPU the CPU's lists of ops. CUDA's own keep more ops in float32, and so give other bits."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from samebits.base.patches import Patches
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.nested_tensors import each_tensor, tensors_in

# The CPU runs these in 16 bits, these in the widest type that they are given, and its other listed ops in float32.
_NARROWED = """
    _addmm_activation _convolution _native_multi_head_attention addbmm addmm baddbmm bmm conv1d conv2d conv3d conv_tbc
    conv_transpose1d conv_transpose2d conv_transpose3d linalg_vecdot linear matmul mkldnn_rnn_layer mm prelu
    scaled_dot_product_attention
"""
_PROMOTED = "cat index_copy stack"


class _Casts(threading.local):
    """A weight is cast once in a block, as PyTorch does it. So its uses' gradients are added in 16 bits."""

    def __init__(self) -> None:
        self.by_weight: dict[tuple[int, int, torch.dtype], tuple[Tensor, Tensor]] = {}


_casts = _Casts()


def install(patches: Patches, library: torch.library.Library) -> None:
    patches.stand_in(torch, "clear_autocast_cache", _clear)
    for op in internals.all_operators():
        if op.startswith("aten::") and internals.has_kernel(op, "AutocastCPU"):
            internals.register(library, op, "AutocastCUDA", _kernel_for(op))
        elif op.startswith("aten::") and internals.has_kernel(op, "AutocastCUDA"):
            internals.register(library, op, "AutocastCUDA", torch.library.fallthrough_kernel)


def _clear(original: Callable[[], None]) -> None:
    _casts.by_weight.clear()
    original()


def _kernel_for(op: str) -> Callable[..., Any]:
    name, operator = op.removeprefix("aten::").partition(".")[0], internals.operator_named(op)
    is_narrowed, is_promoted = name in _NARROWED.split(), name in _PROMOTED.split()

    @internals.never_compiled
    def kernel(*args: Any, **kwargs: Any) -> Any:
        with internals.without_torch_function(), internals.with_key_excluded(torch.DispatchKey.AutocastCUDA, True):
            is_narrow = is_narrowed or (
                is_promoted and not any(x.is_cuda and x.dtype is torch.float32 for x in tensors_in(args))
            )
            cast = partial(_cast, torch.get_autocast_dtype("cuda") if is_narrow else torch.float32)
            # PyTorch's own order decides in which order gradients are added.
            return operator(*[each_tensor(cast, x) for x in reversed(args)][::-1], **each_tensor(cast, kwargs))

    return kernel


def _cast(dtype: torch.dtype, x: Tensor) -> Tensor:
    if not x.is_cuda or not x.is_floating_point() or x.dtype in (dtype, torch.float64):
        return x
    is_weight = x.dtype is torch.float32 and x.requires_grad and x.is_leaf and not internals.is_view(x)
    if not is_weight or not torch.is_autocast_cache_enabled() or torch.is_inference_mode_enabled():
        return x.to(dtype)
    if (key := (id(x), internals.version_of(x), dtype)) not in _casts.by_weight:
        with torch.enable_grad():
            _casts.by_weight[key] = x, x.to(dtype)
    return _casts.by_weight[key][1]
