"""Compares two traces by the weights after each step alone, so logging, renaming and reordering are no change."""

import math
from dataclasses import replace
from functools import partial

from samebits.check import doubts, machines, next_commands, setups
from samebits.check.weights import Trainings, sums_in
from samebits.compare import joins
from samebits.compare.result import Cause, Change, Comparison, Parting, Verdict
from samebits.trace.format import START, WEIGHTS_NOT_FINITE, OpFlag
from samebits.trace.reader import StreamInfo, Trace

_ONLY_WEIGHTS = "Only the weights that an optimizer updates were compared, and no buffers or outputs."
_ROUNDING = "The difference may be only rounding: a trace holds no values to compute with again."
_OP = "A trace does not tell the op, module and line where the difference began."
_CAUSE = "Nor does it tell the cause. `samebits check` tells whether a run repeats by itself."
_LOST = "What the checkpoint lost is not known."
_OLDER = "A trace is from an older samebits, so the parameter is not known, and they may only come in another order."
_OLDER_RESUME = "B may also be a resume of A that differs from its first step on."


def compare_traces(first: Trace, second: Trace) -> Comparison:
    """Tell whether two runs have the same weights after every step that they share, and if not, where they part.

    The second may resume the first. A stored trace should have been verified.
    """
    if second is not first:
        second.follow(first)
    comparison = Comparison(Verdict.INCONCLUSIVE, (first.path, second.path), first.about.get("folder", ""))
    for trace, label in ((first, "A"), (second, "B")):
        if reason := doubts.about_ending(trace, label) or _lack_of_steps(trace, label):
            return replace(comparison, reason=reason)
    pairs, unpaired = _pairs(first, second)
    results = [_compare_streams(joins.joined(pair), comparison) for pair in pairs]
    if changed := [(result.change.step, result) for result in results if result.change]:
        step, result = min(changed, key=lambda found: found[0])
        if next_commands.lacks_ops(first, second):
            result.next_commands = next_commands.after_compare(first, second, step)
        if settings := setups.differences(first, second):
            result.warnings.append(f"the runs differ in {setups.in_words(settings)}")
        if any(trace.has_flag(OpFlag.UNSEEDED) for trace in (first, second)):
            result.warnings.append("a run draws from a generator that was never seeded, so it may not repeat by itself")
        return result
    if doubtful := next((result for result in results if result.reason), None):
        return doubtful
    if unpaired:
        return replace(comparison, reason=f"{unpaired[0]} takes steps in one run, and has no counterpart in the other")
    result = max(results, key=lambda result: result.steps_compared)
    if any(len(held) < total for held, total in map(machines.ranks_in, (first, second))):
        result.limits.append(f"It is not known whether {machines.OTHER_RANKS} agree.")
    return result


def _trainers(trace: Trace) -> dict[str, StreamInfo]:
    return {key: stream for key, stream in trace.streams().items() if stream.steps}


def _lack_of_steps(trace: Trace, label: str) -> str | None:
    if _trainers(trace):
        return None
    return f"{label} took no step of an optimizer of PyTorch or Keras, and called no apply_updates of Optax or Equinox"


def _pairs(first: Trace, second: Trace) -> tuple[list[Trainings], list[str]]:
    """The streams that take steps, in pairs, and the names of those that are left over."""
    ours, theirs = _trainers(first), _trainers(second)
    pairs = [(ours.pop(key), theirs.pop(key)) for key in list(ours) if key in theirs]
    # A thread or a launcher may have been renamed.
    for key, a in list(ours.items()):
        twins = [other for other, b in theirs.items() if (b.process.rank or 0) == (a.process.rank or 0)]
        if len(twins) == 1:
            pairs.append((ours.pop(key), theirs.pop(twins[0])))
    return [Trainings(first, a, second, b) for a, b in pairs], [*ours, *theirs]


