"""Modules that have moved since a release, kept under their former names because users' pickles hold those."""

import importlib
import sys
from types import ModuleType

# Each former module, with the one that now holds what a pickle may name in it.
MOVED = {
    "samebits.control": "samebits.determinism",
    "samebits.control.derived_seeds": "samebits.determinism.derived_seeds",
    "samebits.control.generator_states": "samebits.determinism.generator_states",
    "samebits.control.switch": "samebits.determinism.switch",
    "samebits.distributed._all_reduce": "samebits.frameworks.torch.distributed.all_reduce",
    "samebits.distributed._buckets": "samebits.frameworks.torch.distributed.buckets",
    "samebits.distributed._ddp": "samebits.frameworks.torch.distributed.ddp_hook",
    "samebits.distributed._gradient_sum": "samebits.frameworks.torch.distributed.gradient_sum",
    "samebits.frameworks.torch.scatters": "samebits.frameworks.torch.overrides.exact.scatters",
}
# Tools that search every loaded module for some name must not import a framework through these.
_PICKLED = {"Record", "_Block", "enable_determinism", "disable_determinism", "deterministic", "is_enabled", "patch"}
_PICKLED |= {"derive_seed", "get_rng_state", "set_rng_state"}
_PICKLED |= {"all_reduce", "ddp_hook", "GradientSum", "Bucket", "IndexAddRangeError"}
_RENAMED = {"_Block": "Block"}


class _Former(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name not in _PICKLED:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(MOVED[self.__name__]), _RENAMED.get(name, name))


def install() -> None:
    """Let `pickle` find each former module. Today's is imported only when a pickle asks for something in it."""
    for name in MOVED:
        sys.modules[name] = _Former(name)
