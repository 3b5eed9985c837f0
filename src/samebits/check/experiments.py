"""Runs the target again to test a guess at the cause, each time only a little past the divergence.

Every rerun replays all of the first run's entropy. A source that can be replayed is tested by flipping it, which
gives it the second run's values. One that cannot, such as the order in which workers finish, is tested by pinning it
to one behaviour, and comparing two pinned runs with each other.
"""

import shutil
import time
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from samebits.base.twins import twin_folder
from samebits.check import first_line
from samebits.check.bookkeeping import Bookkeeper
from samebits.check.evidence import Evidence
from samebits.check.first_line import FirstLine
from samebits.check.result import Divergence
from samebits.check.set_lines import lines_using_sets
from samebits.launch.runs import Launcher, Run
from samebits.outputs.comparison import Difference
from samebits.outputs.notes import Note
from samebits.trace.format import ReadingKind
from samebits.trace.pins import Pin
from samebits.trace.reader import Trace

_MOST_SECONDS = 600
_SECONDS_OF_A_SHORT_RUN = 30

# The name by which Python's hash seed is flipped, like any source.
HASH_SEED = "the hash seed"
# The names of sources that are flipped together.
Group = tuple[str, ...]


class GaveUp(Exception):
    """A rerun took too long or crashed, so experiments can tell nothing."""


class Outcome(NamedTuple):
    """How a run went in the stream that diverged."""

    # The hashes of the stream up to the divergence, and up to some way beyond it.
    near: int
    far: int
    trace: Trace


class Flip(NamedTuple):
    """A group of sources that changes the run, and how the run goes with it flipped."""

    group: Group
    outcome: Outcome


