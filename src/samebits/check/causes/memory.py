"""The cause `uninitialized-memory`: an array is read before it is written."""

from samebits.check.cause_kinds import CauseKind
from samebits.check.evidence import Evidence
from samebits.check.result import Cause
from samebits.trace.format import OpFlag
from samebits.trace.reader import Reading


def uninitialized_input(evidence: Evidence) -> Cause | None:
    """The op read memory that was never written, in both runs."""
    if not (ops := evidence.same_op()) or not evidence.divergence.both_have(OpFlag.UNINITIALIZED):
        return None
    sentence = "Memory allocated at this line is read before it is written."
    return Cause(CauseKind.UNINITIALIZED_MEMORY, ops[0].origin, sentence)


def blame_allocation(evidence: Evidence, allocation: Reading) -> Cause:
    sentence = "An array allocated at this line is read before it is written."
    return Cause(CauseKind.UNINITIALIZED_MEMORY, allocation.site, sentence)
