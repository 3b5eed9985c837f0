"""A thread for each process group that runs its collectives in turn, since Gloo's sends and receives give no future.

It is started below `threading`, where a traced run would take it for one of the user's workers.
"""

import _thread
import atexit
import os
import queue
import threading
import weakref
from collections.abc import Callable

import torch.distributed as dist

# None tells the thread to end.
_Jobs = queue.SimpleQueue[Callable[[], None] | None]

_SECONDS_TO_FINISH = 5
_queues: weakref.WeakKeyDictionary[dist.ProcessGroup, _Jobs] = weakref.WeakKeyDictionary()
# For each thread that is running, what it sets as it ends.
_running: dict[_Jobs, threading.Event] = {}


def run_in_turn(group: dist.ProcessGroup, job: Callable[[], None]) -> None:
    """Run `job` on the group's thread, after those that were given before it. It must not raise."""
    if group not in _queues:
        jobs = _queues[group] = _Jobs()
        _running[jobs] = threading.Event()
        weakref.finalize(group, jobs.put, None)
        _thread.start_new_thread(_work, (jobs,))
    _queues[group].put(job)


def _work(jobs: _Jobs) -> None:
    for job in iter(jobs.get, None):
        job()
        # It holds the group.
        del job
    _running.pop(jobs).set()


@atexit.register
def _finish() -> None:
    """Let each thread finish its jobs before Python exits.

    Python ends a thread that is still inside PyTorch by unwinding it, which aborts the process.
    """
    for jobs, ended in list(_running.items()):
        jobs.put(None)
        ended.wait(_SECONDS_TO_FINISH)


os.register_at_fork(after_in_child=_running.clear)
