"""The list of the sources that a traced process watches.

A source is a module with a function `install(patches, replay)`. Its hooks note each reading in the trace, under a
`ReadingKind`, and ask `replay` whether an experiment wants another value. A new source needs one line in `_SOURCES`.
"""

from collections.abc import Callable, Sequence
from types import FrameType

from samebits.base.patches import Patches
from samebits.determinism import entropy
from samebits.processes.plan import Plan
from samebits.recording.sources import (
    clock,
    completion,
    draws,
    files,
    folders,
    frameworks,
    fresh_arrays,
    library_draws,
    listings,
    seeds,
    set_orders,
    system,
    timed_loops,
    uninitialized,
    workers,
)
from samebits.recording.sources.replay import Replay

# They are installed in this order. `seeds` is first, so that a generator has our seed before anything watches it.
_SOURCES: tuple[Callable[[Patches, Replay], None], ...] = (
    seeds.install,
    draws.install,
    library_draws.install,
    uninitialized.install,
    fresh_arrays.install,
    frameworks.install,
    clock.install,
    timed_loops.install,
    system.install,
    workers.install,
    completion.install,
    folders.install,
    files.install,
    set_orders.install,
)


def install(plan: Plan, patches: Patches) -> None:
    """Watch every source, and vary those that the plan's experiment names."""
    replay = Replay(plan)
    entropy.observed = _ObservedEntropy(replay)
    for install_source in _SOURCES:
        install_source(patches, replay)


class _ObservedEntropy:
    """Fills in `entropy.Source`. Missing seeds and listings are hooked there, since determinism needs them too."""

    def __init__(self, replay: Replay) -> None:
        self._replay = replay

    def fresh_seed(self, what: str, caller: FrameType | None) -> int:
        return seeds.fresh_seed(self._replay, what, caller)

    def order(self, names: Sequence[str | bytes], caller: FrameType | None) -> list[int]:
        return listings.order(self._replay, names, caller)
