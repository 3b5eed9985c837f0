"""Running one of PyTorch's own kernels, and learning whether it refuses the call as nondeterministic.

PyTorch decides when an op is at fault, by raising its own alert before it writes anything. That alert names a kernel,
knows nothing of `allow`, and in its warning form comes too late to tell which op it was. So it is always made an error
here, and caught.

The switch is one for the whole process. Every kernel that is watched here runs under one lock, so that none sees the
strictness that another thread has chosen for its own call.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import torch

from samebits.base import settings
from samebits.base.patches import Patches
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.override import Result

_ALERT = "does not have a deterministic implementation"
# Memory-efficient attention has its own words for refusing to split its keys.
_REFUSALS = _ALERT, "makes the algorithm non-deterministic"
_lock = threading.RLock()


def unless_refused(stock: Callable[[], Result]) -> Result | None:
    """The result of PyTorch's kernel, or None if that raises its alert."""
    try:
        with _lock, _alerts_only_warn(False) if is_warning_wanted() else nullcontext():
            return stock()
    except RuntimeError as error:
        if not any(words in str(error) for words in _REFUSALS):
            raise
    return None


def despite_refusal(stock: Callable[[], Result]) -> Result:
    """The result of PyTorch's kernel, with its alert silenced."""
    with _alerts_only_warn(True):
        return internals.without_warning(f".*({_ALERT}|defaults to a non-deterministic algorithm)", stock)


def is_warning_wanted() -> bool:
    """Whether the user asked for warnings in place of errors, of us or of PyTorch itself."""
    # Another thread may have changed the switch for the length of one call.
    with _lock:
        return torch.is_deterministic_algorithms_warn_only_enabled()


def leave_alerts_to_kernels(patches: Patches) -> None:
    """Silence the alerts that a few of `torch.compile`'s rules raise while tracing, before any kernel can run."""

    def alert(original: Callable[[str], None], caller: str) -> None:
        if not caller.startswith(("max_unpooling", "_histc_cuda", "median CUDA")):
            original(caller)

    internals.wrap_compiler_alerts(patches, alert)


@contextmanager
def _alerts_only_warn(warn: bool) -> Iterator[None]:
    """Change the strictness of PyTorch's switch, which is one for the whole process, in one thread at a time."""
    with _lock:
        chosen, before = settings.current, torch.is_deterministic_algorithms_warn_only_enabled()
        internals.set_deterministic_switch(torch.are_deterministic_algorithms_enabled(), warn_only=warn)
        try:
            yield
        finally:
            # Settings made meanwhile stand.
            if settings.current is chosen:
                internals.set_deterministic_switch(torch.are_deterministic_algorithms_enabled(), warn_only=before)
