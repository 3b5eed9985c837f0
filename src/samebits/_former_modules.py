"""Modules that have moved since a release, kept under their former names because users' pickles hold those."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from samebits.determinism.record import Record


def _now_in(module: str, *names: str) -> dict[str, str]:
    return {name: f"{module}:{name}" for name in names}


# Each former module, with what a pickle may name in it and where that is now.
MOVED: dict[str, dict[str, str]] = {
    "samebits.control": {},
    "samebits.control.derived_seeds": _now_in("samebits.determinism.derived_seeds", "derive_seed"),
    "samebits.control.generator_states": _now_in(
        "samebits.determinism.generator_states", "get_rng_state", "set_rng_state"
    ),
    "samebits.control.switch": {
        **_now_in("samebits.determinism.switch", "enable_determinism", "disable_determinism", "deterministic"),
        **_now_in("samebits.determinism.switch", "is_enabled", "patch"),
        **_now_in("samebits.determinism.record", "Record"),
        "_Block": "samebits.determinism.block:Block",
    },
    "samebits.distributed._all_reduce": _now_in("samebits.frameworks.torch.distributed.all_reduce", "all_reduce"),
    "samebits.distributed._buckets": _now_in("samebits.frameworks.torch.distributed.buckets", "Bucket"),
    "samebits.distributed._ddp": _now_in("samebits.frameworks.torch.distributed.ddp_hook", "ddp_hook"),
    "samebits.distributed._gradient_sum": _now_in("samebits.frameworks.torch.distributed.gradient_sum", "GradientSum"),
    "samebits.frameworks.torch.scatters": _now_in(
        "samebits.frameworks.torch.overrides.exact.scatters", "IndexAddRangeError"
    ),
}


class _Former(ModuleType):
    def __getattr__(self, name: str) -> object:
        path = MOVED[self.__name__].get(name)
        if not path:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        module, _, new_name = path.partition(":")
        return getattr(importlib.import_module(module), new_name)


def install() -> None:
    """Let `pickle` find each former module. Today's is imported only when a pickle asks for something in it."""
    for name in MOVED:
        sys.modules[name] = module = _Former(name)
        module.__spec__ = ModuleSpec(name, None)
    # `torch.load` lets a class into a checkpoint by the name of its module, and never imports that.
    Record.__module__ = "samebits.control.switch"
