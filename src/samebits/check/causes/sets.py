"""The causes in the order of a set: `hash-order` for strings, and `address-order` for other objects."""

import re
from collections import defaultdict

from samebits.check.cause_kinds import CauseKind
from samebits.check.experiments import Experiments, Outcome
from samebits.check.result import Cause
from samebits.trace.format import ReadingKind
from samebits.trace.pins import Pin
from samebits.trace.reader import Site, Trace

_MAKES_A_SET = re.compile(r"\b(frozen)?set\(")


def address_order(experiments: Experiments) -> Cause | None:
    """Reruns agree while objects hash in one way, and differ when they hash in another."""
    replayed = experiments.replayed
    sites = {reading.site for reading in replayed.trace.readings(ReadingKind.ADDRESS) if reading.site}
    if not sites or experiments.rerun().far != replayed.far:
        return None
    # A small set may well come out in the same order twice.
    for variant in (1, 2, 3):
        other = experiments.rerun(pin=Pin.ADDRESS, variant=variant)
        if other.far != replayed.far:
            only_site = sites.pop() if len(sites) == 1 else None
            origin = _first_probe_that_differs(replayed.trace, other.trace) or only_site
            sentence = "A set of objects is ordered by their addresses, and the result depends on that."
            return Cause(CauseKind.ADDRESS_ORDER, origin, sentence)
    return None


def hash_seed_may_matter(experiments: Experiments) -> bool:
    return not experiments.is_fixed and experiments.first_run.hash_seed != experiments.second_run.hash_seed


def blame_hash_seed(experiments: Experiments, flipped: Outcome) -> Cause:
    """Blame the first line whose effect changed with the hash seed, or else the op's own line if it uses a set."""
    origin = _first_probe_that_differs(experiments.replayed.trace, flipped.trace)
    site = experiments.divergence.op.site
    if origin is None and site and site.line in experiments.probes.get(site.file, ()):
        origin = site
    # A probe sees only a line's first few passes, and may then blame the line that called it.
    if experiments.divergence.difference and (line := experiments.first_line()) and _MAKES_A_SET.search(line.site.text):
        origin = line.site
    sentence = "The result changes with PYTHONHASHSEED, which orders sets of strings and feeds hash()."
    return Cause(CauseKind.HASH_ORDER, origin, sentence)


def _first_probe_that_differs(first: Trace, second: Trace) -> Site | None:
    """The first probed line that changed the script's variables in another way in each run."""
    theirs = defaultdict(list)
    for reading in reversed(second.readings(ReadingKind.PROBE)):
        theirs[reading.stream, reading.site].append(reading.value)
    for reading in first.readings(ReadingKind.PROBE):
        if (values := theirs[reading.stream, reading.site]) and values.pop() != reading.value:
            return reading.site
    return None
