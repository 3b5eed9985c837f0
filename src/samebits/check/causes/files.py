"""The causes in the file system: `file-order`, and a file that an earlier run left."""

from samebits.check.cause_kinds import CauseKind
from samebits.check.evidence import Evidence
from samebits.check.result import Cause
from samebits.trace.format import ReadingKind
from samebits.trace.reader import Reading


def read_leftover_file(evidence: Evidence) -> bool:
    """Whether the second run read a file that an earlier run wrote."""
    return bool(evidence.second.readings(ReadingKind.FILE))


def leftover_file(evidence: Evidence) -> Cause | None:
    """The second run may depend on what the first one wrote, so no experiment can repeat either."""
    if not read_leftover_file(evidence):
        return None
    return Cause(CauseKind.UNKNOWN, None, "The runs did not start from the same files.")


def blame_listing(evidence: Evidence, listing: Reading) -> Cause:
    sentence = "This line lists a directory, and the result depends on the order."
    return Cause(CauseKind.FILE_ORDER, listing.site, sentence)
