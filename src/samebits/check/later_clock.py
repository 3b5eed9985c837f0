"""Keeps a later run from sharing, by chance, a seed or a date that the first run took from the clock."""

import time

from samebits.check.clock_lines import lines_reaching_results
from samebits.check.set_lines import users_files
from samebits.trace.format import ReadingKind
from samebits.trace.reader import Trace

# It changes every field of a date, from the year to the microsecond, and the day of the week.
_SECONDS_LATER = 400 * 86_400 + 3600 + 60 + 1.013717


def first_times(first: Trace) -> dict[str, float]:
    """The sources that are to give a later time than in the first run, each with the time that it is to give first."""
    readings = [r for r in first.readings(ReadingKind.CLOCK) if r.site and not _is_cpu_time(r.what)]
    if not readings:
        return {}
    seedings = {seed.site[:2] for seed in first.readings(ReadingKind.SEED) if seed.site}
    read_at = {reading.site[:2] for reading in readings if reading.site}
    lines = lines_reaching_results({*users_files(first), *(file for file, _ in read_at)}, read_at, seedings)
    return {
        reading.source: reading.value + (int(_SECONDS_LATER * 1e9) if reading.what.endswith("_ns") else _SECONDS_LATER)
        for reading in reversed(readings)
        if reading.site and reading.site[:2] in lines
    }


def outwait_seeds(first: Trace) -> None:
    """Wait until no seed of the first run is the present second. A library's own clock cannot be put forward."""
    seeds = {seed.value for seed in first.readings(ReadingKind.SEED)}
    if str(int(now := time.time())) in seeds:
        time.sleep(1 - now % 1)


def _is_cpu_time(what: str) -> bool:
    """Whether a clock starts anew with each process, so that a later run is no later by it."""
    return what.startswith(("time.process_time", "time.thread_time"))
