"""What an audit found."""

from dataclasses import dataclass, field
from enum import Enum


class _Word(str, Enum):
    """An enum whose members print, and are stored in JSON, as their values."""

    def __str__(self) -> str:
        return str(self.value)


class Part(_Word):
    """Which output of an op a finding is about."""

    FORWARD = "forward"
    GRADIENT = "gradient"


class Status(_Word):
    """What was found of one part of an op. docs/audit.md explains each."""

    OK = "ok"
    VARIES = "varies"
    UNPORTABLE = "unportable"
    WRONG = "wrong"
    CRASHED = "crashed"
    ERROR = "error"
    REFUSED = "refused"
    UNSUPPORTED = "unsupported"


class Verdict(_Word):
    """The outcome of a whole audit."""

    PASSED = "passed"
    FAILED = "failed"
    INCOMPLETE = "incomplete"


FAILURES = Status.VARIES, Status.UNPORTABLE, Status.WRONG, Status.CRASHED, Status.ERROR
EXIT_CODES = {Verdict.PASSED: 0, Verdict.FAILED: 1, Verdict.INCOMPLETE: 2}


@dataclass
class Finding:
    """What was measured of one op's result, or of its gradient. What was not measured is None."""

    framework: str
    op: str
    part: Part
    # The label of the implementation that was run.
    call: str
    status: Status = Status.OK
    runs: int = 0
    distinct_results: int = 0
    same_across_threads: bool | None = None
    same_across_cpus: bool | None = None
    same_across_row_order: bool | None = None
    refused_when_deterministic: bool | None = None
    # The distance from the reference, or for a gradient from finite differences.
    error: float | None = None
    tolerance: float | None = None
    note: str = ""
    # A digest of the bytes that the large input gave, to compare with another process's.
    digest: str = ""

    def __post_init__(self) -> None:
        # A worker's findings arrive as JSON, where these are strings.
        self.part, self.status = Part(self.part), Status(self.status)

    @property
    def repeats(self) -> bool | None:
        return self.distinct_results == 1 if self.runs else None

    @property
    def fails(self) -> bool:
        return self.status in FAILURES


@dataclass
class Install:
    """A framework's version, its thread count, and the count and the CPU kernels that it was compared with."""

    version: str
    threads: int
    other_threads: int
    other_kernels: list[str] = field(default_factory=list)


@dataclass
class Audit:
    """Everything that one run of `samebits audit` found."""

    device: str
    fix: bool
    portable: bool = False
    installs: dict[str, Install] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Why some of what was asked for was not measured.
    gaps: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        if any(finding.fails for finding in self.findings):
            return Verdict.FAILED
        return Verdict.INCOMPLETE if self.gaps else Verdict.PASSED
