"""Every check of one op that one process can make."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import xxhash

from samebits.audit import accuracy
from samebits.audit.callers.caller import Caller, Function, Outputs, PreparedCall
from samebits.audit.cases import Case, Inputs
from samebits.audit.op import GRADIENT_TOLERANCE, Op
from samebits.audit.result import Finding, Part, Status
from samebits.kernels.codes import Buffer

# A slow op gets fewer runs, so that a whole audit stays short.
MOST_RUNS, FEWEST_RUNS, _SECONDS = 200, 50, 0.5
# How many large inputs are compared for an op whose result is a single number.
_SAMPLES = 8

# The arrays that a call gave for each part that was run: its results, and then perhaps its gradients.
_ArraysByPart = Sequence[list[Buffer]]


def digest(arrays: Sequence[Buffer]) -> str:
    """Return a digest of the arrays' types, shapes and bytes."""
    state = xxhash.xxh3_128()
    for x in arrays:
        state.update(f"{x.dtype}{x.shape}".encode())
        state.update(np.ascontiguousarray(x).reshape(-1).view(np.uint8).data)
    return state.hexdigest()


def blank_findings(op: Op, framework: str, ours: bool = False) -> list[Finding]:
    """Return a finding with nothing measured for the op's result, and one for its gradient if that is checked."""
    parts = {Part.FORWARD: op.tolerance}
    if op.gradients and framework != "numpy":
        parts[Part.GRADIENT] = max(op.tolerance, GRADIENT_TOLERANCE)
    label = op.implementation(framework, ours).label
    return [Finding(framework, op.name, part, label, tolerance=tolerance) for part, tolerance in parts.items()]


