"""`check` and `diff`, from their arguments to a result."""

import os
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from samebits.base.threads import usable_cores
from samebits.check import machines, verdict
from samebits.check.alignment import Watch
from samebits.check.evidence import Evidence
from samebits.check.experiments import find_cause
from samebits.check.result import Cause, Result
from samebits.launch.environment import environment_of
from samebits.launch.runs import Launcher, Options, Run, new_hash_seed, new_plan
from samebits.trace.reader import Trace

FACTORS = ("threads", "file-order")

# File times come from a clock that lags by up to a scheduler tick.
_FILE_CLOCK_TICK = 10_000_000


def check(launcher: Launcher, options: Options, runs: int, vary: Sequence[str], full: bool) -> Result:
    """Plain reruns come first, so that a difference in a varied run is known to come from what was varied."""
    began = time.time_ns()
    first = launcher.run("run 1", replace(new_plan(options, poison=0), sketches=full), options.threads, new_hash_seed())
    if not any(stream.length for stream in first.trace.streams().values()) or first.trace.is_incomplete():
        reason = verdict.doubt(first.trace, "run 1")
        return Result(
            "inconclusive", launcher.target.text, runs=1, varied=list(vary), reason=reason, output=_output(first)
        )

    doubtful = None
    for number, factor in enumerate([*[None] * (runs - 1), *vary], 2):
        plan = replace(
            new_plan(options, poison=1 + (number - 2) % 15),
            sketches=full,
            reorder_listings=factor == "file-order",
            earlier_runs=(began - _FILE_CLOCK_TICK, time.time_ns()),
        )
        threads = _other_thread_count(first) if factor == "threads" else options.threads
        later = launcher.run(f"run {number}", plan, threads, new_hash_seed(), None if full else Watch(first.trace))
        result = verdict.judge(first.trace, later.trace, ("run 1", f"run {number}"))
        result.runs, result.varied, result.output = number, list(vary), _output(first) or _output(later)
        result.weights = verdict.weight_distances(first.trace, later.trace) if full else []
        if result.divergence:
            result.differs_with = factor
            evidence = Evidence(first.trace, later.trace, result.divergence)
            result.cause = find_cause(launcher, first, later, evidence)
            result.divergence = evidence.traced_back(result.cause)
            return result
        doubtful = doubtful or (result if result.reason else None)
    result.environment = {}
    return replace(doubtful or result, runs=result.runs)


def _output(run: Run) -> str:
    return run.last_output() if verdict.failure(run.trace) else ""


def _other_thread_count(first: Run) -> int:
    found = environment_of(first.trace)
    used = found.get("torch threads") or found.get("OMP_NUM_THREADS") or usable_cores()
    return 2 if str(used) == "1" else 1


def diff(first: str, second: str) -> Result:
    if not (os.path.isdir(first) or os.path.isdir(second)):
        return _diff_files(first, second)
    pairs, missing = machines.paired_traces(first, second)
    return machines.together([_diff_files(*pair) for pair in pairs], missing)


def _diff_files(first_path: str, second_path: str) -> Result:
    with closing(Trace(first_path)) as first, closing(Trace(second_path)) as second:
        first.verify()
        second.verify()
        result = verdict.judge(first, second, (first_path, second_path))
        result.weights = verdict.weight_distances(first, second)
        if result.divergence:
            found = Evidence(first, second, result.divergence)
            result.cause = found.without_reruns()
            result.divergence = found.traced_back(result.cause)
            others = [
                name
                for name in result.environment
                if "threads" not in name.lower() and name not in ("cores", "samebits", "--fix seed")
            ]
            if result.cause.name == "racy-kernel" and others:
                evidence = f"The op had equal inputs, but the runs differ in {', '.join(others)}."
                result.cause = Cause("unknown", None, evidence)
        return result
