"""Gives each thread of a recorded process its own stream, and enters the frameworks' tracers in it."""

import ctypes
import threading
from collections.abc import Callable

from samebits.base.patches import Patches
from samebits.processes import lineage
from samebits.recording.tracers import ThreadTracing, Tracers
from samebits.trace.recorder import Recorder
from samebits.trace.stream import Stream, current


class _Local(threading.local):
    # It is None in a thread that compiled code started, or that began before the recording.
    tracing: ThreadTracing | None = None


class Threads:
    """The traced threads of one process."""

    def __init__(self, recorder: Recorder, patches: Patches) -> None:
        self._recorder, self._patches = recorder, patches
        self._local = _Local()
        self.tracers = Tracers(recorder, patches, self._spread_tracer)
        # C holds only the address of this callback, so it is kept alive here.
        self._main_thread_callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(self._enter_in_main_thread)

    def install(self) -> None:
        """Trace the calling thread, and each thread that is started from now on."""
        self._open_stream()
        self._patches.wrap(threading.Thread, "_bootstrap_inner", self._run_thread)
        self._patches.append(lineage.around_bare_thread, self._open_stream)

    def restart_stream(self) -> None:
        """Give the calling thread an empty stream under its new name, as a new process's one thread needs."""
        if tracing := self._local.tracing:
            tracing.stream.restart(lineage.thread_name(), lineage.is_daemon())
        else:
            self._open_stream()

    def leave_tracers(self) -> Stream | None:
        """Stop tracing the calling thread's ops, and return its stream, to which values may still be added."""
        if (tracing := self._local.tracing) is None:
            return None
        tracing.close()
        return tracing.stream

    def _open_stream(self) -> ThreadTracing:
        current.stream = stream = Stream(self._recorder, lineage.thread_name(), lineage.is_daemon())
        self._local.tracing = tracing = ThreadTracing(stream)
        self.tracers.enter(tracing)
        return tracing

    def _run_thread(self, bootstrap: Callable[[threading.Thread], None], thread: threading.Thread) -> None:
        """Run a new thread with tracing around its `run`, by which time `threading` knows the thread."""
        work = thread.run

        def traced() -> None:
            del thread.run
            with self._open_stream():
                work()

        thread.run = traced  # type: ignore[method-assign]
        bootstrap(thread)

    def _spread_tracer(self, framework: str) -> None:
        """Enter a tracer that has just started in the threads that can be reached, and note the others as unseen."""
        self._enter_tracers()
        # A hook belongs to one thread, and only the main one can be made to take it from here.
        here, main = threading.current_thread(), threading.main_thread()
        if here is not main:
            ctypes.pythonapi.Py_AddPendingCall(self._main_thread_callback, None)
        if others := [thread.name for thread in threading.enumerate() if thread not in (here, main)]:
            self._recorder.unseen.add(f"threads that were running when {framework} was imported: {', '.join(others)}")

    def _enter_tracers(self) -> None:
        if tracing := self._local.tracing:
            self.tracers.enter(tracing)

    def _enter_in_main_thread(self, _: object) -> int:
        self._enter_tracers()
        return 0
