"""Every check of one op that one process can make."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import xxhash

from samebits.audit import accuracy
from samebits.audit.callers.caller import Caller, Function, Program
from samebits.audit.op import GRADIENT as GRADIENT_TOLERANCE
from samebits.audit.op import Case, Inputs, Op
from samebits.audit.result import FORWARD, GRADIENT, Finding
from samebits.kernels.codes import Buffer

# A slow op gets fewer runs, so that a whole audit stays short.
MOST_RUNS, FEWEST_RUNS, _SECONDS = 200, 50, 0.5
_SAMPLES = 8


def digest(arrays: Sequence[Buffer]) -> str:
    state = xxhash.xxh3_128()
    for x in arrays:
        state.update(f"{x.dtype}{x.shape}".encode())
        state.update(np.ascontiguousarray(x).reshape(-1).view(np.uint8).data)
    return state.hexdigest()


def blank_findings(op: Op, framework: str, ours: bool = False) -> list[Finding]:
    parts = {FORWARD: op.tolerance}
    if op.gradients and framework != "numpy":
        parts[GRADIENT] = max(op.tolerance, GRADIENT_TOLERANCE)
    label = op.call(framework, ours).label
    return [Finding(framework, op.name, part, label, tolerance=tolerance) for part, tolerance in parts.items()]


class Examination:
    """Of the framework's own call, unless `ours` is set or it has none."""

    def __init__(self, op: Op, caller: Caller, ours: bool = False) -> None:
        self._op, self._caller, self._call = op, caller, op.call(caller.name, ours)
        self._large, *self._edges = op.cases(Inputs(op.name))
        self.findings = blank_findings(op, caller.name, ours)
        # Those that can still be run: both, the result alone, or neither.
        self._live = list(self.findings)
        self._functions: dict[str, Function] = {}

    def in_full(self, is_deterministic: bool, runs: int = MOST_RUNS) -> list[Finding]:
        program, first = self._started(self._large)
        if self._live:
            self._judge(self._large, first)
            with self._guarded():
                self._repeat(program, first, runs)
        for case in self._edges:
            if self._live and self._call.is_bound_by(case, self._caller):
                self._judge(case, self._started(case)[1])
        if self._live:
            with self._guarded():
                self._note_digests(samples := self._samples(first))
                for sample in samples if self._op.rows else ():
                    self._shuffle(*sample)
        if is_deterministic:
            for finding in self.findings:
                known = finding.status == "refused" or finding in self._live
                finding.refused_when_deterministic = finding.status == "refused" if known else None
        else:
            self._ask_deterministic_mode()
        return self.findings

    def once(self) -> list[Finding]:
        """Only the digests."""
        first = self._started(self._large)[1]
        if self._live:
            with self._guarded():
                self._note_digests(self._samples(first))
        return self.findings

    def _cotangent(self, case: Case) -> Buffer:
        return Inputs("cotangent").normal(*accuracy.expected(self._op, case)[-1].shape)

    def _program(self, case: Case, parts: int, order: Buffer | None = None) -> Program:
        op, arrays = self._op, dict(case.arrays)
        cotangent = self._cotangent(case) if parts > 1 else None
        if order is not None:
            arrays |= {name: arrays[name][order] for name in op.rows if name != "result"}
            cotangent = cotangent[order] if cotangent is not None and "result" in op.rows else cotangent
        function = self._functions.setdefault(case.about, self._call.function(case, self._caller))
        return self._caller.program(function, arrays, op.gradients * (parts > 1), cotangent, op.constants)

    def _started(self, case: Case) -> tuple[Program, Sequence[list[Buffer]]]:
        """Makes a first call. If that raises, the gradient is given up, and then the result too."""
        for parts in range(len(self._live) if case.smooth or case is self._large else 1, 0, -1):
            try:
                program = self._program(case, parts)
                return program, program()[:parts]
            except Exception as error:
                for finding in self._live[parts - 1 :]:
                    self._raised(finding, error, case)
                del self._live[parts - 1 :]
        return lambda: ([], []), ()

    def _raised(self, finding: Finding, error: Exception, case: Case) -> None:
        if finding.status != "ok":
            return
        unsupported = self._call.is_stock and self._caller.is_unsupported(error)
        finding.status = "refused" if self._caller.is_refusal(error) else "unsupported" if unsupported else "error"
        finding.note = f"on {case.about}: {type(error).__name__}: {' '.join(str(error).split())[:200]}"

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            for finding in self._live:
                self._raised(finding, error, self._large)
            self._live.clear()

    def _judge(self, case: Case, found: Sequence[list[Buffer]]) -> None:
        if not self._call.is_bound_by(case, self._caller):
            return
        for finding, arrays in zip(self._live[: 1 + case.smooth], found, strict=False):
            try:
                if finding.part == FORWARD:
                    error = accuracy.result_error(self._op, case, arrays)
                else:
                    error = accuracy.gradient_error(self._op, case, self._cotangent(case), arrays)
                finding.error = max(finding.error or 0.0, error)
                fault = f"the error is {error:.1e}" if not error <= (finding.tolerance or 0.0) else ""
            except accuracy.Mismatch as mismatch:
                fault = str(mismatch)
            if fault and finding.status != "wrong":
                finding.status, finding.note = "wrong", f"on {case.about}: {fault}"

    def _repeat(self, program: Program, first: Sequence[list[Buffer]], most: int) -> None:
        seen, runs, deadline = [{digest(arrays)} for arrays in first], 1, time.monotonic() + _SECONDS
        while runs < most and (runs < FEWEST_RUNS or time.monotonic() < deadline):
            for digests, arrays in zip(seen, program(), strict=False):
                digests.add(digest(arrays))
            runs += 1
        for finding, digests in zip(self._live, seen, strict=True):
            finding.runs, finding.distinct_results = runs, len(digests)
            if len(digests) > 1 and finding.status == "ok":
                finding.status = "varies"

    def _samples(self, first: Sequence[list[Buffer]]) -> list[tuple[Case, Sequence[list[Buffer]]]]:
        """Large inputs with what they give. A single number often keeps its bits by luck, so it takes several."""
        is_single = self._op.rows and first[0][-1].size == 1
        more = [self._op.cases(Inputs(f"{self._op.name} {at}"))[0] for at in range(_SAMPLES - 1 if is_single else 0)]
        return [(self._large, first), *((case, self._program(case, len(self._live))()) for case in more)]

    def _note_digests(self, samples: Sequence[tuple[Case, Sequence[list[Buffer]]]]) -> None:
        for part, finding in enumerate(self._live):
            finding.digest = digest([x for _, found in samples for x in found[part]])

    def _shuffle(self, case: Case, found: Sequence[list[Buffer]]) -> None:
        op = self._op
        order = Inputs("order").rng.permutation(len(case.arrays[op.rows[0]]))
        if op.sorted_by:
            order = order[np.argsort(case.arrays[op.sorted_by][order], kind="stable")]
        shuffled = self._program(case, len(self._live), order)()
        for finding, before, after in zip(self._live, found, shuffled, strict=False):
            if finding.repeats and finding.status == "ok" and finding.same_across_row_order is not False:
                names = ["result"] * len(before) if finding.part == FORWARD else op.gradients
                moved = [x[order] if name in op.rows else x for name, x in zip(names, before, strict=True)]
                finding.same_across_row_order = digest(moved) == digest(after)

    def _ask_deterministic_mode(self) -> None:
        for parts, finding in enumerate(self._live, 1):
            if (switch := self._caller.switched_on()) is None:
                return
            try:
                with switch:
                    self._program(self._large, parts)()
                finding.refused_when_deterministic = False
            except Exception as error:
                finding.refused_when_deterministic = self._caller.is_refusal(error) or None
