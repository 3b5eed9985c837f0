"""Compares two runs on several machines, where each run is a folder with one trace from each machine."""

import os
from contextlib import closing
from dataclasses import replace

from samebits.base.errors import UsageError
from samebits.check.result import Divergence, Result, Verdict
from samebits.trace.reader import Trace, is_trace

OTHER_RANKS = "the ranks on other machines"


def ranks_in(trace: Trace) -> tuple[set[int], int]:
    """The ranks that a trace holds, and how many its run had."""
    held, total = set(), 0
    for process in trace.processes().values():
        if process.rank is not None:
            held.add(process.rank)
            total = max(total, process.facts.get("ranks") or 0)
    return held, total


def paired_traces(first: str, second: str) -> tuple[list[tuple[str, str]], list[int]]:
    """The pairs of traces in two folders that hold the same ranks, and the ranks that none holds."""
    if not (os.path.isdir(first) and os.path.isdir(second)):
        raise UsageError(f"{first} and {second} must both be traces, or both be folders of traces")
    (ours, total), (theirs, _) = _by_ranks(first), _by_ranks(second)
    if ours.keys() != theirs.keys():
        raise UsageError(
            f"the traces in {first} hold the ranks {sorted(map(list, ours))}, "
            f"but those in {second} hold {sorted(map(list, theirs))}"
        )
    missing = set(range(total)).difference(*ours)
    return [(ours[ranks], theirs[ranks]) for ranks in sorted(ours)], sorted(missing)


def _by_ranks(folder: str) -> tuple[dict[tuple[int, ...], str], int]:
    """The paths of a folder's traces by the ranks that each holds, and how many ranks the run had."""
    found: dict[tuple[int, ...], str] = {}
    total = 0
    try:
        paths = sorted(entry.path for entry in os.scandir(folder) if entry.is_file() and is_trace(entry.path))
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None
    for path in paths:
        with closing(Trace(path)) as trace:
            held, count = ranks_in(trace)
        if not held:
            raise UsageError(f"{path} holds no rank of a distributed run")
        if twin := next((other for ranks, other in found.items() if held.intersection(ranks)), None):
            raise UsageError(f"{twin} and {path} hold the same rank, but a folder must hold one run")
        found[tuple(sorted(held))] = path
        total = max(total, count)
    if not found:
        raise UsageError(f"{folder} is a folder, and holds no samebits trace")
    return found, total


def combined(results: list[Result], missing: list[int]) -> Result:
    """One result for the whole run, from that of each machine and the ranks that no trace holds."""
    if diverged := [(result, result.divergence) for result in results if result.divergence]:
        return min(diverged, key=lambda found: _lateness(found[1]))[0]
    if doubtful := next((result for result in results if result.reason), None):
        return doubtful
    unseen = dict.fromkeys(text for result in results for text in result.unseen)
    whole = replace(
        results[0],
        ops_compared=sum(result.ops_compared for result in results),
        outputs_compared=sum(result.outputs_compared for result in results),
        arrays_compared=sum(result.arrays_compared for result in results),
        unseen=[text for text in unseen if text != OTHER_RANKS],
        warnings=[text for result in results for text in result.warnings],
    )
    reason = f"the traces agree, but none holds the ranks {missing}"
    return replace(whole, verdict=Verdict.INCONCLUSIVE, reason=reason) if missing else whole


def _lateness(divergence: Divergence) -> tuple[bool, int, int]:
    """A key that is least where a difference began: where it was not received, and at the earliest step."""
    # Clocks do not compare across machines.
    return divergence.was_received, divergence.op.step, divergence.position
