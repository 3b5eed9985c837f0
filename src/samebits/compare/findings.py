"""What a search through a step may find, and the places and lines that a report shows for it."""

import math
from dataclasses import dataclass, field

from samebits.base.user_line import Line, is_users_file, source_of
from samebits.compare.result import Cause, Place
from samebits.trace.flow import Context, Node
from samebits.trace.reader import Site

# Numbers that are nearer than this may be one number, rounded to float32 or typed with seven digits.
ROUNDED_ALIKE = 1e-6


@dataclass
class Finding:
    cause: Cause | None
    evidence: str
    places: tuple[Place, Place] = (Place(), Place())
    # The run whose module is reported.
    at_fault: int = 1
    # The module, where it is that of a parameter and not of an op.
    module: str | None = None
    arguments: dict[str, tuple[object, object]] = field(default_factory=dict)
    origin: Site | None = None
    # In each run the op's node, and the step in which it ran.
    nodes: tuple[tuple[Node, int] | None, tuple[Node, int] | None] = (None, None)
    # Whether rounding alone could have brought it about, even in the wider run.
    may_be_rounding: bool = False
    # What a resumed run has lost, if that is what this is.
    lost: str | None = None


def site_of(line: Line) -> Site:
    return Site(*line, source_of(*line).strip())


def users_site(context: Context) -> Site | None:
    """The innermost line of the user's own code, or failing that of a library."""
    lines = [line for line in context.calls if is_users_file(line[0])] or context.calls
    return site_of(lines[-1]) if lines else None


def place_of(op: str, context: Context) -> Place:
    return Place(op, context.module, users_site(context), tuple(map(site_of, context.calls)))


def relative_gap(a: object, b: object) -> float:
    """How far apart two arguments are: 0 if they are equal, and 1 if they are not even numbers."""
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return max(map(relative_gap, a, b), default=0.0)
    if a == b or (a != a and b != b):
        return 0.0
    if isinstance(a, int | float) and isinstance(b, int | float) and math.isfinite(a - b):
        return abs(a - b) / max(abs(a), abs(b))
    return 1.0


def differing(a: dict[str, object], b: dict[str, object], tolerance: float) -> dict[str, tuple[object, object]]:
    """The arguments that both have, and that differ."""
    return {name: (x, b[name]) for name, x in a.items() if name in b and relative_gap(x, b[name]) > tolerance}


def listed(arguments: dict[str, tuple[object, object]]) -> str:
    return "; ".join(f"{name} is {a!r} in A and {b!r} in B" for name, (a, b) in arguments.items())
