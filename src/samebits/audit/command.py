"""An audit from start to end."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

from samebits.audit.callers.caller import NoSuchDevice
from samebits.audit.launch import Job, WorkerEnded, examined
from samebits.audit.op import Op
from samebits.audit.result import Audit, Finding, Install
from samebits.base.threads import variables_for


def run(
    audit: Audit,
    frameworks: Sequence[str],
    are_required: bool,
    device: tuple[str, int],
    ops: Sequence[Op],
    progress: Callable[[str], None],
) -> None:
    """Fills `audit` as it goes, so that an interrupted one still has its findings."""
    for framework in frameworks:
        passed_over = audit.gaps if are_required else audit.warnings
        if not (present := [op for op in ops if op.is_in(framework)]):
            passed_over.append(f"{framework} has none of these ops")
            continue
        try:
            _Framework(audit, Job(framework, device, audit.fix), progress).audit(present)
        except NoSuchDevice:
            passed_over.append(f"{framework} has no device {audit.device}")
        except WorkerEnded as ending:
            audit.gaps.append(f"{framework} could not be loaded: its process {ending}")
    if not audit.findings and not audit.gaps:
        audit.gaps.append("nothing could be audited")


class _Framework:
    """Workers run one at a time, since a race needs the cores to itself."""

    def __init__(self, audit: Audit, job: Job, progress: Callable[[str], None]) -> None:
        self._audit, self._job, self._progress = audit, job, progress
        self._facts: dict[str, Any] = {}
        self._steady: dict[tuple[str, str], Finding] = {}

    def audit(self, ops: Sequence[Op]) -> None:
        audit, name = self._audit, self._job.framework
        for finding in self._findings(ops, "", {}, once=False):
            threads = self._facts["threads"]
            audit.installs.setdefault(name, Install(self._facts["version"], threads, 1 if threads > 1 else 2))
            audit.findings.append(finding)
            if finding.repeats and finding.status == "ok":
                self._steady[finding.op, finding.part] = finding
        install = audit.installs[name]
        audit.warnings += self._facts["unavailable"]
        if install.threads == 1 and self._job.device[0] == "cpu":
            audit.warnings.append(f"{name} ran on one thread, where no race can show")

        # TensorFlow and JAX fix their thread counts as they start, so another count takes another process.
        other = f" with {install.other_threads} thread{'s' * (install.other_threads > 1)}"
        for finding, same in self._again(ops, other, variables_for(install.other_threads)):
            finding.same_across_threads = same
        # What differed there may differ in any new process.
        self._steady = {key: found for key, found in self._steady.items() if found.same_across_threads is False}
        for finding, same in self._again(ops, " in a new process", {}):
            finding.runs += 1
            if not same:
                finding.status, finding.distinct_results, finding.note = "varies", 2, "a new process gave other bits"
                finding.same_across_threads = None

    def _again(self, ops: Sequence[Op], how: str, variables: Mapping[str, str]) -> Iterator[tuple[Finding, bool]]:
        names = {name for name, _ in self._steady}
        for found in self._findings([op for op in ops if op.name in names], how, variables, once=True):
            if not (finding := self._steady.get((found.op, found.part))):
                continue
            if found.digest:
                yield finding, found.digest == finding.digest
            else:
                finding.status, finding.note = found.status, f"{found.note},{how}"

    def _findings(self, ops: Sequence[Op], how: str, variables: Mapping[str, str], once: bool) -> Iterator[Finding]:
        with closing(examined(self._job, ops, self._facts, variables, once)) as answers:
            for done, op in enumerate(ops, 1):
                self._progress(f"{self._job.framework}{how}: {done} of {len(ops)}, {op.name}")
                yield from next(answers)
