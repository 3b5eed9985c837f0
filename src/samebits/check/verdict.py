"""Gives the verdict on two traces: `identical` needs no divergence, and no doubt."""

from samebits.check import doubts, scope, setups
from samebits.check.alignment import align
from samebits.check.result import Result, Verdict
from samebits.trace.reader import Trace


def judge(first: Trace, second: Trace, labels: tuple[str, str]) -> Result:
    """Compare two traces. The result has no cause yet, and no distances between the weights."""
    alignment, about = align(first, second), first.about
    result = Result(
        Verdict.IDENTICAL,
        command=about.get("command", ""),
        folder=about.get("folder", ""),
        labels=labels,
        fixed=about.get("environment", {}).get("--fix seed") is not None,
        ops_compared=alignment.equal_ops,
        steps_compared=min(_steps_taken(first), _steps_taken(second)),
        compared=scope.compared(first),
        unseen=scope.unseen(first, alignment),
        warnings=scope.warnings(first, second),
    )
    if not second.about.get("stopped"):
        result.environment = setups.differences(first, second)
    if alignment.divergence:
        result.verdict, result.divergence = Verdict.DIVERGED, alignment.divergence
        result.steps_compared = alignment.divergence.op.step
    elif reason := (
        doubts.about_run(first, labels[0])
        or doubts.about_run(second, labels[1])
        or doubts.about_both(first, second, alignment)
    ):
        result.verdict, result.reason = Verdict.INCONCLUSIVE, reason
    return result


def _steps_taken(trace: Trace) -> int:
    return max((stream.steps for stream in trace.streams().values()), default=0)
