"""Carries out `check` and `diff`, from their arguments to a result."""

import os
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from samebits.base.threads import usable_cores
from samebits.check import causes, doubts, hash_seeds, later_clock, machines, next_commands, worker_counts
from samebits.check.bookkeeping import Bookkeeper
from samebits.check.causes import kernels
from samebits.check.dump import dump
from samebits.check.early_stop import EarlyStop
from samebits.check.evidence import Evidence
from samebits.check.experiments import Experiments
from samebits.check.output_findings import RunOutputs
from samebits.check.result import Factor, Result, Verdict
from samebits.check.setups import setup_of
from samebits.check.verdict import judge, judge_saved
from samebits.check.weights import weight_distances
from samebits.launch import other_cpu
from samebits.launch.plans import Options, new_hash_seed, new_plan, poison_of_run
from samebits.launch.runs import Launcher, Run
from samebits.trace.reader import Trace

# File times come from a clock that lags by up to a scheduler tick.
_FILE_CLOCK_TICK = 10_000_000


def check(
    launcher: Launcher,
    options: Options,
    runs: int,
    vary: Sequence[Factor],
    full: bool,
    ignore: Sequence[str] = (),
    dump_to: Path | None = None,
) -> Result:
    """Run the target `runs` times, and once more for each factor that can be varied, until a run differs."""
    possible = [factor for factor in vary if factor is not Factor.CPU or other_cpu.can_be_imitated()]
    result, differing = _compare_runs(launcher, options, runs, possible, full, ignore)
    if len(possible) < len(vary):
        result.warnings.append(other_cpu.NOTHING_TO_VARY)
    if dump_to:
        result.dump = dump(launcher, result, differing, dump_to)
    return result


def _compare_runs(
    launcher: Launcher, options: Options, runs: int, vary: Sequence[Factor], full: bool, ignore: Sequence[str]
) -> tuple[Result, tuple[Run, Run] | None]:
    """Compare each run with the first, and return the result with the two runs that differ, if any do.

    Plain reruns come first, so that a difference in a varied run is known to come from what was varied.
    """
    began = time.time_ns()
    plan = replace(new_plan(options, poison_of_run(1)), schedule=1, sketches=full, notes_sets=options.seed is None)
    first = launcher.run("run 1", plan, options.threads, new_hash_seed())
    if doubts.has_nothing(first.trace, first.outputs) or first.trace.is_incomplete() or _failed_at_once(first):
        reason, output = doubts.about_run(first.trace, "run 1", first.outputs), _output_if_failed(first)
        failed = Result(Verdict.INCONCLUSIVE, launcher.target.text, runs=1, varied=list(vary))
        return replace(failed, reason=reason, output=output), None

    later_clock.outwait_seeds(first.trace)
    bookkeeper, doubtful = Bookkeeper(launcher, first, ignore), None
    plain_reruns: list[Factor | None] = [None for _ in range(runs - 1)]
    for number, factor in enumerate([*plain_reruns, *(one for one in vary if one is not Factor.WORKERS)], 2):
        plan = replace(
            new_plan(options, poison_of_run(number)),
            schedule=number,
            delays_workers=number % 2 == 0,
            sketches=full,
            reorder_listings=factor is Factor.FILE_ORDER,
            imitates_other_cpu=factor is Factor.CPU,
            later_clocks=later_clock.first_times(first.trace) if number == 2 else {},
            earlier_runs=(began - _FILE_CLOCK_TICK, time.time_ns()),
        )
        threads = _other_thread_count(first) if factor is Factor.THREADS else options.threads
        hash_seed = hash_seeds.reordering_seed(first) if number == 2 else new_hash_seed()
        later = launcher.run(f"run {number}", plan, threads, hash_seed, None if full else EarlyStop(first.trace))
        outputs = None
        if first.outputs and later.outputs:
            outputs = RunOutputs(first.outputs, later.outputs, partial(bookkeeper.settle, later))
        result = judge(first.trace, later.trace, ("run 1", f"run {number}"), outputs)
        result.runs, result.varied = number, list(vary)
        result.output = _output_if_failed(first) or _output_if_failed(later)
        if full:
            result.weights = weight_distances(first.trace, later.trace)
        if result.divergence:
            experiments = Experiments(launcher, first, later, result.divergence, bookkeeper)
            result.differs_with = factor
            result.divergence, result.cause = causes.at_first_line(experiments, causes.find_by_experiment(experiments))
            return result, (first, later)
        if result.reason and doubtful is None:
            doubtful = result
    result.environment = {}
    if Factor.WORKERS in vary and not doubtful:
        return worker_counts.vary(launcher, first, result, full, ignore)
    return replace(doubtful or result, runs=result.runs), None


def _failed_at_once(run: Run) -> bool:
    """Whether a run failed before its first op. What it printed until then is not worth a second run."""
    return doubts.failure(run.trace) is not None and doubts.has_nothing(run.trace, None)


def _output_if_failed(run: Run) -> str:
    return run.last_output() if doubts.failure(run.trace) else ""


def _other_thread_count(first: Run) -> int:
    setup = setup_of(first.trace)
    used = setup.get("torch threads") or setup.get("OMP_NUM_THREADS") or usable_cores()
    return 2 if str(used) == "1" else 1


def diff(first: str, second: str, ignore: Sequence[str] = ()) -> Result:
    """Compare two saved traces, or two folders that each hold one trace from every machine of a run."""
    if not (os.path.isdir(first) or os.path.isdir(second)):
        return _diff_files(first, second, ignore)
    pairs, missing = machines.paired_traces(first, second)
    return machines.combined([_diff_files(*pair, ignore) for pair in pairs], missing)


def _diff_files(first_path: str, second_path: str, ignore: Sequence[str]) -> Result:
    with closing(Trace(first_path)) as first, closing(Trace(second_path)) as second:
        first.verify()
        second.verify()
        second.follow(first)
        result = judge_saved(first, second, ignore)
        result.weights = weight_distances(first, second)
        if result.divergence:
            evidence = Evidence(first, second, result.divergence)
            cause = causes.find_in_traces(evidence)
            result.divergence = evidence.traced_back(cause)
            result.cause = kernels.unless_setups_differ(cause, result.environment)
            if not result.has_ops:
                step = None if result.divergence.difference else result.divergence.op.step
                result.next_commands = next_commands.after_diff(first, second, step)
        return result
