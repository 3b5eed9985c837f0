"""An audit from start to end: each framework in turn, and then again on other threads and CPU kernels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing

from samebits.audit.callers.devices import Device, NoSuchDevice
from samebits.audit.launch import Job, WorkerEnded, examine_in_workers
from samebits.audit.messages import Ready
from samebits.audit.op import Op
from samebits.audit.result import Audit, Finding, Install, Part, Status
from samebits.base.errors import TooOldError
from samebits.base.threads import variables_for
from samebits.kernels import instruction_sets
from samebits.launch import other_cpu

# NumPy makes the inputs, which must stay the same. Our own kernels are varied apart, to tell whose made a difference.
_LEFT_ALONE = ("NPY_DISABLE_CPU_FEATURES", "OPENBLAS_CORETYPE", instruction_sets.VARIABLE)


def run(
    audit: Audit,
    frameworks: Sequence[str],
    are_required: bool,
    device: Device,
    ops: Sequence[Op],
    progress: Callable[[str], None],
) -> None:
    """Audit the ops on each framework, and fill `audit` on the way, so that an interrupted one still has its findings.

    A framework that is too old, or lacks the device or the ops, leaves a gap if the frameworks `are_required`, and
    else a warning.
    """
    for framework in frameworks:
        passed_over = audit.gaps if are_required else audit.warnings
        if not (present := [op for op in ops if op.is_in(framework)]):
            passed_over.append(f"{framework} has none of these ops")
            continue
        try:
            _FrameworkAudit(audit, Job(framework, device, audit.fix, audit.portable), progress).run(present)
        except NoSuchDevice:
            passed_over.append(f"{framework} has no device {audit.device}")
        except TooOldError as error:
            passed_over.append(str(error))
        except WorkerEnded as ending:
            audit.gaps.append(f"{framework} could not be loaded: its process {ending}")
    if audit.portable and audit.findings and all(finding.status is Status.REFUSED for finding in audit.findings):
        audit.warnings.append("Portable mode refuses all of these, so nothing was measured.")
    if not audit.findings and not audit.gaps:
        audit.gaps.append("nothing could be audited")


def _other_kernels() -> dict[str, dict[str, str]]:
    """The variables that pick each other kind of CPU kernels, by the words that a report has for it."""
    available = instruction_sets.available()
    in_use = instruction_sets.chosen_from(available)
    found = {f"samebits' {name} kernels": {instruction_sets.VARIABLE: name} for name in available if name != in_use}
    if other_cpu.can_be_imitated():
        switches = other_cpu.variables().items()
        found["PyTorch's plainest kernels"] = {name: value for name, value in switches if name not in _LEFT_ALONE}
    return found


class _FrameworkAudit:
    """The audit of one framework. Its workers run one at a time, since a race needs the cores to itself."""

    # What the latest worker said of the framework.
    _ready: Ready

    def __init__(self, audit: Audit, job: Job, progress: Callable[[str], None]) -> None:
        self._audit, self._job, self._progress = audit, job, progress
        # The findings that the next process is to be compared with.
        self._to_compare: dict[tuple[str, Part], Finding] = {}

    def run(self, ops: Sequence[Op]) -> None:
        install = self._examine_in_full(ops)
        self._compare_thread_counts(ops, install.other_threads)
        if self._job.portable:
            self._compare_cpus(ops, install)

    def _examine_in_full(self, ops: Sequence[Op]) -> Install:
        """Make every check that one process can, and keep the findings that repeat for a comparison."""
        audit, name = self._audit, self._job.framework
        for finding in self._findings(ops, "", {}, digests_only=False):
            threads = self._ready["threads"]
            audit.installs.setdefault(name, Install(self._ready["version"], threads, 1 if threads > 1 else 2))
            audit.findings.append(finding)
            if finding.repeats and finding.status is Status.OK:
                self._to_compare[finding.op, finding.part] = finding
        install = audit.installs[name]
        audit.warnings += self._ready["unavailable"]
        if install.threads == 1 and self._job.device.kind == "cpu":
            audit.warnings.append(f"{name} ran on one thread, where no race can show")
        return install

    def _compare_thread_counts(self, ops: Sequence[Op], threads: int) -> None:
        """Find which results change with the thread count, and which change with any new process."""
        # TensorFlow and JAX fix their thread counts as they start, so another count takes another process.
        how = " with 1 thread" if threads == 1 else f" with {threads} threads"
        for finding, same in self._compare(ops, how, variables_for(threads)):
            finding.same_across_threads = same
            if self._job.portable and not same:
                finding.status, finding.note = Status.UNPORTABLE, f"other bits{how}"
        # What differed there may differ in any new process.
        self._to_compare = {key: found for key, found in self._to_compare.items() if found.same_across_threads is False}
        for finding, same in self._compare(ops, " in a new process", {}):
            finding.runs += 1
            if not same:
                finding.status, finding.note = Status.VARIES, "a new process gave other bits"
                finding.distinct_results = 2
                finding.same_across_threads = None

    def _compare_cpus(self, ops: Sequence[Op], install: Install) -> None:
        """Find which results change with the instruction set of our kernels, or with that of the framework's own."""
        if not other_cpu.can_be_imitated():
            self._audit.warnings.append(other_cpu.NOTHING_TO_VARY)
        for name, variables in _other_kernels().items():
            install.other_kernels.append(name)
            passing = (found for found in self._audit.findings if found.digest and found.status is Status.OK)
            self._to_compare = {(found.op, found.part): found for found in passing}
            for finding, same in self._compare(ops, f" with {name}", variables):
                finding.same_across_cpus = same
                if not same:
                    finding.status, finding.note = Status.UNPORTABLE, f"other bits with {name}"

    def _compare(self, ops: Sequence[Op], how: str, variables: Mapping[str, str]) -> Iterator[tuple[Finding, bool]]:
        """Yield each finding that is to be compared, and whether a new process gives its bytes.

        If the op fails there, the finding takes that status, and is not yielded.
        """
        names = {name for name, _ in self._to_compare}
        for found in self._findings([op for op in ops if op.name in names], how, variables, digests_only=True):
            if not (finding := self._to_compare.get((found.op, found.part))):
                continue
            if found.digest:
                yield finding, found.digest == finding.digest
            else:
                finding.status, finding.note = found.status, f"{found.note},{how}"

    def _findings(
        self, ops: Sequence[Op], how: str, variables: Mapping[str, str], digests_only: bool
    ) -> Iterator[Finding]:
        """Yield what workers find, and show the progress. `how` says there what is special about this pass."""
        with closing(examine_in_workers(self._job, ops, variables, digests_only, self._note_ready)) as answers:
            for done, op in enumerate(ops, 1):
                self._progress(f"{self._job.framework}{how}: {done} of {len(ops)}, {op.name}")
                yield from next(answers)

    def _note_ready(self, ready: Ready) -> None:
        self._ready = ready
