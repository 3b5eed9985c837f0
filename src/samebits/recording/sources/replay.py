"""What an experiment makes each source give.

An experiment repeats one run, but for the sources that are flipped, which give what they gave in the other run. A
source that cannot be replayed may be pinned instead. In a run that is no experiment, nothing is replayed or pinned.
"""

import os
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from typing import Any

from samebits.base.memo import Memo
from samebits.base.patches import unpatched
from samebits.base.user_line import Line
from samebits.determinism.entropy import Seeded
from samebits.processes.plan import Plan
from samebits.trace.format import ReadingKind, source_name
from samebits.trace.pins import Pin
from samebits.trace.reader import Reading, Trace
from samebits.trace.stream import current

# File times come from a clock that lags by up to a scheduler tick.
_FILE_CLOCK_TICK = 10_000_000


class Replay:
    """Answers for one process's plan. A `source` is one place where entropy enters, as `source_name` gives it."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        # What stands in for the system's entropy in this run, or in the run that it repeats.
        self.own_seeds = Seeded(plan.key)
        self._other_seeds = Memo(Seeded)
        # The recorded values that are still to be given, by stream and source.
        self._values: dict[tuple[str, str], Iterator[object]] = {}

    def is_flipped(self, source: str) -> bool:
        return source in self.plan.flipped

    def is_pinned(self, pin: Pin) -> bool:
        """Whether the experiment forces something, such as "completion" or "system", to one behaviour."""
        return pin.value in self.plan.pins

    def next_value(self, kind: ReadingKind, what: str, line: Line) -> Any:
        """The next value that the calling thread noted here in the run that is replayed, or None if there is none."""
        source = source_name(kind, what, line)
        path = self.plan.other if self.is_flipped(source) else self.plan.replay
        if path is None or current.stream is None:
            return None
        key = current.stream.name, source
        if key not in self._values:
            with closing(Trace(path)) as trace:
                self._values[key] = iter([r.value for r in trace.readings(kind) if (r.stream, r.source) == key])
        return next(self._values[key], None)

    def readings_in(self, path: str | None, kind: ReadingKind) -> list[Reading]:
        """The readings of one kind in an earlier run's trace, if there is such a run."""
        if path is None:
            return []
        with closing(Trace(path)) as trace:
            return trace.readings(kind)

    def readings_so_far(self, kind: ReadingKind) -> list[Reading]:
        """The readings of one kind in all the earlier runs of the check."""
        return [reading for path in self._earlier_traces for reading in self.readings_in(path, kind)]

    @cached_property
    def earlier_span(self) -> tuple[int, int]:
        """When the check's first run began, and when the run before this one ended, as files are stamped."""
        assert self.plan.replay is not None
        with closing(Trace(self.plan.replay)) as first:
            began = int(first.about["began"] * 1e9) - _FILE_CLOCK_TICK
        # The end of a run is the last thing that is written to its trace.
        return began, max(os.stat(path).st_mtime_ns for path in self._earlier_traces)

    @cached_property
    def _earlier_traces(self) -> list[str]:
        """A check keeps the traces of all its runs in one folder."""
        assert self.plan.trace is not None
        folder = os.path.dirname(self.plan.trace)
        paths = (os.path.join(folder, name) for name in unpatched(os.listdir)(folder) if name.endswith(".trace"))
        return [path for path in paths if path != self.plan.trace]

    def seeds_for(self, source: str) -> Seeded:
        """What gives a source its seeds. Seeds are derived again from a run's key, and so need not be recorded."""
        if self.plan.other and self.is_flipped(source):
            return self._other_seeds[self._other_run["key"]]
        return self.own_seeds

    def poison_for(self, source: str) -> int:
        """The number that picks what a source's uninitialized memory holds."""
        poison: int = self._other_run["poison"] if self.is_flipped(source) else self.plan.poison
        return poison

    @cached_property
    def _other_run(self) -> dict[str, Any]:
        assert self.plan.other is not None
        with closing(Trace(self.plan.other)) as other:
            return other.about
