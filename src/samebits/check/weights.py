"""Measures how far apart two runs' weights are, step by step."""

import math
import struct

from samebits.check.result import StepDistance
from samebits.trace.reader import Step, Trace

_MOST_POINTS = 400


def weight_distances(first: Trace, second: Trace) -> list[StepDistance]:
    """How far apart the weights are after each step of the stream that took the most. Long runs are sampled."""
    theirs = second.streams()
    pairs = [(a, theirs[key]) for key, a in first.streams().items() if key in theirs]
    if not pairs:
        return []
    a, b = max(pairs, key=lambda pair: min(pair[0].steps, pair[1].steps))
    steps = ((step, first.step(a, step), second.step(b, step)) for step in _sampled(min(a.steps, b.steps)))
    return [StepDistance(step, x.weights != y.weights, _distance(x, y)) for step, x, y in steps if x and y]


def _sampled(count: int) -> list[int]:
    """Evenly spaced steps, and the last one."""
    return sorted({*range(0, count, max(count // _MOST_POINTS, 1)), count - 1}) if count else []


def _distance(a: Step, b: Step) -> float | None:
    """An estimate of |a - b| / |a| from the two sketches, or None if they give none."""
    if a.weights == b.weights:
        return 0.0
    if not (a.sketch and b.sketch and a.norm) or len(a.sketch) != len(b.sketch):
        return None
    distance = math.dist(_doubles(a.sketch), _doubles(b.sketch)) / a.norm
    return distance if math.isfinite(distance) and distance > 0 else None


def _doubles(sketch: bytes) -> tuple[float, ...]:
    return struct.unpack(f"<{len(sketch) // 8}d", sketch)
