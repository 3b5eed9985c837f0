"""The causes in what the system tells a process: `clock-or-pid`, and `unseeded-rng` for its random bytes."""

import re
from fractions import Fraction

from samebits.check.cause_kinds import CauseKind
from samebits.check.evidence import Evidence
from samebits.check.experiments import Experiments, Group
from samebits.check.result import Cause
from samebits.trace.format import TIMED_LOOPS, ReadingKind
from samebits.trace.pins import Pin
from samebits.trace.reader import Reading

_SECONDS_IN_A_DAY = 86_400
_NAMES_A_SEED = re.compile(r"""(?i)seed["']?\]?\s*[=:](?!=)""")


def flipped_value(experiments: Experiments) -> Cause | None:
    """Reruns agree with such values as `os.getpid` and `os.urandom` pinned, and flipping one of them changes that."""
    readings = experiments.by_source(ReadingKind.SYSTEM)
    if not readings:
        return None
    pinned = experiments.rerun(pin=Pin.SYSTEM)
    if experiments.rerun(pin=Pin.SYSTEM).far != pinned.far:
        return None
    flip = experiments.bisect([(name,) for name in readings], pinned, pin=Pin.SYSTEM)
    return blame_value(experiments, readings[flip.group[0]]) if flip else None


def value_behind_a_seed(experiments: Experiments) -> Cause | None:
    """A seed differs, and experiments trace the difference to a value from the system."""
    if not experiments.differing(ReadingKind.SEED):
        return None
    return flipped_value(experiments)


def clock_or_pid_as_seed(evidence: Evidence, seed: Reading, sentence: str) -> Cause | None:
    """The cause of a differing seed, if its value or its line shows it to be the time or the process id."""
    if reading := _reading_behind(evidence, seed):
        return Cause(CauseKind.CLOCK_OR_PID, reading.site, f"This line reads {reading.what}(), which became a seed.")
    reads_date = seed.site is not None and re.search(r"\b(now|utcnow|today)\(", seed.site.text) is not None
    if _is_time_near(seed.value, evidence.first.about["began"]) or reads_date:
        return Cause(CauseKind.CLOCK_OR_PID, seed.site, sentence)
    for reading in evidence.of_kind(ReadingKind.SYSTEM):
        if _is_pid(reading) and (reading.site == seed.site or str(reading.value) == seed.value):
            return Cause(CauseKind.CLOCK_OR_PID, reading.site, sentence)
    return None


def decisive_clock(experiments: Experiments, clocks: Group) -> str:
    """The one to blame of several clock sources that change the run when they are flipped together."""
    readings = experiments.replayable_sources()
    seed_sites = [seed.site for seed, _ in experiments.differing(ReadingKind.SEED)]
    if at_a_seed := [name for name in clocks if readings[name].site in seed_sites]:
        return at_a_seed[0]
    # Both ends of a timer matter, and the later one is where the elapsed time is taken.
    read_last = {reading.source: reading.time for reading in experiments.of_kind(ReadingKind.CLOCK)}
    latest_first = sorted(clocks, key=read_last.__getitem__, reverse=True)
    alone = experiments.bisect([(name,) for name in latest_first], experiments.replayed)
    return alone.group[0] if alone else latest_first[0]


def blame_value(evidence: Evidence, reading: Reading) -> Cause:
    """Blame a reading of the clock, of the process id or of the system's random bytes."""
    if reading.what == TIMED_LOOPS:
        sentence = "The number of loops that %timeit makes follows the clock, and the result depends on it."
        return Cause(CauseKind.CLOCK_OR_PID, reading.site, sentence, "Give the number with -n, or use --fix.")
    is_random = reading.kind == ReadingKind.SYSTEM and not _is_pid(reading)
    kind = CauseKind.UNSEEDED_RNG if is_random else CauseKind.CLOCK_OR_PID
    return Cause(kind, reading.site, f"This line reads {reading.what}(), and the result depends on it.")


def _reading_behind(evidence: Evidence, seed: Reading) -> Reading | None:
    """The clock reading that a seed came from, if its line or its value tells it from those of timers."""
    clocks = [reading for reading in evidence.of_kind(ReadingKind.CLOCK) if reading.site and reading.time <= seed.time]
    named = [r for r in clocks if r.site and (r.site == seed.site or _NAMES_A_SEED.search(r.site.text))]
    alike = [reading for reading in clocks if _is_made_from(seed.value, reading)]
    if named:
        return named[-1]
    return alike[-1] if len({reading.site for reading in alike}) == 1 else None


def _is_made_from(seed: str, clock: Reading) -> bool:
    """Whether a seed is a reading in any unit from seconds to nanoseconds, perhaps cut to 32 bits."""
    seconds = Fraction(clock.value) / (10**9 if clock.what.endswith("_ns") else 1)
    numbers = {int(clock.value * scale) for scale in (1, 1000, 10**6)} | {int(seconds), int(seconds * 1000)}
    return seed in {str(clock.value), *(str(number % size) for number in numbers for size in (2**31, 2**32, 2**128))}


def _is_pid(reading: Reading) -> bool:
    return "pid" in reading.what


def _is_time_near(seed: str, moment: float) -> bool:
    """Whether a seed is within a day of `moment`, in any unit from seconds to nanoseconds."""
    try:
        return any(abs(float(seed) / scale - moment) < _SECONDS_IN_A_DAY for scale in (1, 1e3, 1e6, 1e9))
    except ValueError:
        return False
