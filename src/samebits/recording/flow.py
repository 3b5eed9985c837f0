"""Records a process for `samebits compare`, from its start to however it ends."""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from samebits.base.patches import Patches
from samebits.frameworks.loader import FRAMEWORKS
from samebits.processes import lineage
from samebits.processes.plan import Plan
from samebits.recording import step_limit
from samebits.trace.flow import Facts, Wish, Writer


class Recording:
    """Fills in `protocols.FlowRecording`."""

    def __init__(self, plan: Plan, folder: str) -> None:
        self.folder, self.shared_folder = folder, os.path.dirname(folder)
        self.wish, self.follows_ops = Wish(*plan.wish) if plan.wish else None, plan.follows_ops
        self.writer, self.facts = Writer(folder, lineage.process_name()), Facts()
        self.on_new_process: list[Callable[[], object]] = []
        self.on_end: list[Callable[[], object]] = []
        self._most_steps, self._steps, self._exit = plan.steps, 0, os._exit

    def install(self, patches: Patches) -> None:
        lineage.on_new_process.append(self._begin_child)
        atexit.register(self.end)
        patches.stand_in(os, "_exit", self._end_and_exit)
        for framework in FRAMEWORKS:
            if load := framework.flow:
                patches.on_import(framework.name, lambda _, load=load: load()(self, patches))  # type: ignore[misc]

    def after_step(self, count: int) -> None:
        self._steps = count
        if self._most_steps is None or count < self._most_steps:
            return
        can_unwind = not self.facts.is_limited and threading.current_thread() is threading.main_thread()
        self.facts.is_limited = True
        self.writer.write(self.facts)
        if not can_unwind:
            self._leave()
        step_limit.unwind(self._leave)

    def _leave(self) -> None:
        for output in (sys.stdout, sys.stderr):
            with suppress(Exception):
                output.flush()
        self._exit(0)

    def _begin_child(self) -> None:
        self.writer, self._steps = Writer(self.folder, lineage.process_name()), 0
        for action in self.on_new_process:
            action()

    def end(self) -> None:
        self.facts.frameworks = [x.name for x in FRAMEWORKS if x.tracer and not x.flow and x.name in sys.modules]
        self.writer.write(self.facts)
        while self.on_end:
            self.on_end.pop()()

    def _end_and_exit(self, exit: Callable[[int], None], status: int) -> None:
        if self._steps:
            self.writer.write(self.facts)
        exit(status)
