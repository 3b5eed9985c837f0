"""Carries out `--vary workers`, once the other runs of a check have agreed.

A run with the script's own workers is compared with runs that have other numbers. All have the same entropy, and all
leave the loading out of their traces: see trace/loading.py.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from samebits.check import doubts
from samebits.check.bookkeeping import Bookkeeper
from samebits.check.causes.loaders import worker_count
from samebits.check.early_stop import EarlyStop
from samebits.check.output_findings import RunOutputs
from samebits.check.result import Divergence, Factor, Result, Verdict
from samebits.check.verdict import judge
from samebits.check.weights import weight_distances
from samebits.launch.runs import Launcher, Run
from samebits.trace.format import ReadingKind
from samebits.trace.loading import Loader, Workers
from samebits.trace.reader import Trace

NOTHING_TO_VARY = "--vary workers found no loader to vary: the target went through no DataLoader of PyTorch's"
_SET_ASIDE = "with other workers, what the loading itself computes and prints, and what datasets keep in themselves"


def vary(
    launcher: Launcher, first: Run, agreed: Result, full: bool, ignore: Sequence[str]
) -> tuple[Result, tuple[Run, Run] | None]:
    """Return the result of the whole check, given that of the runs so far, and the two runs that differ, if any do."""
    own = _run(launcher, first, agreed.runs + 1, Workers.OWN, None)
    label, result = f"run {agreed.runs + 1}", replace(agreed, runs=agreed.runs + 1)
    if reason := doubts.about_run(own.trace, label, own.outputs):
        return replace(result, verdict=Verdict.INCONCLUSIVE, reason=reason, output=own.last_output()), None
    loaders = _loaders(own.trace)
    result.unseen = list(dict.fromkeys(result.unseen + _unseen_in(own.trace)))
    if not loaders:
        result.varied.remove(Factor.WORKERS)
        result.warnings.append(NOTHING_TO_VARY)
        return result, None

    bookkeeper, tried = Bookkeeper(launcher, own, ignore), []
    for workers in (Workers.OTHER, Workers.NONE):
        changes = _changes(loaders, workers)
        if not changes:
            continue
        later = _run(launcher, first, result.runs + 1, workers, None if full else EarlyStop(own.trace))
        found = _judge(own, later, (label, f"run {result.runs + 1}"), bookkeeper)
        found.runs, found.varied = result.runs + 1, result.varied
        found.weights = weight_distances(own.trace, later.trace) if full else []
        found.output = later.last_output() if doubts.failure(later.trace) else ""
        if found.divergence:
            _explain(launcher, found, found.divergence, own, later)
            return found, (own, later)
        if found.reason and workers is Workers.NONE and doubts.failure(later.trace):
            # A dataset may well need its `worker_init_fn`.
            result.warnings.append("the target fails with num_workers=0, so that number was not compared")
        elif found.reason:
            return replace(found, reason=f"with num_workers={changes[0]}, {found.reason}"), None
        else:
            tried += changes
            result.runs += 1
            result.set_aside = list(dict.fromkeys(result.set_aside + found.set_aside))
    result.compared.append(f"all of these with num_workers={', '.join(tried)}")
    result.set_aside.append(_SET_ASIDE)
    return result, None


def _run(launcher: Launcher, first: Run, number: int, workers: Workers, stop: EarlyStop | None) -> Run:
    plan = replace(first.plan, workers=workers.value, notes_sets=False)
    return launcher.run(f"run {number}", plan, first.threads, first.hash_seed, stop)


def _loaders(trace: Trace) -> list[Loader]:
    return list(dict.fromkeys(Loader(*reading.value) for reading in trace.readings(ReadingKind.LOADER)))


def _unseen_in(trace: Trace) -> list[str]:
    return sorted({text for process in trace.processes().values() for text in process.facts.get("unseen", ())})


def _changes(loaders: list[Loader], workers: Workers) -> list[str]:
    """How a run's numbers of workers differ from the script's own, each as in "2 in place of 0"."""
    pairs = ((workers.in_place_of(one.own_workers, one.are_persistent), one.own_workers) for one in loaders)
    return [f"{count} in place of {own}" for count, own in dict.fromkeys(pairs) if count != own]


def _judge(own: Run, later: Run, labels: tuple[str, str], bookkeeper: Bookkeeper) -> Result:
    outputs = None
    # What a run that failed has not written yet says nothing about its workers.
    if own.outputs and later.outputs and not doubts.failure(later.trace):
        outputs = RunOutputs(own.outputs, later.outputs, partial(bookkeeper.settle, later))
    return replace(judge(own.trace, later.trace, labels, outputs), environment={})


def _explain(launcher: Launcher, result: Result, divergence: Divergence, own: Run, later: Run) -> None:
    """Give a result its cause, from one more run that follows the loading's lines."""
    deadline = time.monotonic() + 30 + 5 * own.seconds

    def has_gone_far_enough(trace: Trace) -> bool:
        stream = trace.streams().get(divergence.stream)
        is_past = not divergence.difference and stream is not None and stream.length > divergence.position
        return is_past or time.monotonic() > deadline

    followed = None
    with suppress(KeyboardInterrupt):
        plan = replace(later.plan, follows_loading=True, sketches=False)
        followed = launcher.run("finding the cause", plan, later.threads, later.hash_seed, has_gone_far_enough).trace
    result.differs_with = Factor.WORKERS
    result.cause = worker_count(own.trace, later.trace, divergence, followed)
