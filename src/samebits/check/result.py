"""What a check found. Every report is a view of one `Result`."""

from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from samebits.check.cause_kinds import CauseKind
from samebits.outputs.comparison import Difference
from samebits.trace.format import OpFlag
from samebits.trace.reader import Op, Site


class Verdict(Enum):
    """Whether the runs agree. Reports show the values."""

    IDENTICAL = "identical"
    DIVERGED = "diverged"
    INCONCLUSIVE = "inconclusive"

    @property
    def exit_code(self) -> int:
        return {Verdict.IDENTICAL: 0, Verdict.DIVERGED: 1, Verdict.INCONCLUSIVE: 2}[self]


class Factor(Enum):
    """Something that `--vary` changes in a run, as another machine would. The values are the option's words."""

    THREADS = "threads"
    FILE_ORDER = "file-order"
    CPU = "cpu"
    WORKERS = "workers"


@dataclass(frozen=True)
class Cause:
    """Why two runs differ."""

    kind: CauseKind
    # The user's line where the cause entered.
    origin: Site | None = None
    # What was seen, in a sentence.
    evidence: str = ""
    # What to do, where the advice that goes with the kind is not true for the library at fault.
    advice: str | None = None


@dataclass(frozen=True)
class Divergence:
    """The first place where two runs differ."""

    # What each run did there, or None if it had ended.
    first: Op | None
    second: Op | None
    stream: str
    position: int
    rank: int | None = None
    # Whether the runs did the same work, but gave its results to other tasks of a pool.
    is_in_task: bool = False
    # Where no op differs but an output does: how. The two ops then stand for the output.
    difference: Difference | None = None
    # The library that the line calls, if that is known and no op says so.
    library: str | None = None

    def both_have(self, flag: OpFlag) -> bool:
        """Whether each run has an op here, with this flag."""
        return all(op is not None and op.flags & flag for op in (self.first, self.second))

    @property
    def was_received(self) -> bool:
        """Whether the difference came from another rank, all before it being equal."""
        return self.both_have(OpFlag.RECEIVED)

    @property
    def only_second_goes_on(self) -> bool:
        """Whether the second run computes here, while the first only shows its results."""
        if self.first is None or self.second is None:
            return False
        return bool(self.first.flags & OpFlag.OBSERVED) and not self.second.flags & OpFlag.OBSERVED

    @property
    def op(self) -> Op:
        """The op to show in the report. It is the first run's, unless that run has ended or only shows its results."""
        op = self.second if self.first is None or self.only_second_goes_on else self.first
        assert op is not None
        return op


@dataclass(frozen=True)
class StepDistance:
    """How the two runs' weights compare after one step."""

    step: int
    differs: bool
    # An estimate of |a - b| / |a| over all the weights, if the runs kept sketches and they are finite.
    distance: float | None
    # The same for each of the few parameters that part first or most over the run.
    parameters: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class WeightDifference:
    """Which parameters differ after one step. A distance estimates |a - b| / |a|, and is None if it is not known."""

    step: int
    distance: float | None
    # Each one that differs with its distance, from the greatest. An older trace names none.
    parameters: dict[str, float | None]
    # How many parameters have a counterpart in the other run, and how many have none.
    compared: int
    unmatched: int = 0


@dataclass(frozen=True)
class Dump:
    """What `--dump` saved of the op at fault."""

    files: tuple[Path, ...] = ()
    # Whether every file holds the values that its run had, as the hashes show.
    is_exact: bool = False
    # The largest absolute difference between the two files' outputs, if they can be compared.
    max_abs: float | None = None
    # Why a file is missing, or what it holds if that is not its run's values.
    note: str = ""


@dataclass
class Result:
    """A verdict, with all that a report says about it."""

    verdict: Verdict
    command: str = ""
    folder: str = ""
    labels: tuple[str, str] = ("run 1", "run 2")
    runs: int = 2
    # Whether the runs were made with `--fix`.
    fixed: bool = False
    # Whether both traces hold every op, and not only the steps.
    has_ops: bool = True
    ops_compared: int = 0
    steps_compared: int = 0
    # Standard output, each file and each variable count as one output. The arrays are those in the variables.
    outputs_compared: int = 0
    arrays_compared: int = 0
    varied: list[Factor] = field(default_factory=list)
    # What was varied in the run that differed, after plain reruns had agreed.
    differs_with: Factor | None = None
    divergence: Divergence | None = None
    # The first step after which the weights differ, if both runs got that far.
    weight_difference: WeightDifference | None = None
    cause: Cause = Cause(CauseKind.UNKNOWN)
    # The commands that would find the op, if a trace holds none.
    next_commands: list[str] = field(default_factory=list)
    # Why the verdict is inconclusive, and the end of what a failed target printed.
    reason: str | None = None
    output: str = ""
    compared: list[str] = field(default_factory=list)
    # What differs, or was not compared, and is taken for bookkeeping.
    set_aside: list[str] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Each setting that differs, with its value in each run.
    environment: dict[str, tuple[object, object]] = field(default_factory=dict)
    dump: Dump | None = None
    # Filled when both runs went to their end.
    weights: list[StepDistance] = field(default_factory=list)
