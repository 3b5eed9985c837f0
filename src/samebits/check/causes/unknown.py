"""The cause `unknown`, which is better than a guess."""

from samebits.check.cause_kinds import CauseKind
from samebits.check.evidence import Evidence
from samebits.check.result import Cause
from samebits.trace.format import ReadingKind

_MOST_SUSPECTS = 5


def received_from_another_rank(evidence: Evidence) -> Cause | None:
    """The difference arrived from a rank that these traces do not hold."""
    if not (evidence.same_op() and evidence.divergence.was_received):
        return None
    sentence = "The ranks in these traces agreed until this arrived, so the difference began elsewhere."
    return Cause(CauseKind.UNKNOWN, None, sentence)


def with_suspects(evidence: Evidence) -> Cause:
    """Nothing explains the divergence, so the report lists what might."""
    readings = [
        *evidence.replayable_sources().values(),
        *evidence.of_kind(ReadingKind.ORDER),
        *evidence.of_kind(ReadingKind.SYSTEM),
    ]
    suspects = list(dict.fromkeys(f"{r.what} at line {r.site.line}" for r in readings if r.site))
    sentence = f"These may vary before it: {', '.join(suspects[:_MOST_SUSPECTS])}." if suspects else ""
    return Cause(CauseKind.UNKNOWN, None, sentence)
