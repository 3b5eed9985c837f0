"""Says which of B's steps is which of A's, and which parameter is which, by the weights and not by names or counts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from samebits.compare.runs import Training
from samebits.trace.flow import Parameter, Sketch, Step
from samebits.trace.ids import MASK

# What does not differ by more than this, relative to its size, started as the same weights.
_LOADED_ALIKE = 1e-4


class Shared(NamedTuple):
    """One step of the training, and where each run took it."""

    number: int
    first: int
    second: int
    # Whether B has loaded the weights that it takes this step from.
    is_resumed: bool


def gap(a: Sketch | None, b: Sketch | None) -> float:
    """An estimate of |a - b|. What is absent counts as zeros."""
    if a is None or b is None:
        return next((x.norm for x in (a, b) if x), 0.0)
    return 0.0 if a == b else max(math.dist(np.frombuffer(a.sums), np.frombuffer(b.sums)), abs(a.norm - b.norm))


def total(sketches: Sequence[Sketch | None]) -> float:
    return math.hypot(*(x.norm for x in sketches if x))


def _before(step: Step) -> int:
    """A hash of the weights in any order."""
    return sum(x.before for x in step.parameters) & MASK


def _after(step: Step) -> int:
    return sum(x.after for x in step.parameters) & MASK


def _is_loaded(step: Step) -> bool:
    """Whether the weights are not simply what this optimizer's last step left."""
    return any(x.start for x in step.parameters)


class _History:
    """For each step of a run, how many steps of the training came before it, and whether it is a resume.

    A run that loads weights which it had before, or which the other run had, goes on from there.
    """

    def __init__(self, run: Training, other: "_History | None") -> None:
        self.places: list[tuple[int, bool]] = []
        # By the weights' hash, the place of the step that began from them, and the place after the step that left them.
        self._began: dict[int, int] = {}
        self._left: dict[int, int] = {}
        place = 0
        for step in run:
            before, after = _before(step), _after(step)
            source = self if before in self._left else other if other and before in other._left else None
            if is_resumed := source is not None and _is_loaded(step):
                assert source is not None
                # Between a step and the next of one optimizer, another may have had its turn.
                place = source._began.get(before, place if source is self else source._left[before])
            self.places.append((place, is_resumed))
            self._began.setdefault(before, place)
            place += 1
            if after != before:
                self._left[after] = place


def shared_steps(first: Training, second: Training) -> list[Shared]:
    """In the order in which B took them. Where A took a step twice, B's nth time is matched with A's, or its last."""
    ours = _History(first, None)
    theirs = _History(second, ours)
    if not theirs.places[0][1] and _before(first.step(0)) != _before(second.step(0)):
        # It may be A that is the resume.
        ours = _History(first, theirs)
    first_places, second_places = [place for place, _ in ours.places], theirs.places
    taken: dict[int, list[int]] = {}
    for number, place in enumerate(first_places):
        taken.setdefault(place, []).append(number)
    shared = []
    for number, (place, is_resumed) in enumerate(second_places):
        if times := taken.get(place):
            shared.append(Shared(place, times.pop(0) if len(times) > 1 else times[0], number, is_resumed))
    return shared


class Pairing:
    """Matches the parameters of two steps. A match that has been made is kept for as long as the names are."""

    def __init__(self) -> None:
        self._known: dict[object, list[tuple[int | None, int | None]]] = {}

    def of(self, a: Step, b: Step) -> list[tuple[Parameter | None, Parameter | None]]:
        key = tuple(tuple((x.name, x.shape) for x in step.parameters) for step in (a, b))
        if key not in self._known:
            self._known[key] = _match(a.parameters, b.parameters)
        return [
            (None if i is None else a.parameters[i], None if j is None else b.parameters[j])
            for i, j in self._known[key]
        ]


def _match(ours: list[Parameter], theirs: list[Parameter]) -> list[tuple[int | None, int | None]]:
    """By equal weights first. Among those, such as biases of zeros, the name decides, or else the nearest gradient."""
    by_shape: dict[tuple[int, ...], list[int]] = {}
    for j, y in enumerate(theirs):
        by_shape.setdefault(y.shape, []).append(j)

    def cost(i: int, j: int) -> tuple[bool, bool, float, int]:
        x, y = ours[i], theirs[j]
        is_alike = x.before == y.before or bool(
            x.start and y.start and gap(x.start, y.start) <= _LOADED_ALIKE * x.start.norm
        )
        distance = gap(x.gradient, y.gradient) / (total([x.gradient, y.gradient]) or 1) if is_alike else 0.0
        # Names count only where gradients do not tell, since a Sequential's numbers shift with each new layer.
        return not is_alike, distance > _LOADED_ALIKE, 0.0 if x.name == y.name else 1 + distance, abs(i - j)

    found: dict[int, int] = {}
    taken = set()
    for _, i, j in sorted((cost(i, j), i, j) for i, x in enumerate(ours) for j in by_shape.get(x.shape, ())):
        if i not in found and j not in taken:
            found[i] = j
            taken.add(j)
    return [*((i, found.get(i)) for i in range(len(ours))), *((None, j) for j in range(len(theirs)) if j not in taken)]
