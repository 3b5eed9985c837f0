"""Lays out the page's plot of how two runs' weights part, in the coordinates of its SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from samebits.check.result import StepDistance

_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 700, 14, 190
# The height of the line for the steps after which the weights are equal, below the axis.
_EQUAL = 218


class Point(NamedTuple):
    x: float
    y: float
    weights: StepDistance


class Tick(NamedTuple):
    at: float
    label: str


class Plot(NamedTuple):
    points: list[Point]
    distance_ticks: list[Tick]
    step_ticks: list[Tick]
    left: int = _LEFT
    right: int = _RIGHT

    @property
    def polyline(self) -> str:
        return " ".join(f"{point.x},{point.y}" for point in self.points)


def plot_of(distances: Sequence[StepDistance]) -> Plot:
    """Put the distances on a logarithmic axis. A difference of unknown size is at the bottom of it."""
    logs = [math.log10(weights.distance) for weights in distances if weights.distance]
    low, high = math.floor(min(logs, default=-8)), math.floor(max(logs, default=-1)) + 1
    last = distances[-1].step

    def x(step: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (step / last if last else 0.5), 1)

    def y(log: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (log - low) / (high - low), 1)

    def point(weights: StepDistance) -> Point:
        if weights.distance:
            return Point(x(weights.step), y(math.log10(weights.distance)), weights)
        return Point(x(weights.step), _BOTTOM if weights.differs else _EQUAL, weights)

    decades = range(low, high + 1, math.ceil((high - low) / 6))
    return Plot(
        points=[point(weights) for weights in distances],
        distance_ticks=[*(Tick(y(decade), f"1e{decade}") for decade in decades), Tick(_EQUAL, "equal")],
        step_ticks=[Tick(x(step), str(step)) for step in range(0, last + 1, math.ceil((last + 1) / 10))],
    )
