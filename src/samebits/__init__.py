"""Make deep-learning runs give the same bits every time. Importing this package imports no framework."""

from samebits.base import shadows as _shadows

_shadows.look_on_path()
with _shadows.ASIDE:
    import importlib
    from typing import TYPE_CHECKING

    from samebits import _former_modules, arrays
    from samebits.base.errors import NondeterministicError
    from samebits.determinism.derived_seeds import derive_seed
    from samebits.determinism.generator_states import get_rng_state, set_rng_state
    from samebits.determinism.switch import deterministic, disable_determinism, enable_determinism, is_enabled, patch
    from samebits.frameworks import loader as _loader
    from samebits.trace.marks import ignore, watch

if TYPE_CHECKING:
    from samebits import distributed, ops, testing, tfops
    from samebits.arrays.fingerprints import fingerprint

__version__ = "0.1.0"

__all__ = [
    "NondeterministicError",
    "derive_seed",
    "deterministic",
    "disable_determinism",
    "distributed",
    "enable_determinism",
    "fingerprint",
    "get_rng_state",
    "ignore",
    "is_enabled",
    "ops",
    "patch",
    "set_rng_state",
    "testing",
    "tfops",
    "watch",
]

arrays.framework_adapter = _loader.adapter_for
_former_modules.install()


def __getattr__(name: str) -> object:
    # These load NumPy and the native kernels, which read their thread counts from the environment as they load.
    if name in ("distributed", "ops", "testing", "tfops"):
        return importlib.import_module(f"samebits.{name}")
    if name == "fingerprint":
        return importlib.import_module("samebits.arrays.fingerprints").fingerprint
    raise AttributeError(f"module 'samebits' has no attribute {name!r}")
