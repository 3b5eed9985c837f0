"""Records a whole process: each of its threads, from its start to however it ends."""

import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from samebits.base.patches import Patches
from samebits.processes import lineage, unreached
from samebits.processes.plan import Plan
from samebits.recording import head_starts, loaders, python_facts
from samebits.recording.endings import Endings
from samebits.recording.experiments import pins, probes
from samebits.recording.outputs.process_outputs import ProcessOutputs
from samebits.recording.sources import registry
from samebits.recording.threads import Threads
from samebits.trace.format import Detail, Facts
from samebits.trace.ids import digest_of
from samebits.trace.recorder import Recorder
from samebits.trace.stream import current

_SET_FOR_A_RUN = re.compile(
    "^(SAMEBITS_|PYTHONHASHSEED|MALLOC_|GLIBC_|MKL_DYNAMIC|MKL_CBWR|OPENBLAS_CORETYPE|XLA_FLAGS|PJRT_NPROC)"
    "|THREAD|_CPU_"
)


def record(plan: Plan, path: str, patches: Patches) -> None:
    """Write everything that this process and its forked children do from now on to the trace at `path`."""
    recorder = Recorder(
        path, lineage.process_name(), plan.poison, plan.sketches, launched=True, detail=Detail(plan.detail)
    )
    recorder.schedule = plan.schedule
    recorder.dump_at = dict([plan.dump_at] if plan.dump_at else [])
    recorder.describers += [python_facts.describe, _describe_start()]
    threads = Threads(recorder, patches)
    threads.install()
    process_outputs = ProcessOutputs(plan, recorder)
    Endings(recorder, threads, process_outputs, plan.steps).install(patches)
    _follow_children(recorder, threads)

    # The actions on one import run in the order that they were added, so a framework's tracer comes before its hooks.
    threads.tracers.start()
    registry.install(plan, patches)
    process_outputs.install(patches)
    if plan.workers:
        loaders.install(patches)
    if plan.delays_workers:
        head_starts.install(patches)
    pins.install(plan.pins, patches)
    probes.install(plan.probes)


def _describe_start() -> Callable[[], Facts]:
    """Hash how this process was started, without what we ourselves change from run to run."""
    variables = sorted(item for item in os.environ.items() if not _SET_FOR_A_RUN.search(item[0]))
    facts = Facts(environment={}, started_with=[digest_of(repr(part)) for part in (sys.orig_argv[1:], variables)])
    return lambda: facts


def _follow_children(recorder: Recorder, threads: Threads) -> None:
    """Carry the recording into forked children and pools' tasks, and note a child that it cannot reach."""

    def begin_child() -> None:
        recorder.lock = threading.RLock()
        recorder.restart(lineage.process_name())
        threads.restart_stream()

    # This comes before the hook that reseeds `random`, which writes to the new process's trace.
    lineage.on_new_process.insert(0, begin_child)
    # The lock is looked up at each fork, since a child has a new one.
    os.register_at_fork(before=lambda: recorder.lock.acquire(), after_in_parent=lambda: recorder.lock.release())
    lineage.around_task.append(_as_task)
    lineage.on_start.append(partial(_note_unreachable, recorder))


def _as_task() -> AbstractContextManager[None]:
    task = lineage.current_task()
    return current.stream.task(task.name) if current.stream and task else nullcontext()


def _note_unreachable(recorder: Recorder, kind: lineage.ChildKind, words: list[str]) -> None:
    if kind is lineage.ChildKind.COMMAND:
        recorder.unseen.update(unreached.in_command(words))
