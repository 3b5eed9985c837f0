"""PyTorch's own flags, and our kernels, turned on and off together."""

import os
import warnings
from collections.abc import Mapping
from functools import cache, partial

import torch
from torch.backends import cuda

from samebits.base.patches import Patches
from samebits.base.settings import Settings
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.distributed import ddp_models
from samebits.frameworks.torch.overrides import (
    alerts,
    exact,
    fallbacks,
    other_devices,
    refusals,
    registry,
    sparse_products,
)

_FLAGS = {"cudnn_deterministic": True, "cudnn_benchmark": False, "mkldnn_deterministic": True}
# What portable mode has changed, or None while that is off.
_portable: Patches | None = None


def install(patches: Patches, environment: Mapping[str, str]) -> list[str]:
    """Register the kernels, and arrange for the flags to be put back."""
    refusals.leave_alerts_to_kernels(patches)
    for overrides in (alerts.ALERTS, fallbacks.FALLBACKS, sparse_products.SPARSE_PRODUCTS, exact.EXACT):
        registry.install(patches, overrides)
    registry.install(patches, other_devices.notices())
    ddp_models.install(patches)
    # These are undone before the kernels are, or another thread's op could meet PyTorch's switch without them.
    switch = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    patches.on_undo(partial(internals.set_deterministic_switch, switch, warn_only))
    for flag in _FLAGS:
        patches.on_undo(partial(internals.set_flag, flag, internals.get_flag(flag)))
    patches.on_undo(partial(cuda.enable_cudnn_sdp, cuda.cudnn_sdp_enabled()))
    internals.make_inductor_deterministic(patches, otherwise=_warn_of_autotuning)
    patches.on_undo(partial(_make_portable, False))
    return []


def apply(settings: Settings) -> None:
    internals.set_deterministic_switch(True, warn_only=settings.on_nondeterministic == "warn")
    for flag, value in _FLAGS.items():
        internals.set_flag(flag, value)
    # cuDNN's attention has no gradient that repeats. PyTorch passes it over only while its switch is strict.
    if cuda.flash_sdp_enabled() or cuda.mem_efficient_sdp_enabled() or cuda.math_sdp_enabled():
        cuda.enable_cudnn_sdp(False)
    alerts.forget_warnings()
    _make_portable(settings.portable)


@cache
def _warn_of_autotuning() -> None:
    warnings.warn(
        f"samebits: the compiler of torch {torch.__version__} has no deterministic mode. It picks some GPU kernels by "
        "timing them, so compiled code may give other bits in the next process. Upgrade PyTorch, or run eagerly.",
        stacklevel=2,
    )


def _make_portable(is_wanted: bool) -> None:
    global _portable
    if is_wanted and _portable is None:
        # Other runs should not wait for this import.
        from samebits.frameworks.torch.overrides.portable import gate

        _portable = Patches()
        gate.install(_portable)
        if torch.distributed.is_available():
            from samebits.frameworks.torch.distributed import portable_all_reduce

            portable_all_reduce.install(_portable)
    elif _portable is not None and not is_wanted:
        _portable.undo()
        _portable = None


def too_late(new_variables: set[str]) -> list[str]:
    if not torch.cuda.is_initialized():
        return []
    readers = {"CUBLAS_WORKSPACE_CONFIG": "cuBLAS"}
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        readers["NCCL_ALGO"] = "NCCL"
    return [
        f"{name}={os.environ[name]}: CUDA has started, and {reader} may have read the variable already"
        for name, reader in readers.items()
        if name in new_variables
    ]
