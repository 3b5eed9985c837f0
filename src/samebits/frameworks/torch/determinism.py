"""PyTorch's own flags, and our kernels, turned on and off together."""

import os
from collections.abc import Mapping
from functools import partial
from types import ModuleType

import torch

from samebits.base.patches import Patches
from samebits.base.settings import Settings
from samebits.frameworks.torch.distributed import ddp_models
from samebits.frameworks.torch.overrides import alerts
from samebits.frameworks.torch.overrides import registry as overrides

# Set as `torch.backends` sets them, which refuses to once PyTorch's testing package is imported.
_FLAGS = {"cudnn_deterministic": True, "cudnn_benchmark": False, "mkldnn_deterministic": True}


def install(patches: Patches, environment: Mapping[str, str]) -> list[str]:
    """Register the kernels, and arrange for the flags to be put back. Returns what this version cannot be given."""
    switch = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    # `torch.use_deterministic_algorithms` does this too, but takes seconds to import the compiler for it.
    patches.on_import("torch._inductor.config", partial(_set_inductor, patches))
    patches.on_undo(lambda: torch._C._set_deterministic_algorithms(switch, warn_only=warn_only))
    for flag in _FLAGS:
        patches.on_undo(partial(getattr(torch._C, f"_set_{flag}"), getattr(torch._C, f"_get_{flag}")()))
    if not hasattr(torch.library, "get_kernel"):
        return [f"torch {torch.__version__} keeps its own deterministic kernels and alerts, since ours need 2.9"]
    overrides.install(patches)
    ddp_models.install(patches)
    return []


def _set_inductor(patches: Patches, config: ModuleType) -> None:
    # A value that is set holds in one thread only, so the default is changed too.
    if entry := getattr(config, "_config", {}).get("deterministic"):
        patches.attribute(entry, "default", True)
        if not config.deterministic:
            patches.attribute(config, "deterministic", True)


def apply(settings: Settings) -> None:
    torch._C._set_deterministic_algorithms(True, warn_only=settings.on_nondeterministic == "warn")
    for flag, value in _FLAGS.items():
        getattr(torch._C, f"_set_{flag}")(value)
    alerts.forget_warnings()


def too_late(new_variables: set[str]) -> list[str]:
    if "CUBLAS_WORKSPACE_CONFIG" in new_variables and torch.cuda.is_initialized():
        value = os.environ["CUBLAS_WORKSPACE_CONFIG"]
        return [f"CUBLAS_WORKSPACE_CONFIG={value}: CUDA has started, and cuBLAS may have read the variable already"]
    return []
