"""Gives the verdict on two traces: `identical` needs no divergence, and no doubt."""

from collections.abc import Sequence

from samebits.check import doubts, output_findings, scope, setups
from samebits.check.alignment import align
from samebits.check.next_commands import lacks_ops
from samebits.check.output_findings import RunOutputs
from samebits.check.result import Result, Verdict
from samebits.check.weights import first_weight_difference
from samebits.outputs import stored
from samebits.outputs.comparison import Comparison, Rules, compare
from samebits.outputs.output import Bookkeeping
from samebits.trace.reader import Trace


def judge(first: Trace, second: Trace, labels: tuple[str, str], outputs: RunOutputs | None = None) -> Result:
    """Compare two traces, and then the runs' outputs. The result has no cause yet, and no distances for later steps."""
    alignment, about, has_ops = align(first, second), first.about, not lacks_ops(first, second)
    result = Result(
        Verdict.IDENTICAL,
        command=about.get("command", ""),
        folder=about.get("folder", ""),
        labels=labels,
        fixed=about.get("environment", {}).get("--fix seed") is not None,
        has_ops=has_ops,
        ops_compared=alignment.equal_ops if has_ops else 0,
        steps_compared=min(_steps_taken(first), _steps_taken(second)),
        compared=scope.compared(first),
        unseen=scope.unseen(first, alignment, outputs is not None, has_ops),
        warnings=scope.warnings(first, second),
    )
    if not second.about.get("stopped"):
        result.environment = setups.differences(first, second)
    if alignment.divergence:
        result.verdict, result.divergence = Verdict.DIVERGED, alignment.divergence
        result.steps_compared = alignment.divergence.op.step
        result.weight_difference = first_weight_difference(first, second)
        return result
    if outputs:
        comparison = outputs.compare()
        output_findings.add_to(result, comparison, outputs)
        if comparison.differences:
            result.verdict = Verdict.DIVERGED
            result.divergence = output_findings.divergence_of(comparison, first, result.steps_compared)
            return result
    if reason := (
        doubts.about_run(first, labels[0], outputs.first if outputs else None)
        or doubts.about_run(second, labels[1], outputs.second if outputs else None)
        or doubts.about_both(first, second, alignment)
    ):
        result.verdict, result.reason = Verdict.INCONCLUSIVE, reason
    return result


def judge_saved(first: Trace, second: Trace, ignore: Sequence[str]) -> Result:
    """Compare two saved traces by what both hold."""
    if first.detail is not second.detail:
        first.leave_out_ops()
        second.leave_out_ops()
    labels, versions = (first.path, second.path), [stored.rules_of(trace) for trace in (first, second)]
    if None in versions or versions[0] != versions[1]:
        result = judge(first, second, labels)
        if versions != [None, None]:
            older = labels[0] if (versions[0] or 0) < (versions[1] or 0) else labels[1]
            result.warnings.append(
                f"{older} was not recorded with the same outputs, as it is from an older samebits or a killed run, so "
                "only what both traces hold was compared: not standard output, files, or values other than arrays"
            )
            if result.divergence:
                result.warnings.append("an older samebits traced a few ops differently, such as torch.linalg.svdvals")
        return result
    first.hides_main_arrays = second.hides_main_arrays = True
    ours, theirs = stored.load(first), stored.load(second)

    def compare_stored() -> Comparison:
        """Compare the outputs. Without reruns, a name that has a count or a label must be taken for the run's own."""
        comparison = compare(ours, theirs, Rules(first.about["folder"], ignore))
        for claim in [difference for difference in comparison.differences if difference.mismatch.claim]:
            if claim.mismatch.claim is not Bookkeeping.EARLIER:
                comparison.differences.remove(claim)
                comparison.excuse(claim.output, [Bookkeeping.RUN_ID])
        return comparison

    return judge(first, second, labels, RunOutputs(ours, theirs, compare_stored))


def _steps_taken(trace: Trace) -> int:
    return max((stream.steps for stream in trace.streams().values()), default=0)
