"""The cause `unknown`, which is better than a guess."""

from samebits.base.cells import place
from samebits.check import setups
from samebits.check.cause_kinds import CauseKind
from samebits.check.evidence import Evidence
from samebits.check.result import Cause
from samebits.trace.format import ReadingKind
from samebits.trace.reader import Reading

_MOST_SUSPECTS = 8


def received_from_another_rank(evidence: Evidence) -> Cause | None:
    """The difference arrived from a rank that these traces do not hold."""
    if not (evidence.same_op() and evidence.divergence.was_received):
        return None
    sentence = "The ranks in these traces agreed until this arrived, so the difference began elsewhere."
    return Cause(CauseKind.UNKNOWN, None, sentence)


def with_suspects(evidence: Evidence) -> Cause:
    """Nothing explains the divergence, so the report lists what might."""

    def at(reading: Reading) -> str:
        return f" at {place(evidence.short_path(reading.site.file), reading.site.line)}" if reading.site else ""

    changed = evidence.changed_folders()
    suspects = [
        f"the entries of the folder that is listed{at(ours)} ({ours.value[0]} of them, then {theirs.value[0]})"
        for ours, theirs in changed
        if theirs
    ]
    suspects += [f"the leftover {evidence.short_path(read.value)}{at(read)}" for read in evidence.leftovers_read()]
    readings = [
        *evidence.replayable_sources().values(),
        *evidence.of_kind(ReadingKind.ORDER),
        *evidence.of_kind(ReadingKind.SYSTEM),
    ]
    # Most readings of the clock are for logs.
    readings.sort(key=lambda reading: reading.kind == ReadingKind.CLOCK)
    suspects = list(
        dict.fromkeys([*suspects, *(f"{reading.what}{at(reading)}" for reading in readings if reading.site)])
    )
    sentences = [f"These may vary before it: {', '.join(suspects[:_MOST_SUSPECTS])}."] if suspects else []
    traces = evidence.first, evidence.second
    settings = setups.kernel_differences(*traces) | setups.library_differences(*traces)
    if settings:
        sentences.append(f"The runs differ in {setups.in_words(settings | setups.thread_differences(*traces))}.")
    if setups.is_other_program(*traces):
        sentences.append("The runs have other commands or other source code.")
    return Cause(CauseKind.UNKNOWN, None, " ".join(sentences))
