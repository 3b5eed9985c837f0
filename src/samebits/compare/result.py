"""What a comparison found. Every report is a view of one `Comparison`."""

from dataclasses import dataclass, field
from enum import Enum

from samebits.trace.reader import Site


class Verdict(Enum):
    """Reports show the values."""

    SAME = "same"
    ROUNDING = "rounding"
    DIFFERENT = "different"
    INCONCLUSIVE = "inconclusive"

    def exit_code(self, allows_rounding: bool) -> int:
        if self is Verdict.INCONCLUSIVE:
            return 2
        return int(self is Verdict.DIFFERENT or (self is Verdict.ROUNDING and not allows_rounding))


class Cause(Enum):
    """What kind of thing changed. Reports show the values."""

    FORMULA = "formula"
    ARGUMENT = "argument"
    DATA = "data"
    RNG_POSITION = "rng-position"
    OPTIMIZER_STATE = "optimizer-state"
    INITIAL_WEIGHTS = "initial-weights"


@dataclass(frozen=True)
class Place:
    """What one run does where the two part."""

    op: str | None = None
    module: str | None = None
    site: Site | None = None
    # The user's calls that led there, from the outermost, and then the line of any library that ran the op.
    calls: tuple[Site, ...] = ()


@dataclass
class Change:
    """The first difference that reaches the weights. What is not known is None."""

    # How many steps A had finished.
    step: int
    first: Place = Place()
    second: Place = Place()
    module: str | None = None
    cause: Cause | None = None
    # Each argument that differs, with its value in each run.
    arguments: dict[str, tuple[object, object]] = field(default_factory=dict)
    # The greatest difference between the op's results, or where there is no op, the parameter's.
    max_abs: float | None = None
    # The parameter that differs most after this step, and an estimate of |a - b| / |a| for it.
    parameter: str | None = None
    parameter_distance: float | None = None
    # What was seen, in a sentence; and a line that it speaks of, such as the one that drew more numbers.
    evidence: str = ""
    origin: Site | None = None


@dataclass(frozen=True)
class Parting:
    """How far apart the weights are after one of A's steps, as estimates of |a - b| / |a|."""

    step: int
    differs: bool
    distance: float | None
    # For the few parameters that part the most over the run.
    parameters: dict[str, float] = field(default_factory=dict)


@dataclass
class Comparison:
    verdict: Verdict
    # The two targets or traces as the user named them, and the folder that paths are shown from.
    labels: tuple[str, str] = ("A", "B")
    folder: str = ""
    steps_compared: int = 0
    # How many steps A had taken when it had the weights that B starts from, if B is a resume.
    joined_at: int | None = None
    change: Change | None = None
    # What a resumed run did not get back, such as "the optimizer's state".
    lost: list[str] = field(default_factory=list)
    # Why the verdict is inconclusive, and the end of what a failed target printed.
    reason: str | None = None
    output: str = ""
    # What more could not be told.
    limits: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    weights: list[Parting] = field(default_factory=list)
    # The commands that would find the op, if a trace holds none.
    next_commands: list[str] = field(default_factory=list)
    # The files that `--dump` wrote.
    dumped: list[str] = field(default_factory=list)
