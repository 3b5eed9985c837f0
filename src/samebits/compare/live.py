"""Compares two targets that train with PyTorch: runs both, judges their steps, and runs them again up to a change."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from samebits.base import cells
from samebits.check import commands as checking
from samebits.compare.alignment import Pairing, gap, shared_steps, total
from samebits.compare.judgement import Fault, Judge, Judgement
from samebits.compare.result import Change, Comparison, Verdict
from samebits.compare.runs import Run, Runner, Training
from samebits.launch import dump_folder
from samebits.launch.plans import Options
from samebits.launch.runs import Launcher
from samebits.launch.target import Target
from samebits.trace import flow
from samebits.trace.flow import Wish
from samebits.trace.format import STEP_OP

Progress = Callable[[str], None]
# Compiled code that computes what the eager code does gives real gradients that are nearer than this.
_COMPILED_ALIKE = 1e-4


def inconclusive(reason: str, output: str = "") -> Comparison:
    return Comparison(Verdict.INCONCLUSIVE, reason=reason, output=output)


def compare(runner: Runner, first: Target, second: Target, dump: Path | None, progress: Progress) -> Comparison | None:
    """None if a target trains with another framework, which only a trace can follow."""
    runs = []
    for label, target in (("A", first), ("B", second)):
        runs.append(run := runner.run(label, target))
        if not run.failure() and not run.ranks() and any(log.facts and log.facts.frameworks for log in run.logs):
            return None
        if doubt := _doubt_about(label, run):
            return doubt
    progress("comparing")
    result, fault, ranks = judge(*runs)
    if any(log.facts and log.facts.compiles for run in runs for log in run.logs) and result.verdict in (
        Verdict.SAME,
        Verdict.ROUNDING,
    ):
        result = _with_compiled_code(runner, runs, result)
    if fault is None or result.change is None:
        return result
    again = []
    for side, (label, run) in enumerate(zip("AB", runs, strict=True)):
        # A resume needs the folder as A left it.
        steps = None if side == 0 and result.joined_at is not None else fault.shared[1 + side] + 1
        again.append(
            runner.run(f"{label} again", run.target, steps, _wish(fault, side, run.ranks()[ranks[side]], ranks[side]))
        )
        if not _repeats(run, again[-1], fault.shared[1 + side] + 1):
            options = replace(runner.options, steps=fault.shared[1 + side] + 1)
            why = why_it_varies(label, run.target, options, progress)
            return inconclusive(why or f"{label} does not repeat by itself: run again, it ended on other weights")
    result.change.max_abs = _greatest_gap(again, flow.RESULT_FILE if _has_one_op(fault) else None) or _greatest_gap(
        again, flow.PARAMETER_FILE
    )
    if dump:
        files = {f"{name}.pt": Path(run.folder, flow.OP_FILE) for name, run in zip("ab", again, strict=True)}
        if files := {name: path for name, path in files.items() if path.exists()}:
            result.dumped = list(map(str, dump_folder.deliver(files, dump)))
        else:
            result.warnings.append("nothing was dumped: the op was not met again")
    return result


def _doubt_about(label: str, run: Run) -> Comparison | None:
    if how := run.failure():
        return inconclusive(f"{label}, {run.target.text}, failed with {how}", run.last_output())
    if obstacle := next((log.facts.obstacle for log in run.logs if log.facts and log.facts.obstacle), None):
        return inconclusive(f"the weights of {label} cannot be compared: {obstacle}")
    if not run.ranks():
        return inconclusive(f"{label}, {run.target.text}, took no step of an optimizer")
    if any(len(log) and log.facts is None for log in run.logs):
        return inconclusive(f"a process of {label} ended abruptly while it trained", run.last_output())
    return None


def _rank_pairs(first: Run, second: Run) -> list[tuple[int, int]]:
    """Each rank with its namesake, or where the other run has fewer ranks, with its first."""
    a, b = list(first.ranks()), list(second.ranks())
    return [(rank if rank in a else a[0], rank if rank in b else b[0]) for rank in sorted({*a, *b})]


def judge(first: Run, second: Run) -> tuple[Comparison, Fault | None, tuple[int, int]]:
    """The result for the rank that fares the worst."""
    order, found = [Verdict.DIFFERENT, Verdict.INCONCLUSIVE, Verdict.ROUNDING, Verdict.SAME], []
    for ranks in _rank_pairs(first, second):
        a, b = first.ranks()[ranks[0]], second.ranks()[ranks[1]]
        if not (steps := shared_steps(a, b)):
            reason = "the runs share no step: B starts from weights that A had only when it ended"
            return inconclusive(reason), None, ranks
        result, fault = _result_of(Judge(a, b).go_through(steps))
        result.joined_at = next((step.number for step in steps if step.is_resumed), None)
        for label, run, last in (("A", a, steps[-1].first), ("B", b, steps[-1].second)):
            if more := len(run) - 1 - last:
                result.warnings.append(
                    f"{label} goes on for {more:,} more step{'s' * (more > 1)}, which were not compared"
                )
        found.append((result, fault, ranks))
    return min(found, key=lambda each: (order.index(each[0].verdict), each[1].shared.number if each[1] else 0))


def _result_of(judgement: Judgement) -> tuple[Comparison, Fault | None]:
    result = Comparison(Verdict.SAME, steps_compared=judgement.steps, weights=judgement.weights, lost=judgement.lost)
    if judgement.untrained and not judgement.real:
        step, names = judgement.untrained
        others = f" and {len(names) - 1:,} more" * (len(names) > 1)
        result.warnings.append(
            f"values that no optimizer updates differ after step {step}, so a saved model may too: {names[0]}{others}"
        )
    fault = judgement.real or (judgement.rounding and (judgement.doubt or judgement.rounding))
    if fault is None:
        return (
            result if judgement.is_finite else inconclusive("the weights are not finite, so equal bits prove nothing")
        ), None
    result.change = _change_of(fault)
    if judgement.real:
        result.verdict = Verdict.DIFFERENT
        if not any(point.differs for point in judgement.weights):
            result.warnings.append("the change is too small to have moved a bit of the weights in these steps")
    elif judgement.doubt:
        result.verdict, step = Verdict.INCONCLUSIVE, fault.shared.number
        result.reason = f"the weights differ, and from step {step} on rounding cannot be told from a small change"
        result.limits += (
            [f"Before step {step} only the rounding differs, as --steps {step} would show."] if step else []
        )
    else:
        result.verdict = Verdict.ROUNDING
    return result, fault


def _change_of(fault: Fault) -> Change:
    found = fault.finding
    module = found.module or found.places[found.at_fault].module
    change = Change(fault.shared.number, *found.places, module, found.cause, found.arguments)
    change.evidence, change.origin = found.evidence, found.origin
    if fault.pair:
        x, y = fault.pair
        distance = gap(x.weights, y.weights) / (x.weights.norm or 1)
        change.parameter, change.parameter_distance = y.name, distance if np.isfinite(distance) else None
    return change


def _with_compiled_code(runner: Runner, runs: list[Run], eager: Comparison) -> Comparison:
    """Ops are followed only in eager form. Run both targets once more with their compilers, and compare the steps."""
    compiled = [
        runner.run(f"{label}, compiled", run.target, follows_ops=False) for label, run in zip("AB", runs, strict=True)
    ]
    for label, run in zip("AB", compiled, strict=True):
        if doubt := _doubt_about(label, run):
            return doubt
    for ranks in _rank_pairs(*compiled):
        a, b, pairing = compiled[0].ranks()[ranks[0]], compiled[1].ranks()[ranks[1]], Pairing()
        for shared in shared_steps(a, b):
            pairs = [(x, y) for x, y in pairing.of(a.step(shared.first), b.step(shared.second)) if x and y]
            if any(x.after != y.after for x, y in pairs):
                distance = max(gap(x.gradient, y.gradient) for x, y in pairs) / (
                    total([x.gradient for x, _ in pairs]) or 1
                )
                if not distance < _COMPILED_ALIKE:
                    return inconclusive(
                        "in eager form the runs compute the same, but under torch.compile their gradients are far "
                        f"apart at step {shared.number}. Compiled code draws other random numbers, unless "
                        "fallback_random is set"
                    )
                evidence = "In eager form the runs have the same bits, so it is torch.compile that rounds otherwise."
                limit = "The compiler's own code was not run in float64, but only the ops that it was made from."
                change = eager.change or Change(shared.number, evidence=evidence)
                return replace(eager, verdict=Verdict.ROUNDING, change=change, limits=[limit], weights=[])
    return replace(eager, verdict=Verdict.SAME, change=None, weights=[])


def _has_one_op(fault: Fault) -> bool:
    a, b = fault.finding.nodes
    return bool(a and b and a[0].op == b[0].op)


def _wish(fault: Fault, side: int, run: Training, rank: int) -> Wish:
    step, name = run.own_number(fault.shared[1 + side]), fault.pair[side].name if fault.pair else ""
    if found := fault.finding.nodes[side]:
        return Wish(found[0].op, run.own_number(found[1]), found[0].bits, name, step, rank)
    return Wish(STEP_OP, step, 0, name, step, rank)


def _repeats(run: Run, again: Run, steps: int) -> bool:
    theirs = again.ranks()
    return all(
        rank in theirs
        and at < len(theirs[rank])
        and [x.after for x in training.step(at).parameters] == [x.after for x in theirs[rank].step(at).parameters]
        for rank, training in run.ranks().items()
        for at in range(min(steps, len(training)))
    )


def why_it_varies(label: str, target: Target, options: Options, progress: Progress) -> str | None:
    """The reason to give if `check` finds that a target's training does not repeat."""
    with Launcher(target, progress) as launcher:
        result = checking.check(launcher, options, 2, [], full=False)
    if result.divergence is None or result.divergence.difference:
        return None
    site = result.cause.origin or result.divergence.op.site
    place = f" at {cells.place(os.path.relpath(site.file), site.line)}" if site else ""
    return (
        f"{label} does not repeat by itself: the cause is {result.cause.kind.label}{place}. `samebits check` says more"
    )


def _greatest_gap(runs: list[Run], name: str | None) -> float | None:
    paths = [Path(run.folder, name or "") for run in runs]
    if name is None or not all(path.exists() for path in paths):
        return None
    a, b = (np.load(path, mmap_mode="r") for path in paths)
    if a.shape != b.shape:
        return None
    with np.errstate(all="ignore"):
        gaps = np.abs(np.subtract(a, b, dtype=np.result_type(a, b, np.float64)))
    return float(np.max(gaps, where=np.isfinite(gaps), initial=0))
