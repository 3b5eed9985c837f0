"""Lays out the page's plot of how two runs' weights part, in the coordinates of its SVG, and the table below it."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

_LEFT, _RIGHT, _TOP, _BOTTOM = 76, 690, 14, 190
# The height of the line for the steps after which the weights are equal, below the axis.
_EQUAL = 218
_MOST_COLUMNS = 8


class StepDistance(Protocol):
    """How the weights compare after one step, as `check` and `compare` each give it."""

    @property
    def step(self) -> int: ...
    @property
    def differs(self) -> bool: ...
    @property
    def distance(self) -> float | None: ...
    @property
    def parameters(self) -> Mapping[str, float]: ...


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
    first, last = distances[0].step, distances[-1].step

    def x(step: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * ((step - first) / (last - first) if last > first else 0.5), 1)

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
        step_ticks=[Tick(x(step), str(step)) for step in range(first, last + 1, math.ceil((last - first + 1) / 7))],
    )


class Cell(NamedTuple):
    text: str
    # The opacity of its colour, which grows with the distance.
    shade: float = 0.0


class Grid(NamedTuple):
    steps: list[int]
    # By the parameter's name, a cell for each step.
    rows: dict[str, list[Cell]]


def grid_of(distances: Sequence[StepDistance]) -> Grid:
    """The parameters' distances at a few steps, from the first that differs to the last, and closer at the start."""
    measured = [weights for weights in distances if weights.differs and weights.parameters]
    last, columns = len(measured) - 1, min(len(measured), _MOST_COLUMNS)
    places = [max(at, int(last ** (at / (columns - 1)))) if at else 0 for at in range(columns)]
    shown = [measured[at] for at in sorted(set(places))]
    logs = [math.log10(distance) for weights in shown for distance in weights.parameters.values() if distance]
    low, high = min(logs, default=0.0), max(logs, default=0.0)

    def cell(distance: float | None) -> Cell:
        if not distance:
            return Cell("" if distance is None else "equal")
        return Cell(f"{distance:.1e}", round(0.06 + 0.4 * (math.log10(distance) - low) / max(high - low, 1), 2))

    names = dict.fromkeys(name for weights in shown for name in weights.parameters)
    rows = {name: [cell(weights.parameters.get(name)) for weights in shown] for name in names}
    return Grid([weights.step for weights in shown], rows)