class Examination:
    """The checks of one op on one framework.

    It examines the framework's own call, or our function if the framework has none or `ours` is set.
    """

    def __init__(self, op: Op, caller: Caller, ours: bool = False) -> None:
        self._op, self._caller, self._implementation = op, caller, op.implementation(caller.name, ours)
        self._large, *self._edges = op.cases(Inputs(op.name))
        self.findings = blank_findings(op, caller.name, ours)
        # The findings whose parts can still be run: both, the result alone, or neither.
        self._runnable = list(self.findings)
        # A compiler knows a function by its identity, so each case keeps one.
        self._functions: dict[str, Function] = {}

    def in_full(self, is_deterministic: bool, runs: int = MOST_RUNS) -> list[Finding]:
        """Make every check, with at most `runs` repeats. `is_deterministic` says whether determinism is already on."""
        call, first = self._first_call(self._large)
        if self._runnable:
            self._judge(self._large, first)
            with self._noting_errors():
                self._repeat(call, first, runs)
        for case in self._edges:
            if self._runnable and self._implementation.must_match(case, self._caller):
                self._judge(case, self._first_call(case)[1])
        if self._runnable:
            with self._noting_errors():
                samples = self._samples(first)
                self._note_digests(samples)
                if self._op.rows:
                    for case, found in samples:
                        self._shuffle(case, found)
        if is_deterministic:
            for finding in self.findings:
                if finding.status is Status.REFUSED:
                    finding.refused_when_deterministic = True
                elif finding in self._runnable:
                    finding.refused_when_deterministic = False
        else:
            self._ask_deterministic_mode()
        return self.findings

    def digests_only(self) -> list[Finding]:
        """Run the large inputs once, for the digests that are compared with another process's."""
        first = self._first_call(self._large)[1]
        if self._runnable:
            with self._noting_errors():
                self._note_digests(self._samples(first))
        return self.findings

    def _cotangent(self, case: Case) -> Buffer:
        """Return the seeded values by which the last result is multiplied before it is differentiated."""
        return Inputs("cotangent").normal(*accuracy.expected(self._op, case)[-1].shape)

    def _prepare(self, case: Case, parts: int, order: Buffer | None = None) -> PreparedCall:
        """Prepare a call for the result alone if `parts` is 1, and for the gradients too if it is 2.

        `order` shuffles the rows.
        """
        op, arrays = self._op, dict(case.arrays)
        cotangent = self._cotangent(case) if parts > 1 else None
        if order is not None:
            arrays |= {name: arrays[name][order] for name in op.rows if name != "result"}
            if cotangent is not None and "result" in op.rows:
                cotangent = cotangent[order]
        function = self._functions.setdefault(case.about, self._implementation.function(case, self._caller))
        wanted = op.gradients if parts > 1 else ()
        return self._caller.prepare(function, arrays, wanted, cotangent, op.constants)

    def _first_call(self, case: Case) -> tuple[PreparedCall, _ArraysByPart]:
        """Prepare a call and run it. If that raises, the gradient is given up, and then the result too."""
        most_parts = len(self._runnable) if case.smooth or case is self._large else 1
        for parts in range(most_parts, 0, -1):
            try:
                call = self._prepare(case, parts)
                return call, call()[:parts]
            except Exception as error:
                for finding in self._runnable[parts - 1 :]:
                    self._note_error(finding, error, case)
                del self._runnable[parts - 1 :]
        return lambda: Outputs([], []), ()

    def _note_error(self, finding: Finding, error: Exception, case: Case) -> None:
        """Record what a part raised, unless it already has a fault."""
        if finding.status is not Status.OK:
            return
        if self._caller.is_refusal(error):
            finding.status = Status.REFUSED
        elif self._implementation.is_stock and self._caller.is_unsupported(error):
            finding.status = Status.UNSUPPORTED
        else:
            finding.status = Status.ERROR
        # Our refusals name the user's line, and a worker has only its `python -c`.
        message = " ".join(str(error).replace(" at <string>:1", "").split())
        finding.note = f"on {case.about}: {type(error).__name__}: {message[:200]}"

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        """Record an error in the block against every part, and run none of them again."""
        try:
            yield
        except Exception as error:
            for finding in self._runnable:
                self._note_error(finding, error, self._large)
            self._runnable.clear()

    def _judge(self, case: Case, found: _ArraysByPart) -> None:
        """Compare a case's results with the reference, and its gradients with finite differences."""
        if not self._implementation.must_match(case, self._caller):
            return
        judged = self._runnable if case.smooth else self._runnable[:1]
        for finding, arrays in zip(judged, found, strict=False):
            try:
                if finding.part is Part.FORWARD:
                    error = accuracy.result_error(self._op, case, arrays)
                else:
                    error = accuracy.gradient_error(self._op, case, self._cotangent(case), arrays)
                finding.error = max(finding.error or 0.0, error)
                fault = f"the error is {error:.1e}" if not error <= (finding.tolerance or 0.0) else ""
            except accuracy.Mismatch as mismatch:
                fault = str(mismatch)
            if fault and finding.status is not Status.WRONG:
                finding.status, finding.note = Status.WRONG, f"on {case.about}: {fault}"

    def _repeat(self, call: PreparedCall, first: _ArraysByPart, most: int) -> None:
        """Run a call again, up to `most` runs in all, and count each part's distinct results."""
        seen, runs, deadline = [{digest(arrays)} for arrays in first], 1, time.monotonic() + _SECONDS
        while runs < most and (runs < FEWEST_RUNS or time.monotonic() < deadline):
            for digests, arrays in zip(seen, call(), strict=False):
                digests.add(digest(arrays))
            runs += 1
        for finding, digests in zip(self._runnable, seen, strict=True):
            finding.runs, finding.distinct_results = runs, len(digests)
            if len(digests) > 1 and finding.status is Status.OK:
                finding.status = Status.VARIES

    def _samples(self, first: _ArraysByPart) -> list[tuple[Case, _ArraysByPart]]:
        """Return large inputs with what they give: several if that is one number, which may keep its bits by luck."""
        samples = [(self._large, first)]
        if self._op.rows and first[0][-1].size == 1:
            for at in range(_SAMPLES - 1):
                case = self._op.cases(Inputs(f"{self._op.name} {at}"))[0]
                samples.append((case, self._prepare(case, len(self._runnable))()))
        return samples

    def _note_digests(self, samples: Sequence[tuple[Case, _ArraysByPart]]) -> None:
        for part, finding in enumerate(self._runnable):
            finding.digest = digest([x for _, found in samples for x in found[part]])

    def _shuffle(self, case: Case, found: _ArraysByPart) -> None:
        """Find whether each part keeps its bytes when the rows are shuffled."""
        op = self._op
        order = Inputs("order").rng.permutation(len(case.arrays[op.rows[0]]))
        if op.sorted_by:
            order = order[np.argsort(case.arrays[op.sorted_by][order], kind="stable")]
        shuffled = self._prepare(case, len(self._runnable), order)()
        for finding, before, after in zip(self._runnable, found, shuffled, strict=False):
            if finding.repeats and finding.status is Status.OK and finding.same_across_row_order is not False:
                names = ["result"] * len(before) if finding.part is Part.FORWARD else op.gradients
                moved = [x[order] if name in op.rows else x for name, x in zip(names, before, strict=True)]
                finding.same_across_row_order = digest(moved) == digest(after)

    def _ask_deterministic_mode(self) -> None:
        """Find whether the framework's own deterministic mode refuses each part."""
        for parts, finding in enumerate(self._runnable, 1):
            if (mode := self._caller.deterministic_mode()) is None:
                return
            try:
                with mode:
                    self._prepare(self._large, parts)()
                finding.refused_when_deterministic = False
            except Exception as error:
                # Any other error leaves the question open.
                finding.refused_when_deterministic = True if self._caller.is_refusal(error) else None
