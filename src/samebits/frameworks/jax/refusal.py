"""Refuses JAX's computations in portable mode. Each is a call of an executable, eager ops included."""

from __future__ import annotations

from collections.abc import Callable

import jax

from samebits.base.patches import Patches
from samebits.frameworks.jax import internals
from samebits.frameworks.unportable import Refusal


def _hook(patches: Patches) -> None:
    internals.wrap_executable_calls(patches, _call)
    if internals.may_have_started():
        jax.clear_caches()


def _call(original: Callable[..., object], executable: internals.Executable, *args: object) -> object:
    REFUSAL.meet(internals.jit_name(executable))
    return original(executable, *args)


REFUSAL = Refusal("jax", "JAX", _hook)
