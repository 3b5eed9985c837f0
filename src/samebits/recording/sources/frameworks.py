"""The sources inside frameworks, such as their seeds and their data loaders. Each framework's tracer hooks its own."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType

from samebits.base.patches import Patches
from samebits.frameworks.loader import FRAMEWORKS
from samebits.frameworks.protocols import Tracer
from samebits.recording.sources import draws, fresh_arrays, removable, seeds, set_orders
from samebits.recording.sources.replay import Replay
from samebits.trace.loading import Workers
from samebits.trace.pins import Pin


def install(patches: Patches, replay: Replay) -> None:
    def hook(load: Callable[[], Tracer], _: ModuleType) -> None:
        # A tracer that cannot be loaded is reported by `Tracers`.
        with suppress(ImportError, AttributeError):
            load().watch_sources(patches, _Watcher(replay))

    for framework in FRAMEWORKS:
        if framework.tracer:
            patches.on_import(framework.name, partial(hook, framework.tracer))


class _Watcher:
    """Fills in `protocols.SourceWatcher`."""

    note_seed = staticmethod(seeds.note_seed)

    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self.workers = Workers(replay.plan.workers) if replay.plan.workers else None
        self.follows_loading = replay.plan.follows_loading

    def is_pinned(self, pin: Pin) -> bool:
        return self._replay.is_pinned(pin)

    def stop_watching_draws(self) -> None:
        draws.assume_draws()
        removable.remove_all()
        # It would now fill `np.empty` too, whose unused part is no result.
        fresh_arrays.stop()
        set_orders.stop()
