"""Threads and child processes: notes where the user's code starts each, and its name."""

from typing import Any

from samebits.base.patches import Patches
from samebits.base.user_line import caller_outside
from samebits.processes import lineage
from samebits.recording.call_sites import users_line
from samebits.recording.sources.replay import Replay
from samebits.trace.format import ReadingKind
from samebits.trace.stream import note

# The functions in which the workers of the standard library's pools run the user's tasks.
_WORKER_LOOPS = ("worker", "_worker", "_process_worker")


def install(patches: Patches, replay: Replay) -> None:
    lineage.on_start.append(_note_worker)


def _note_worker(kind: lineage.ChildKind, worker: Any) -> None:
    if kind is lineage.ChildKind.COMMAND:
        return
    line = users_line(caller_outside("threading", "multiprocessing", "concurrent"))
    if line and not _is_pools_own(worker):
        note(ReadingKind.WORKER, kind.value, line, worker._samebits_name, most=64)


def _is_pools_own(worker: object) -> bool:
    """Whether this is one of the standard library's that run none of the user's code, such as a queue's feeder."""
    target = getattr(worker, "_target", None)
    module = getattr(target or type(worker), "__module__", "")
    return module.startswith(("multiprocessing", "concurrent")) and getattr(target, "__name__", "") not in _WORKER_LOOPS
