"""The open requests for determinism, and keeping the process as the latest of them asks."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType

import samebits.base.settings
from samebits.base import let_through
from samebits.base.patches import Patches
from samebits.base.settings import Settings, plain_name
from samebits.determinism import entropy, seeding, variables
from samebits.determinism.arguments import as_options
from samebits.determinism.record import Record, record_settings, with_portable_mode, with_seed
from samebits.frameworks import too_old
from samebits.frameworks.loader import FRAMEWORKS
from samebits.frameworks.protocols import Determinism, Switch
from samebits.processes import children, lineage, plan


@dataclass(eq=False)
class _Request:
    """One call of `enable_determinism`, or one entry into a `deterministic` block."""

    settings: Settings
    is_block: bool
    # What stands in for the system's entropy. A request with no seed keeps the one before it.
    source: entropy.Seeded | None = None
    has_ended: bool = False


class RequestStack:
    """The open requests, of which the latest decides. Blocks in different threads may therefore end in any order."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._requests: list[_Request] = []
        # What stays until the last request has ended.
        self._patches = Patches()
        # The latest seeds, where they wait for a framework's import. They outlast the block that gave them.
        self._waiting_seeds = Patches()
        # The frameworks that are on, with what each cannot be given.
        self._started: dict[Determinism, list[str]] = {}
        # What this process's children get while no seed is set: a traced run's plan, if any.
        self._base_plan: plan.Plan | None = None

    def enable(self, settings: Settings, seed: int | None, portable: bool | None = None) -> Record:
        """Open a request in place of the last one that was not a block."""
        with self._lock:
            blocks = [request for request in self._requests if request.is_block]
            return self._open(_Request(self._in_mode(settings, portable), is_block=False), seed, on_top_of=blocks)

    def disable(self) -> None:
        with self._lock:
            self._apply([])

    @contextmanager
    def block(self, settings: Settings, seed: int | None, portable: bool | None = None) -> Iterator[Record]:
        """Open a request for a block. When it ends, so does any `enable` or `disable` that was called inside it."""
        request, before = _Request(self._in_mode(settings, portable), is_block=True), self._requests
        try:
            with self._lock:
                record = self._open(request, seed, on_top_of=self._requests)
            yield record
        finally:
            with self._lock:
                request.has_ended = True
                newer_blocks = [other for other in self._requests if other.is_block and other not in before]
                self._apply([other for other in (*before, *newer_blocks) if not other.has_ended])

    def inherit(self, inherited: plan.Plan) -> None:
        """Hand this plan to the children that are started while no seed is set."""
        self._base_plan = plan.for_children = inherited
        let_through.report_to(inherited.let_through_file)

    def enable_at_start(self, settings: Settings, seed: int) -> None:
        """Open a new process's first request, with the seed of the whole run."""
        source = entropy.Seeded(seed)
        self._apply([_Request(self._with_flags(settings), is_block=False, source=source)])
        self._seed_globals(source, owner="main")

    def _in_mode(self, settings: Settings, portable: bool | None) -> Settings:
        """The settings with portable mode on or off. None keeps the mode in force, or else that of the command line."""
        if portable is None and (requests := self._requests):
            portable = requests[-1].settings.portable
        elif portable is None:
            portable = self._base_plan is not None and self._base_plan.is_portable
        return self._with_flags(replace(settings, portable=portable))

    def _with_flags(self, settings: Settings) -> Settings:
        """The settings with what the command line says about ops that would be refused."""
        flags = self._base_plan or plan.Plan()
        return replace(
            settings,
            on_nondeterministic=flags.on_nondeterministic or settings.on_nondeterministic,
            allow=settings.allow | set(map(plain_name, flags.allow)),
        )

    def _open(self, request: _Request, seed: int | None, on_top_of: list[_Request]) -> Record:
        new_variables = set(variables.missing())
        new_source = None if seed is None else entropy.Seeded(seed)
        request.source = new_source or (self._requests[-1].source if self._requests else None)
        self._apply([*on_top_of, request])
        record = record_settings(new_variables, self._started)
        if request.settings.portable:
            record = with_portable_mode(record, request.settings)
        if new_source is None:
            return record
        lineage.restart_counts()
        return with_seed(record, new_source.seed, self._seed_globals(new_source, owner=lineage.process_name()))

    def _seed_globals(self, source: entropy.Seeded, owner: str) -> dict[str, bool]:
        """Seed the global generators, in place of any seeds that still wait. Returns which did not have to wait.

        Only the process `owner` uses the seed as it is. Its children derive their own.
        """

        def seed_for(what: str) -> int:
            return source.seed if lineage.process_name() == owner else source.fresh_seed(what, None)

        self._waiting_seeds.undo()
        return seeding.seed_global_generators(seed_for, self._waiting_seeds)

    def _apply(self, requests: list[_Request]) -> None:
        """Make these the open requests, and set the process as the last one asks. If that fails, turn all off."""
        was_on, self._requests = bool(self._requests), requests
        latest = requests[-1] if requests else None
        samebits.base.settings.current = latest.settings if latest else None
        entropy.fixed = latest.source if latest else None
        plan.for_children = self._base_plan
        if latest is None:
            self._waiting_seeds.undo()
            self._patches.undo()
            variables.restore()
            return
        try:
            too_old.install(self._patches)
            base = self._base_plan or plan.Plan()
            if latest.settings.portable and latest.settings.on_nondeterministic == "warn":
                base = replace(base, let_through_file=let_through.list_at_exit())
            if latest.source:
                plan.for_children = replace(base, seed=latest.source.seed, options=as_options(latest.settings))
                entropy.install(self._patches)
            elif latest.settings.portable or base.is_portable:
                # A script that does its own seeding still needs its workers to compute as it does.
                plan.for_children = replace(base, options=as_options(latest.settings))
                children.install(self._patches)
            users_environment = dict(os.environ)
            variables.set_missing()
            for determinism in self._started:
                determinism.apply(latest.settings)
            if not was_on:
                self._start_each_on_import(users_environment)
        except BaseException:
            self._apply([])
            raise

    def _start_each_on_import(self, environment: dict[str, str]) -> None:
        for framework in FRAMEWORKS:
            if framework.switch:
                self._patches.on_import(framework.name, partial(self._start, framework.switch, environment))

    def _start(self, switch: Switch, environment: dict[str, str], _: ModuleType) -> None:
        """Turn determinism on in a framework that is now imported."""
        determinism = switch.load()
        self._started[determinism] = unavailable = determinism.install(self._patches, environment)
        self._patches.on_undo(partial(self._started.pop, determinism))
        determinism.apply(self._requests[-1].settings)
        for text in unavailable:
            warnings.warn(f"samebits: {text}", stacklevel=2)


STACK = RequestStack()
