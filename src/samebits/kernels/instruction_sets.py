"""The variable that caps the instruction set of our CPU kernels. Every set gives the same bits."""

import os
from collections.abc import Sequence
from types import ModuleType

from samebits.base.patches import Patches

VARIABLE = "SAMEBITS_INSTRUCTION_SET"
# From the plainest up. "baseline" is what every CPU of its kind has, and the only set on Arm.
NAMES = ("baseline", "avx2", "avx512")


def cap() -> str | None:
    """The highest set that the variable lets our kernels use, or None if it is not set."""
    name = os.environ.get(VARIABLE, "")
    if name and name.lower() not in NAMES:
        raise ValueError(f"{VARIABLE} must be {', '.join(NAMES[:-1])} or {NAMES[-1]}, but it is {name!r}")
    return name.lower() or None


def available() -> list[str]:
    """The sets that this CPU has, from the plainest up."""
    from samebits.kernels import _native

    return _native.instruction_sets()


def chosen_from(available: Sequence[str]) -> str:
    """The set that our kernels use, of those that a CPU has."""
    highest = cap()
    too_high = NAMES[NAMES.index(highest) + 1 :] if highest else ()
    return [name for name in available if name not in too_high][-1]


def cap_when_loaded() -> None:
    """Apply the variable as the native module loads. Loading it now would have it read the thread count too early."""
    if os.environ.get(VARIABLE):
        Patches().on_import("samebits.kernels._native", _use_chosen)


def _use_chosen(native: ModuleType) -> None:
    native.use_instruction_set(chosen_from(native.instruction_sets()))
