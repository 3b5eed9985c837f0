"""What a check found. Every report is a view of one `Result`."""

from dataclasses import dataclass, field

from samebits.trace.format import OpFlag
from samebits.trace.reader import Op, Site

EXIT_CODES = {"identical": 0, "diverged": 1, "inconclusive": 2}


@dataclass(frozen=True)
class Cause:
    name: str
    origin: Site | None = None
    # What was seen, in a sentence.
    evidence: str = ""


@dataclass(frozen=True)
class Divergence:
    # What each run did at the first difference; None if it had ended.
    first: Op | None
    second: Op | None
    stream: str
    position: int
    rank: int | None = None

    @property
    def was_received(self) -> bool:
        """Whether it came from another rank, all before it being equal."""
        return bool(self.first and self.second and self.first.flags & self.second.flags & OpFlag.RECEIVED)

    @property
    def op(self) -> Op:
        """Where one run goes on and the other only shows its results, the one that goes on."""
        goes_on = (
            self.first and self.second and self.first.flags & OpFlag.OBSERVED > self.second.flags & OpFlag.OBSERVED
        )
        op = self.second if goes_on else self.first or self.second
        assert op is not None
        return op


@dataclass(frozen=True)
class StepDistance:
    step: int
    differs: bool
    # An estimate of |a - b| / |a| over all the weights, if the runs kept sketches and they are finite.
    distance: float | None


@dataclass
class Result:
    verdict: str
    command: str = ""
    folder: str = ""
    labels: tuple[str, str] = ("run 1", "run 2")
    runs: int = 2
    fixed: bool = False
    ops_compared: int = 0
    steps_compared: int = 0
    varied: list[str] = field(default_factory=list)
    # What was varied in the run that differed, after plain reruns had agreed.
    differs_with: str | None = None
    divergence: Divergence | None = None
    cause: Cause = Cause("unknown")
    # Why the verdict is inconclusive, and the end of what a failed target printed.
    reason: str | None = None
    output: str = ""
    compared: list[str] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    environment: dict[str, tuple[object, object]] = field(default_factory=dict)
    # Filled when both runs went to their end.
    weights: list[StepDistance] = field(default_factory=list)
