"""The causes in the file system: `file-order` and `leftover-file`."""

import os
from contextlib import suppress

from samebits.check.cause_kinds import CauseKind
from samebits.check.evidence import Evidence
from samebits.check.experiments import Experiments, GaveUp, Group, Outcome
from samebits.check.result import Cause
from samebits.trace.format import ReadingKind
from samebits.trace.pins import Leftovers, LeftoverUse, Pin
from samebits.trace.reader import Reading

_VERBS = {
    LeftoverUse.READ: "reads",
    LeftoverUse.FOUND: "finds",
    LeftoverUse.CHANGED: "adds to",
    LeftoverUse.FOLDER: "finds the folder",
}


def leftover_file(experiments: Experiments) -> Cause | None:
    """A rerun with the first run's entropy does not repeat that run, because of what earlier runs wrote."""
    replayed = None
    # A script may well fail on finding what it wrote before.
    with suppress(GaveUp):
        replayed = experiments.replayed
    if replayed and _repeats_first(experiments, replayed):
        return None
    uses = {reading.what for reading in experiments.leftovers_read()}
    if (replayed is None or replayed.trace.readings(ReadingKind.FILE)) and (
        cause := _cured_by_absence(experiments, Leftovers.FROZEN)
    ):
        return cause
    if LeftoverUse.CACHE.value in uses and (cause := _cured_by_absence(experiments, Leftovers.CACHES)):
        return cause
    return _changed_in_place(experiments, replayed) if replayed and LeftoverUse.READ.value in uses else None


def blame_listing(evidence: Evidence, listing: Reading) -> Cause:
    sentence = "This line lists a directory, and the result depends on the order."
    return Cause(CauseKind.FILE_ORDER, listing.site, sentence)


def _cured_by_absence(experiments: Experiments, frozen: Leftovers) -> Cause | None:
    """Reruns that are shown the leftovers as absent repeat the first run, and one that is shown them does not."""
    absent = frozen | Leftovers.ABSENT
    without = _rerun(experiments, absent)
    if without is None or not _repeats_first(experiments, without):
        return None
    uses: dict[str, Reading] = {}
    for reading in without.trace.readings(ReadingKind.FILE):
        uses.setdefault(reading.source, reading)
    # Something else, such as a race, may by chance have gone as in the first run.
    if not uses or _repeats_first(experiments, _rerun(experiments, frozen)):
        return None
    suspects = sorted(uses, key=lambda name: _unlikeliness(uses[name]))
    count = _fewest_absent(experiments, frozen, suspects)
    if count == len(suspects) and not _repeats_first(experiments, _rerun(experiments, absent)):
        return None
    return _blame(experiments, uses[suspects[count - 1]], "A rerun that is shown it as absent repeats the first run.")


def _unlikeliness(use: Reading) -> tuple[int, int]:
    """A key that puts logs after other files, and a folder after all that is inside it, which is absent with it."""
    if use.what == LeftoverUse.FOLDER.value:
        return 2, -use.value.count(os.sep)
    return int(use.what == LeftoverUse.CHANGED.value), 0


def _fewest_absent(experiments: Experiments, frozen: Leftovers, suspects: list[str]) -> int:
    """How many of the first suspects must find nothing for the first run to repeat. So the last of those matters."""
    too_few, enough = 0, len(suspects)
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if _repeats_first(experiments, _rerun(experiments, frozen, tuple(suspects[:middle]))):
            enough = middle
        else:
            too_few = middle
    return enough


def _changed_in_place(experiments: Experiments, replayed: Outcome) -> Cause | None:
    """The first run changed a file that was there before it, so no rerun can be shown what that run saw.

    Reruns that leave the files as they are must then agree, and either repeat the second run or differ from the rerun
    before them, which changed the files again.
    """
    frozen = _rerun(experiments, Leftovers.FROZEN)
    if frozen is None or _repeats_first(experiments, frozen):
        return None
    if frozen.near == replayed.near and frozen.near != experiments.outcome_of(experiments.second).near:
        return None
    for _ in range(3 if experiments.of_kind(ReadingKind.WORKER) else 1):
        if (again := _rerun(experiments, Leftovers.FROZEN)) is None or again.far != frozen.far:
            return None
    read = next(reading for reading in experiments.leftovers_read() if reading.what == LeftoverUse.READ.value)
    met = next((reading for reading in frozen.trace.readings(ReadingKind.FILE) if reading.value == read.value), read)
    return _blame(experiments, met, "Reruns agree once they are kept from changing it.")


def _rerun(experiments: Experiments, leftovers: Leftovers, absent_at: Group = ()) -> Outcome | None:
    """A rerun with the leftovers pinned, and absent if they are met at the sources `absent_at`. None if it fails."""
    try:
        return experiments.rerun(absent_at, Pin.FILES, leftovers.value)
    except GaveUp:
        return None


def _repeats_first(experiments: Experiments, outcome: Outcome | None) -> bool:
    return outcome is not None and outcome.near == experiments.outcome_of(experiments.first).near


def _blame(evidence: Evidence, use: Reading, proof: str) -> Cause:
    verb, path = _VERBS[LeftoverUse(use.what)], evidence.short_path(use.value)
    return Cause(CauseKind.LEFTOVER_FILE, use.site, f"This line {verb} {path}, which an earlier run wrote. {proof}")