def _compare_streams(trainings: Trainings, blank: Comparison) -> Comparison:
    steps = trainings.steps
    result = replace(blank, steps_compared=len(steps), joined_at=trainings.start or None, limits=[], warnings=[])
    if not steps:
        return replace(result, reason=f"the runs share no step: B goes on from where A ended, after {steps.start}")
    parted_at = next(joins.unequal_steps(trainings), None)
    distances = trainings.distances(parted_at, partial(joins.differ_after, trainings))
    result.weights = [Parting(at.step, at.differs, at.distance, at.parameters) for at in distances]
    if reason := _doubt(trainings, parted_at):
        return replace(result, reason=reason)
    if parted_at is not None:
        result.verdict, result.change = Verdict.DIFFERENT, _change(trainings, parted_at)
        result.limits = _limits(trainings, result.change)
        return result
    ends = trainings.ours.steps, trainings.start + trainings.theirs.steps
    if ends[0] != ends[1]:
        longer = "A" if ends[0] > ends[1] else "B"
        result.warnings.append(f"only {longer} goes on past {min(ends):,} steps, to {max(ends):,}")
    return replace(result, verdict=Verdict.SAME, limits=[_ONLY_WEIGHTS])


def _doubt(trainings: Trainings, parted_at: int | None) -> str | None:
    """Why the hashes prove nothing, whether they agree throughout or part at this step."""
    step = trainings.steps[-1] if parted_at is None else parted_at
    sides = (trainings.first, trainings.ours, step), (trainings.second, trainings.theirs, step - trainings.start)
    for trace, stream, at in sides:
        # The hash of no arrays is 0.
        hashes = next(trace.step_hashes(stream, at))
        if not (hashes.weights if hashes.parameters is None else hashes.parameters):
            return "the weights that a step updates could not be seen"
    # Finite weights against others are a difference.
    if not any(_is_finite(*side) for side in sides):
        return f"the weights are not finite after step {step}, so their bits prove nothing"
    if parted_at is not None and trainings.ours.pooled and len(_trainers(trainings.first)) > 1:
        return "the steps are taken by the workers of a pool, which may share out their tasks differently in each run"
    return None


def _is_finite(trace: Trace, stream: StreamInfo, step: int) -> bool:
    """Whether the weights are finite after a step, or if that step has no sketch, when the process ended."""
    reasons = stream.process.facts.get("not_finite", [])
    if not ((weights := trace.step(stream, step)) and weights.sketch):
        return not reasons
    # A sketch leaves out complex weights. Other reasons may be about what was only logged.
    if step == stream.steps - 1 and any(reason.startswith(WEIGHTS_NOT_FINITE) for reason in reasons):
        return False
    return all(map(math.isfinite, sums_in(weights.sketch)))


def _change(trainings: Trainings, step: int) -> Change:
    difference = trainings.difference(step)
    change = Change(step, evidence=f"The weights differ after step {step}.")
    if difference.distance:
        change.evidence = f"The weights differ after step {step}, by about {difference.distance:.1e} of their norm."
    if difference.parameters:
        change.parameter, change.parameter_distance = next(iter(difference.parameters.items()))
        change.evidence += f" That is so for {len(difference.parameters):,} of {difference.compared:,} parameters."
    if difference.unmatched:
        change.evidence += " The runs' optimizers do not hold the same number of parameters of each shape."
    if step == 0 and _began_apart(trainings):
        change.cause = Cause.INITIAL_WEIGHTS
        change.evidence += " They differed before it too, and B begins with no weights that A ever had."
    return change


def _began_apart(trainings: Trainings) -> bool:
    """Whether the runs had parameters of the same shapes before their first steps, with other values."""
    shapes = []
    for trace, stream in ((trainings.first, trainings.ours), (trainings.second, trainings.theirs)):
        before, after = (trace.parameters(stream, step) or [] for step in (START, 0))
        # Otherwise the start is that of a compiled call, and holds its data too.
        if not before or [x.name for x in before] != [x.name for x in after]:
            return False
        shapes.append(sorted(x.shape for x in before))
    ours, theirs = joins.starts_of(trainings)
    return shapes[0] == shapes[1] and ours != theirs


def _limits(trainings: Trainings, change: Change) -> list[str]:
    limits = [_ROUNDING, _OP] if change.cause else [_ROUNDING, _OP, _CAUSE]
    if trainings.start:
        limits.append(_LOST)
    if None in (trainings.first.parameters(trainings.ours, 0), trainings.second.parameters(trainings.theirs, 0)):
        limits.append(_OLDER)
        if change.step == 0:
            limits.append(_OLDER_RESUME)
    return limits
