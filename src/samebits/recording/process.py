"""Records a whole process: each of its threads, from its start to however it ends."""

import atexit
import ctypes
import functools
import itertools
import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from types import ModuleType
from typing import Any

from samebits.base.patches import Patches
from samebits.base.user_line import is_users_file, main_file
from samebits.processes import lineage
from samebits.processes.plan import Plan
from samebits.recording import outputs
from samebits.recording.experiments import pins, probes
from samebits.recording.sources.hooks import Sources
from samebits.recording.tracers import ThreadTracing, Tracers
from samebits.trace.recorder import Recorder, Stream, current

_SECONDS_TO_UNWIND = 5


class Recording:
    def __init__(self, plan: Plan, path: str, patches: Patches) -> None:
        self._plan, self._patches, self._exit = plan, patches, os._exit
        self._recorder = recorder = Recorder(path, lineage.process_name(), plan.poison, plan.sketches)
        self._thread = threading.local()
        self._tracers = Tracers(recorder, patches, self._start_in_threads)
        recorder.after_step = self._after_step
        self._pending = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(self._trace_main_thread)
        self._open_stream()
        recorder.describers.append(_describe_python)

        # This comes before the hook that reseeds `random`, which writes to the new process's trace.
        lineage.on_new_process.insert(0, self._begin_child)
        os.register_at_fork(before=lambda: recorder.lock.acquire(), after_in_parent=lambda: recorder.lock.release())
        patches.wrap(threading.Thread, "_bootstrap_inner", self._run_thread)
        patches.on_import("multiprocessing.connection", self._flush_before_sending)
        patches.stand_in(os, "_exit", self._exit_with)
        for name in ("execv", "execve"):
            patches.stand_in(os, name, self._exit_now)
        atexit.register(self._finish)
        lineage.around_task.append(lambda: current.stream.task() if current.stream else nullcontext())
        lineage.on_start.append(self._note_unreachable)

        self._tracers.start()
        Sources(plan, patches)
        outputs.hook_saves(patches)
        pins.install(plan.pins, patches)
        probes.install(plan.probes)

    def _open_stream(self) -> None:
        self._thread.stream = current.stream = Stream(self._recorder, lineage.thread_name(), lineage.is_daemon())
        self._thread.exits = ThreadTracing(self._thread.stream)
        self._trace_thread()

    def _trace_thread(self) -> None:
        if not hasattr(self._thread, "stream"):
            return
        self._tracers.enter(self._thread.exits)

    def _run_thread(self, run: Callable[..., None], thread: Any) -> None:
        work = thread.run

        def traced() -> None:
            del thread.run
            self._open_stream()
            with self._thread.exits:
                work()

        thread.run = traced
        run(thread)

    def _begin_child(self) -> None:
        self._recorder.lock = threading.RLock()
        self._recorder.restart(lineage.process_name())
        if hasattr(self._thread, "stream"):
            self._thread.stream.restart(lineage.thread_name(), lineage.is_daemon())
        else:
            self._open_stream()

    def _start_in_threads(self, framework: str) -> None:
        self._trace_thread()
        # A hook belongs to one thread, and only the main one can be made to take it from here.
        here, main = threading.current_thread(), threading.main_thread()
        if here is not main:
            ctypes.pythonapi.Py_AddPendingCall(self._pending, None)
        if others := [thread.name for thread in threading.enumerate() if thread not in (here, main)]:
            self._recorder.unseen.add(f"threads that were running when {framework} was imported: {', '.join(others)}")

    def _trace_main_thread(self, _: object) -> int:
        self._trace_thread()
        return 0

    def _after_step(self, stream: Stream) -> None:
        if self._plan.steps is None or stream.step < self._plan.steps or stream.recorder is not self._recorder:
            return
        # The script's `finally` blocks get their turn, but nothing may keep it running.
        if self._recorder.ending or threading.current_thread() is not threading.main_thread():
            self._recorder.finish("limit")
            self._leave()
        self._recorder.finish("limit")
        timer = threading.Timer(_SECONDS_TO_UNWIND, self._leave)
        timer.daemon = True
        timer.start()
        raise SystemExit(0)

    def _leave(self) -> None:
        for output in (sys.stdout, sys.stderr):
            with suppress(Exception):
                output.flush()
        self._exit(0)

    def _flush_before_sending(self, module: ModuleType) -> None:
        """A pool's worker may be killed at any time after it has sent its result."""

        def send(original: Callable[..., None], *args: Any) -> None:
            if self._recorder.name != "main":
                self._recorder.flush()
            original(*args)

        self._patches.wrap(module.Connection, "_send_bytes", send)

    def _note_unreachable(self, kind: str, words: Any) -> None:
        if kind == "command" and isinstance(words, list) and words:
            program, *rest = map(os.fsdecode, words)
            options = " ".join(itertools.takewhile(lambda word: re.fullmatch("-[^-cm]+", word), rest))
            if os.path.basename(program).startswith("python") and re.search("-[a-zBOP]*[IES]", options):
                self._recorder.unseen.add("a Python child that was started with -I, -E or -S")

    def _exit_with(self, original: Callable[[int], None], status: int) -> None:
        self._recorder.failed = status != 0
        self._exit_now(original, status)

    def _exit_now(self, original: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
        self._recorder.finish()
        try:
            original(*args, **kwargs)
        finally:
            # The exec failed, as it does for each folder on the path before the right one.
            self._recorder.ending = None

    def _finish(self) -> None:
        with suppress(AttributeError):
            self._thread.exits.close()
        self._recorder.failed = hasattr(sys, "last_value")
        # A worker's globals are its parent's, and those of a script that failed are half made.
        if not (self._recorder.ending or self._recorder.failed or "--multiprocessing-fork" in sys.orig_argv):
            # Beside a training loop, NumPy arrays are inputs, which the ops show, or logs of such things as times.
            outputs.observe_main(self._thread.stream, numpy_too=not self._recorder.trains)
            self._tracers.finish()
        self._recorder.finish()


def _describe_python() -> dict[str, Any]:
    environment = {"python": sys.version.split()[0], "numpy": getattr(sys.modules.get("numpy"), "__version__", None)}
    return {
        "environment": {name: version for name, version in environment.items() if version},
        "files": _users_files(len(sys.modules), main_file()),
    }


@functools.lru_cache(1)
def _users_files(module_count: int, main: str | None) -> list[str]:
    """The arguments only tell when to look again. A lazy module is not asked for anything, lest it load."""
    modules = (module for module in list(sys.modules.values()) if type(module) is ModuleType)
    files = {main, *(vars(module).get("__file__") for module in modules)}
    return sorted(file for file in files if isinstance(file, str) and file.endswith(".py") and is_users_file(file))[
        :200
    ]
