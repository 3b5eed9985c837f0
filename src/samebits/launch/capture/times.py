"""What a run's clock readings say about the times in its outputs."""

from collections import defaultdict

from samebits.trace.format import ReadingKind
from samebits.trace.reader import Trace

_MOST_READINGS, _MOST_LINES = 50_000, 8


def spans_shown(trace: Trace) -> list[tuple[float, float]]:
    """The spans of time that the user's code was shown, which in an experiment are not the true ones."""
    sql = """SELECT min(seconds), max(seconds) FROM (
                 SELECT value / (CASE WHEN what GLOB '*_ns' THEN 1e9 ELSE 1.0 END) AS seconds FROM readings
                 WHERE kind = ? AND what NOT GLOB 'time.process_time*' AND what NOT GLOB 'time.thread_time*'
             ) GROUP BY CAST(seconds / 86400 AS INTEGER)"""
    return [(first - 1e-3, last + 1e-3) for first, last in trace.query(sql, ReadingKind.CLOCK)]


def durations(trace: Trace) -> list[float]:
    """In order, the seconds from each reading back to the latest one at each line that read the same clock."""
    latest: dict[tuple[int, str], dict[int, float]] = defaultdict(dict)
    found = []
    sql = "SELECT stream, what, site, value + 0 FROM readings WHERE kind = ? ORDER BY time LIMIT ?"
    for stream, what, site, value in trace.query(sql, ReadingKind.CLOCK, _MOST_READINGS):
        earlier, unit = latest[stream, what], 1e9 if what.endswith("_ns") else 1
        # The first lines start the whole run's timers, and the last ones those of a step.
        values = list(earlier.values())
        found += [(value - other) / unit for other in {*values[:_MOST_LINES], *values[-_MOST_LINES:]}]
        earlier.pop(site, None)
        earlier[site] = value
    return sorted(found)
