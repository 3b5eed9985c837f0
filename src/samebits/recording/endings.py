"""Finishes a process's trace however the process ends, and ends the process once it has taken enough steps."""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from samebits.base import shadows
from samebits.base.patches import Patches
from samebits.recording import step_limit
from samebits.recording.outputs.process_outputs import ProcessOutputs
from samebits.recording.threads import Threads
from samebits.trace.format import Ending
from samebits.trace.recorder import Recorder
from samebits.trace.stream import Stream


class Endings:
    """The hooks on each way out of a recorded process. With `most_steps`, a thread that takes so many ends it."""

    def __init__(self, recorder: Recorder, threads: Threads, outputs: ProcessOutputs, most_steps: int | None) -> None:
        self._outputs = outputs
        self._recorder, self._threads, self._most_steps = recorder, threads, most_steps
        self._unhooked_exit, self._pid = os._exit, os.getpid()

    def install(self, patches: Patches) -> None:
        self._recorder.after_step = self._end_at_step_limit
        patches.on_import(
            "multiprocessing.connection",
            lambda module: patches.wrap(module.Connection, "_send_bytes", self._flush_and_send),
        )
        patches.stand_in(os, "_exit", self._exit_with)
        for name in ("execv", "execve"):
            patches.stand_in(os, name, self._finish_and_call)
        atexit.register(self._at_exit)

    def _end_at_step_limit(self, stream: Stream) -> None:
        if self._most_steps is None or stream.step < self._most_steps or stream.recorder is not self._recorder:
            return
        can_unwind = not self._recorder.ending and threading.current_thread() is threading.main_thread()
        self._recorder.finish(Ending.LIMIT)
        if not can_unwind:
            self._leave()
        step_limit.unwind(self._leave)

    def _leave(self) -> None:
        """End the process at once, but keep what it has printed."""
        for output in (sys.stdout, sys.stderr):
            with suppress(Exception):
                output.flush()
        self._outputs.flush()
        self._unhooked_exit(0)

    def _flush_and_send(self, send: Callable[..., None], *args: object) -> None:
        # A pool's worker may be killed at any time after it has sent its result.
        if self._recorder.name != "main":
            self._recorder.flush()
        send(*args)

    def _exit_with(self, exit: Callable[[int], None], status: int) -> None:
        self._recorder.failed = status != 0
        # A forked child always ends in this way, and its variables are its parent's.
        if os.getpid() == self._pid:
            self._add_results()
        self._finish_and_call(exit, status)

    def _finish_and_call(self, leave: Callable[..., None], /, *args: object, **kwargs: object) -> None:
        """Finish the trace, and then call a function that ends or replaces the process with no exit hooks."""
        self._outputs.flush()
        self._recorder.finish()
        try:
            leave(*args, **kwargs)
        finally:
            # The exec failed, as it does for each folder on the path before the right one.
            self._recorder.ending = None

    def _at_exit(self) -> None:
        self._recorder.failed = hasattr(sys, "last_value")
        self._add_results()
        self._outputs.flush()
        self._recorder.finish()

    def _add_results(self) -> None:
        """Add what the script has left in `__main__`."""
        recorder, stream = self._recorder, self._threads.leave_tracers()
        # A worker's globals are its parent's, and those of a script that failed are half made.
        if stream and not (recorder.ending or recorder.failed or "--multiprocessing-fork" in sys.orig_argv):
            # What describes a value may import more as it runs.
            with shadows.ASIDE:
                self._outputs.add_main(stream)
            self._threads.tracers.finish()
