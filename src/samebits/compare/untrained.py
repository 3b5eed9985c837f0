"""Finds the buffers and averaged copies that differ although the training does not."""

from samebits.compare.graph import are_close
from samebits.trace.flow import Moments, Step, Untrained


def differing(a: Step, b: Step, tolerance: float) -> list[str]:
    """The names of those in B whose values A lacks, where A has their like with values that B lacks."""
    kinds = {_kind_of(x) for x in _unmatched(a, b, tolerance)}
    return [y.name for y in _unmatched(b, a, tolerance) if _kind_of(y) in kinds]


def _unmatched(ours: Step, theirs: Step, tolerance: float) -> list[Untrained]:
    held: dict[object, set[Moments]] = {}
    for y in theirs.untrained:
        held.setdefault(_kind_of(y), set()).add(y.moments)
    pairs = ((x, held.get(_kind_of(x), set())) for x in ours.untrained)
    return [
        x
        for x, others in pairs
        if x.moments not in others and not any(are_close(x.moments, y, tolerance) for y in others)
    ]


def _kind_of(x: Untrained) -> object:
    """A module may have been renamed."""
    return x.name.rpartition(".")[2], x.shape
