"""Fills in `protocols.Determinism` for JAX: XLA's flags and our kernels go on and off together."""

import os
from collections.abc import Mapping

import jax

from samebits.base.patches import Patches
from samebits.base.settings import Settings
from samebits.frameworks.jax import internals, xla_flags
from samebits.frameworks.jax.refusal import REFUSAL

# What `install` set after JAX could have read it.
_late: list[str] = []


def install(patches: Patches, environment: Mapping[str, str]) -> list[str]:
    patches.on_undo(lambda: REFUSAL.follow(False))
    unavailable = _add_flags(patches)
    try:
        from samebits.frameworks.jax import overrides

        overrides.install(patches)
    except (ImportError, AttributeError, KeyError) as error:
        unavailable.append(f"JAX {jax.__version__} keeps its own scatters, which are not exact ({error})")
    return unavailable


def _add_flags(patches: Patches) -> list[str]:
    """Add the deterministic flags that the user has not set to XLA_FLAGS, and return what could not be done."""
    theirs, unavailable = os.environ.get("XLA_FLAGS", ""), []
    added = [f"--{flag}=true" for flag in xla_flags.DETERMINISTIC if flag not in theirs and xla_flags.is_known(flag)]
    if theirs.strip() and not theirs.lstrip().startswith("-"):
        unavailable.append(f"XLA_FLAGS names a file, so add {' '.join(added)} to that")
    elif added:
        patches.add_flags("XLA_FLAGS", added)
        if internals.may_have_started():
            patches.append(_late, f"XLA_FLAGS={' '.join(added)}, which only a GPU needs: JAX has started")
    if not any(map(xla_flags.is_known, xla_flags.DETERMINISTIC)):
        unavailable.append("the installed XLA has no flag that makes a GPU deterministic")
    return unavailable


def apply(settings: Settings) -> None:
    REFUSAL.follow(settings.portable)


def too_late(new_variables: set[str]) -> list[str]:
    return list(_late)