class Experiments(Evidence):
    """The evidence of two runs, with the means to gather more by running the target again."""

    def __init__(
        self, launcher: Launcher, first: Run, second: Run, divergence: Divergence, bookkeeper: Bookkeeper
    ) -> None:
        super().__init__(first.trace, second.trace, divergence)
        self.first_run, self.second_run, self._launcher = first, second, launcher
        self._near = divergence.position + 1
        # A race may go the same way twice for a while.
        self._far = 2 * self._near + 500
        self._deadline = time.monotonic() + _MOST_SECONDS
        self._count = 0
        self._bookkeeper = bookkeeper
        # Where an output differs, how each run went there. The next run overwrites its files.
        self._outcomes: dict[str, Outcome] = {}
        if divergence.difference:
            self._outcomes[first.trace.path] = self._outcome_from([], first.trace)
            self._outcomes[second.trace.path] = self._outcome_from(bookkeeper.settled.differences, second.trace)
        # The sources whose flip was found to change the run, and the pin that it was found under.
        self._decisive: tuple[Group, Pin | None] = (), None
        # The notes on every line, from the reruns that have followed them, by what was flipped and pinned.
        self._followed: dict[tuple[Group, Pin | None], list[list[list[Any]]]] = defaultdict(list)
        self._first_lines: dict[tuple[Group, Pin | None], FirstLine | None] = {}

    @property
    def is_fixed(self) -> bool:
        """Whether the runs were made with `--fix`."""
        return self.first_run.plan.seed is not None

    @cached_property
    def probes(self) -> dict[str, list[int]]:
        """The lines that may use a set, by file. Every rerun notes what they do to the script's variables."""
        files = {file for process in self.first.processes().values() for file in process.facts.get("files", ())}
        return {file: lines for file in sorted(files) if (lines := lines_using_sets(file))}

    @cached_property
    def _follows_every_rerun(self) -> bool:
        """Whether reruns follow every line, which saves two more. That would slow a long run, or hide a race."""
        is_plain = not (
            self.probes or self.of_kind(ReadingKind.WORKER) or "torch.compile" in "".join(self.first.op_names())
        )
        return self.divergence.difference is not None and is_plain and self.first_run.seconds < _SECONDS_OF_A_SHORT_RUN

    @cached_property
    def replayed(self) -> Outcome:
        """The first rerun, in which nothing is flipped. The others are compared with it."""
        return self.rerun()

    def rerun(self, flipped: Group = (), pin: Pin | None = None, variant: int = 0, is_delayed: bool = False) -> Outcome:
        """Run the target with the first run's entropy, but for the sources that are flipped.

        `variant` picks which behaviour `pin` is forced to. Addresses are pinned in every rerun. With
        `is_delayed`, workers are held back if they were in the second run.
        """
        follows = self._follows_every_rerun and not variant
        run = self._run(flipped, pin, variant, is_delayed, like=self.first_run if follows else None)
        if follows:
            self._followed[flipped, pin].append(run.capture.notes.get(Note.LINE, []))
        if self.divergence.difference:
            self._outcomes[run.trace.path] = self._outcome_from(self._bookkeeper.compare(run).differences, run.trace)
        shutil.rmtree(twin_folder(run.trace.path), ignore_errors=True)
        return self.outcome_of(run.trace)

    def _run(
        self, flipped: Group, pin: Pin | None, variant: int = 0, is_delayed: bool = False, like: Run | None = None
    ) -> Run:
        """Make one rerun. One that follows every line is given the run whose threads and CPU it is to be `like`."""
        first, started = self.first_run, time.monotonic()
        self._count += 1
        pins = {Pin.ADDRESS.value: 0}
        if pin:
            pins[pin.value] = variant
        plan = replace(
            first.plan,
            sketches=False,
            replay=self.first.path,
            other=self.second.path,
            flipped=flipped,
            pins=pins,
            probes={} if like else self.probes,
            follows_lines=like is not None,
            notes_sets=False,
            imitates_other_cpu=(like or first).plan.imitates_other_cpu,
            delays_workers=is_delayed and self.second_run.plan.delays_workers,
        )

        def has_gone_far_enough(trace: Trace) -> bool:
            if time.monotonic() > min(self._deadline, started + 30 + (20 if like else 5) * first.seconds):
                raise GaveUp
            return not self.divergence.difference and self._length_in(trace) >= self._far

        hash_seed = (self.second_run if HASH_SEED in flipped else first).hash_seed
        title = f"finding the cause, rerun {self._count}"
        run = self._launcher.run(title, plan, (like or first).threads, hash_seed, has_gone_far_enough)
        trace = run.trace
        has_crashed = trace.about.get("status") and not trace.about["stopped"] and not self.first.about.get("status")
        # A rerun that crashed early says nothing, though two such would agree.
        if has_crashed and (self.divergence.difference or self._length_in(trace) < self._near):
            raise GaveUp
        return run

    def _outcome_from(self, differences: list[Difference], trace: Trace) -> Outcome:
        """How a run went in the output that differs, from its differences with the first run."""
        shown = self.divergence.difference
        assert shown is not None
        there = [
            found.mismatch
            for found in differences
            if found.output.title == shown.output.title
            and (not found.mismatch.claim or found.mismatch.pattern == shown.mismatch.pattern)
        ]
        far = [(mismatch.line, mismatch.token, mismatch.values[1]) for mismatch in there]
        near = [place for place in far if place[0] <= shown.mismatch.line or shown.is_of_whole]
        return Outcome(hash(tuple(near)), hash(tuple(far)), trace)

    def first_line(self) -> FirstLine | None:
        """The first of the user's lines whose result differs, between two reruns that follow every line.

        They differ only in the source that was found to be decisive, if one was, or in their threads or CPU kernels.
        """
        if self._decisive not in self._first_lines:
            self._first_lines[self._decisive] = None
            (group, pin), op = self._decisive, self.divergence.op
            ours = (self._followed[(), pin] or [self._run((), pin, like=self.first_run).capture.notes[Note.LINE]])[0]
            known = self._followed[group, pin][0 if group else 1 :]
            # A race may go the same way twice.
            runs = (self._run(group, pin, is_delayed=not group, like=self.second_run) for _ in range(1 if group else 3))
            for theirs in chain(known, (run.capture.notes[Note.LINE] for run in runs)):
                if found := first_line.find(ours, theirs, op.site, op.name):
                    self._first_lines[self._decisive] = found
                    break
        return self._first_lines[self._decisive]

    def is_in_pool_or_thread(self, writer: str) -> bool:
        """Whether a task or a thread of this name runs beside other threads that the script started."""
        return writer != "main" and any(worker.what == "thread" for worker in self.of_kind(ReadingKind.WORKER))

    def outcome_of(self, trace: Trace) -> Outcome:
        if trace.path in self._outcomes:
            return self._outcomes[trace.path]
        near = far = 0
        for count, result in enumerate(trace.results(trace.streams().get(self.divergence.stream), 0, self._far), 1):
            far = hash((far, result))
            if count <= self._near:
                near = far
        return Outcome(near, far, trace)

    def repeats_with(self, pin: Pin) -> bool:
        """Whether two reruns with this pin agree."""
        return self.rerun(pin=pin).far == self.rerun(pin=pin, is_delayed=True).far

    def is_cured_by(self, pin: Pin) -> bool:
        """Whether two reruns agree with the pin, and reruns without it do not."""
        replayed = self.replayed
        if not self.repeats_with(pin):
            return False
        recorded = {self.outcome_of(trace).near for trace in (self.first, self.second)}
        return replayed.near not in recorded or any(self.rerun(is_delayed=True).far != replayed.far for _ in range(2))

    def bisect(self, groups: list[Group], unflipped: Outcome, pin: Pin | None = None) -> Flip | None:
        """Find one group whose flip alone changes the run, by flipping half of them at a time.

        The flip must give the second run's result, or else change the run in the same way twice.
        """
        if not groups:
            return None
        outcome = None
        while len(groups) > 1:
            middle = len(groups) // 2
            outcome = self.rerun(tuple(name for group in groups[:middle] for name in group), pin)
            if outcome.near != unflipped.near:
                groups = groups[:middle]
            else:
                groups, outcome = groups[middle:], None
        group = groups[0]
        outcome = outcome or self.rerun(group, pin)
        matches_second = outcome.near == self.outcome_of(self.second).near
        if outcome.near == unflipped.near:
            return None
        if self.of_kind(ReadingKind.WORKER) or self.of_kind(ReadingKind.ORDER):
            # A race may by chance have gone as in the first run, and then as in the second.
            is_confirmed = self.rerun(pin=pin).far == unflipped.far and self.rerun(group, pin).far == outcome.far
        else:
            is_confirmed = matches_second or self.rerun(group, pin).near == outcome.near
        if is_confirmed:
            self._decisive = group, pin
        return Flip(group, outcome) if is_confirmed else None

    def _length_in(self, trace: Trace) -> int:
        """How many ops the stream that diverged has in this trace."""
        stream = trace.streams().get(self.divergence.stream)
        return stream.length if stream else 0
