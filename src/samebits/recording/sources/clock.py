"""The clocks of `time` and `datetime`: notes each reading by the user's own code, and replays it in an experiment."""

import time
from collections.abc import Callable
from datetime import date, datetime, timezone
from functools import partial
from types import FrameType
from typing import Any, NamedTuple

from samebits.base.patches import Patches, unpatched
from samebits.base.user_line import Line
from samebits.recording.call_sites import stand_in_caller, users_line
from samebits.recording.sources.replay import Replay
from samebits.trace.format import ReadingKind, source_name
from samebits.trace.stream import note

_SECONDS_IN_A_DAY = 86_400
_WALL = "time"
# Each also has a form in nanoseconds.
_COUNTERS = (_WALL, "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
# These take a moment as their last argument, and read the clock without it. The number counts the arguments before it.
_CALENDARS = {"localtime": 0, "gmtime": 0, "ctime": 0, "asctime": 0, "strftime": 1}
# A reading by one of these packages is their caller's.
_THIN_PACKAGES = ("arrow", "pendulum")

_true_time, _localtime = unpatched(time.time), unpatched(time.localtime)


class Clock(NamedTuple):
    """A clock, and the unit in which one function reads it. Functions that read the same clock share its name."""

    name: str
    ticks_a_second: int = 1


class Clocks:
    """Decides what time the user's code is shown."""

    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        # How many seconds each clock's last replayed reading was ahead. It runs on from there once a replay runs out.
        self._offsets: dict[str, float] = {}
        # The sources that are shown a later clock, and how far ahead that is. No other reading follows them there.
        self._later = dict(replay.plan.later_clocks)
        self._leaps: dict[str, float] = {}
        self._origins: dict[str, int] = {}

    def shown(self, what: str, clock: Clock, now: float, line: Line) -> float:
        """Note and return the time that the function `what` gives at a line, when its clock truly reads `now`.

        Every reading passes through here, in its function's own unit. A date is in seconds since the epoch.
        """
        value: float | None = self._replay.next_value(ReadingKind.CLOCK, what, line)
        value = None if value is None else self._stretched(clock, value)
        source = source_name(ReadingKind.CLOCK, what, line)
        if value is None and clock.name not in self._leaps:
            value = self._later.get(source)
        if value is None:
            offsets = self._leaps if source in self._later else self._offsets
            value = now + type(now)(offsets.get(clock.name, 0) * clock.ticks_a_second)
        elif (offset := (value - now) / clock.ticks_a_second) > _SECONDS_IN_A_DAY:
            self._leaps[clock.name] = offset
            self._later.setdefault(source, value)
        else:
            self._offsets[clock.name] = offset
        note(ReadingKind.CLOCK, what, line, value)
        return value

    def _stretched(self, clock: Clock, value: float) -> float:
        """A replayed reading, as it would be if the run had been slower by the plan's factor."""
        if (factor := self._replay.plan.stretch) == 1:
            return value
        # The time that a process has used counts from nothing. Whole seconds keep the arithmetic exact.
        first = 0 if clock.name.endswith("_time") else int(value // clock.ticks_a_second)
        origin = self._origins.setdefault(clock.name, first) * clock.ticks_a_second
        return origin + factor * (value - origin)


def install(patches: Patches, replay: Replay) -> None:
    clocks = Clocks(replay)
    for name in _COUNTERS:
        patches.stand_in(time, name, partial(_count, clocks, f"time.{name}", Clock(name)))
        patches.stand_in(time, f"{name}_ns", partial(_count, clocks, f"time.{name}_ns", Clock(name, 10**9)))
    for name in _CALENDARS:
        patches.stand_in(time, name, partial(_calendar, clocks, name))
    for owner, name in ((datetime, "now"), (datetime, "utcnow"), (date, "today")):
        patches.class_method(owner, name, partial(_date, clocks, f"{owner.__name__}.{name}"))


def _count(clocks: Clocks, what: str, clock: Clock, read: Callable[..., float], /, *args: Any, **kwargs: Any) -> float:
    """Stand in for a function that gives a number, such as `time.monotonic`."""
    now, line = read(*args, **kwargs), _reading_line(stand_in_caller())
    if line is None:
        return now
    # The argument of `clock_gettime` picks one of several clocks.
    return clocks.shown(what, clock._replace(name=f"{clock.name} {args[0]}") if args else clock, now, line)


def _calendar(clocks: Clocks, name: str, convert: Callable[..., object], /, *args: Any, **kwargs: Any) -> object:
    """Stand in for a function that converts a moment, or else the present, such as `time.strftime`."""
    count, takes_seconds = _CALENDARS[name], name not in ("asctime", "strftime")
    reads_clock = not kwargs and (len(args) == count or (takes_seconds and len(args) == 1 and args[0] is None))
    if not reads_clock or (line := _reading_line(stand_in_caller())) is None:
        return convert(*args, **kwargs)
    seconds = clocks.shown(f"time.{name}", Clock(_WALL), _true_time(), line)
    return convert(*args[:count], seconds if takes_seconds else _localtime(seconds))


def _date(clocks: Clocks, what: str, read: Any, /, *args: Any, **kwargs: Any) -> date:
    """Stand in for `datetime.now`, `datetime.utcnow` or `date.today`, on their own class or any subclass."""
    # The true call checks the arguments, and raises or warns as it would.
    present: date = read(*args, **kwargs)
    if (line := _reading_line(stand_in_caller())) is None:
        return present
    seconds = clocks.shown(what, Clock(_WALL), _true_time(), line)
    if not isinstance(present, datetime):
        return type(present).fromtimestamp(seconds)
    moment = datetime.fromtimestamp(seconds, timezone.utc if what.endswith("utcnow") else present.tzinfo)
    fields = ("year", "month", "day", "hour", "minute", "second", "microsecond", "fold")
    return present.replace(**{field: getattr(moment, field) for field in fields})


def _reading_line(frame: FrameType | None) -> Line | None:
    """The user's line that reads a clock from this frame, or None if a library reads it for itself."""
    while frame is not None and _reads_for_its_caller(frame):
        frame = frame.f_back
    return users_line(frame)


def _reads_for_its_caller(frame: FrameType) -> bool:
    """Whether a frame is in a package for dates, or in the generated code that calls a dataclass's factories."""
    code = frame.f_code
    is_generated = code.co_filename == "<string>" and code.co_name == "__init__"
    return is_generated or str(frame.f_globals.get("__package__")).partition(".")[0] in _THIN_PACKAGES
