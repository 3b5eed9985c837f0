"""The functions that turn determinism on and off."""

import warnings
from collections.abc import Iterable

from samebits.base import settings
from samebits.determinism.arguments import checked_portable, checked_seed, checked_settings
from samebits.determinism.block import Block
from samebits.determinism.record import Record
from samebits.determinism.request_stack import STACK
from samebits.processes.plan import Plan


def enable_determinism(
    seed: int | None = None,
    *,
    portable: bool | None = None,
    on_nondeterministic: str = "error",
    allow: Iterable[str] = (),
    duplicates: str = "last",
) -> Record:
    """Make this process repeat, and return a printable record of what was set.

    Call it before or after importing a framework. A second call replaces the first one's settings.

    Args:
        seed: Seeds Python, NumPy, the frameworks, and libraries such as numba. Without one, no generator is touched.
        portable: Whether PyTorch's ops are to give the same bits on any CPU. If it is left out, the mode stays as it
            is, so that a script does not undo `samebits run --portable`.
        on_nondeterministic: What to do about an op that cannot repeat: raise an "error", or "warn" and run it.
        allow: The names of such ops that are to run silently.
        duplicates: What to do about an indexed write whose indices repeat: let the "last" win, or raise an "error".
    """
    chosen = checked_settings(on_nondeterministic, allow, duplicates)
    return STACK.enable(chosen, checked_seed(seed), checked_portable(portable))


def disable_determinism() -> None:
    """Put back every flag, environment variable and kernel. Generators keep their state."""
    STACK.disable()


def is_enabled() -> bool:
    """Whether determinism is on."""
    return settings.current is not None


def deterministic(
    seed: int | None = None,
    *,
    portable: bool | None = None,
    on_nondeterministic: str = "error",
    allow: Iterable[str] = (),
    duplicates: str = "last",
) -> Block:
    """Turn determinism on for a block or a decorated function, with the arguments of `enable_determinism`.

    The earlier settings are put back when the block ends, also if it raises. Blocks may be nested.
    """
    return Block(
        checked_settings(on_nondeterministic, allow, duplicates), checked_seed(seed), checked_portable(portable)
    )


def patch() -> Record:
    """Call `enable_determinism()`, of which this is a deprecated name."""
    warnings.warn(
        "samebits.patch() is deprecated; call samebits.enable_determinism()", DeprecationWarning, stacklevel=2
    )
    return enable_determinism()


def start_with(inherited: Plan) -> None:
    """Carry out a plan's settings in a new process. A child's global generators get seeds of their own."""
    STACK.inherit(inherited)
    if inherited.seed is not None:
        STACK.enable_at_start(checked_settings(**inherited.options), inherited.seed)  # type: ignore[arg-type]
    elif inherited.is_portable:
        STACK.enable(checked_settings(**inherited.options), None, portable=True)  # type: ignore[arg-type]
