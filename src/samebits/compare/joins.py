"""Finds the step of one run at which another takes it up, from the hashes of their weights."""

from collections.abc import Iterator
from dataclasses import replace

from samebits.check.weights import Trainings
from samebits.trace.format import START
from samebits.trace.reader import StepHashes

# Weights that stand still have one hash at many steps, each of which might be the join.
_MOST_CANDIDATES = 64


def agree(a: StepHashes, b: StepHashes) -> bool:
    """Whether the weights have the same bits. Their order counts only if a trace lacks each parameter's hash."""
    if a.parameters is None or b.parameters is None:
        return a.weights == b.weights
    return sorted(a.parameters) == sorted(b.parameters)


def unequal_steps(trainings: Trainings) -> Iterator[int]:
    """The shared steps after which the weights differ."""
    ours = trainings.first.step_hashes(trainings.ours, trainings.start)
    rows = zip(ours, trainings.second.step_hashes(trainings.theirs), strict=False)
    return (step for step, (a, b) in enumerate(rows, trainings.start) if not agree(a, b))


def differ_after(trainings: Trainings, step: int) -> bool:
    """Whether the weights differ after one of the shared steps."""
    ours = trainings.first.step_hashes(trainings.ours, step, step + 1)
    theirs = trainings.second.step_hashes(trainings.theirs, step - trainings.start, step - trainings.start + 1)
    return not agree(next(ours), next(theirs))


def starts_of(trainings: Trainings) -> tuple[list[int], list[int]]:
    """The sorted hashes of what each run's first step began with. A list is empty if its trace does not tell."""
    ours, theirs = (
        trainings.first.parameters(trainings.ours, START),
        trainings.second.parameters(trainings.theirs, START),
    )
    return sorted(x.hash for x in ours or ()), sorted(x.hash for x in theirs or ())


def joined(trainings: Trainings) -> Trainings:
    """The same streams, with the second placed where it resumes the first. If it is no resume, both begin together."""
    our_start, their_start = starts_of(trainings)
    if our_start and our_start == their_start:
        return trainings
    their_first = next(trainings.second.step_hashes(trainings.theirs))
    # A compiled call's start also holds what is no weight, such as the optimizer's state.
    given = set(their_start)
    # The numbers of steps after which A had B's start, and those after which its next step gave B's first result.
    by_start: list[int] = []
    by_result: list[int] = []
    for step, row in enumerate(trainings.first.step_hashes(trainings.ours)):
        if agree(row, their_first):
            if step == 0:
                return trainings
            if by_start or not given:
                by_result.append(step)
        if row.parameters and given.issuperset(row.parameters):
            by_start.append(step + 1)
    if by_result:
        return max((replace(trainings, start=start) for start in by_result[:_MOST_CANDIDATES]), key=_agreement)
    # A first step with a learning rate of 0 leaves the weights as they began, which makes B no resume.
    if not by_start or _stood_still(trainings, by_start[0], set(our_start)):
        return trainings
    return replace(trainings, start=_next_turn(trainings, by_start[-1]))


def _agreement(trainings: Trainings) -> int:
    """For how many steps the runs agree."""
    return next(unequal_steps(trainings), trainings.steps.stop) - trainings.start


def _stood_still(trainings: Trainings, steps: int, start: set[int]) -> bool:
    return all(x.hash in start for x in trainings.first.parameters(trainings.ours, steps - 1) or ())


def _next_turn(trainings: Trainings, steps: int) -> int:
    """The first step from `steps` on that updates the same parameters as the one before. Optimizers may take turns."""

    def names(step: int) -> list[str]:
        return [x.name for x in trainings.first.parameters(trainings.ours, step) or ()]

    wanted, later = names(steps - 1), range(steps, trainings.ours.steps)
    return next((step for step in later[:_MOST_CANDIDATES] if names(step) == wanted), steps)
