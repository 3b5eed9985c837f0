"""PyTorch. The other modules here import it, so they are loaded only once the user has."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from samebits.base.patches import Patches
from samebits.frameworks.minimums import Minimum
from samebits.frameworks.protocols import (
    Arrays,
    Determinism,
    FlowRecording,
    Framework,
    Generators,
    Seeding,
    StepLog,
    Switch,
    Tracer,
)

if TYPE_CHECKING:
    from samebits.arrays.adapter import Adapter


def is_tensor(value: object) -> bool:
    """Whether this is a tensor, without importing PyTorch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_tensor_type(kind: type) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and issubclass(kind, torch.Tensor)


def load_adapter() -> "Adapter":
    from samebits.frameworks.torch.arrays.adapter import ADAPTER

    return ADAPTER


def _load_determinism() -> Determinism:
    from samebits.frameworks.torch import determinism

    return determinism


def _load_generators() -> Generators:
    from samebits.frameworks.torch import generators

    return generators


def _load_tracer() -> Tracer:
    from samebits.frameworks.torch.tracing import hooks

    return hooks


def _load_flow() -> Callable[[FlowRecording, Patches], None]:
    from samebits.frameworks.torch.flow import hooks

    return hooks.install


def _load_steps() -> Callable[[StepLog, Patches], None]:
    from samebits.frameworks.torch import pinned_steps

    return pinned_steps.install


def _on_any_module_call(patches: Patches, action: Callable[[], None]) -> None:
    hook = sys.modules["torch"].nn.modules.module.register_module_forward_pre_hook(lambda *_: action())
    patches.on_undo(hook.remove)


MINIMUM = Minimum("torch", "PyTorch", "2.9", _on_any_module_call)
TORCH = Framework(
    "torch",
    Arrays(_is_tensor_type, load_adapter),
    Switch(
        "PyTorch's deterministic switch, deterministic cuDNN and oneDNN without autotuning, exact kernels, "
        "and exact gradient averages in DistributedDataParallel",
        _load_determinism,
    ),
    Seeding("torch.manual_seed", 64, _load_generators, seeds_itself=True),
    _load_tracer,
    save_function="save",
    hashed_by_address=("Tensor", "nn.Module"),
    flow=_load_flow,
    steps=_load_steps,
    minimum=MINIMUM,
)
