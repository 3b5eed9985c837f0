"""Blanks out the bookkeeping in a line that is known for certain, by its value or by a shape that no result has."""

import re
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property

from samebits.outputs.output import Bookkeeping, Circumstances

# Each kind is replaced by one character of Unicode's private area.
MARKS = {kind: chr(0xE000 + number) for number, kind in enumerate(Bookkeeping)}
MARK = re.compile(f"[{''.join(MARKS.values())}]")

_MOST_MINUTES = 240
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_TEMPORARY_LENGTH = 8
_MOST_CHANCE = 1e-3
# How many units of a number make a second.
_UNITS = (1, 1e3, 1e6, 1e9)

_SHAPES = [
    (Bookkeeping.ADDRESS, r"(?<= at )0x[0-9a-fA-F]{6,16}\b"),
    # What `id()` gives, as in a Keras model's "shared_object_id".
    (Bookkeeping.ADDRESS, r"(?<=object_id\": )\d{9,16}\b"),
    (Bookkeeping.RUN_ID, r"\bv_num[=:] ?[\w.]+"),
    # The names that `mktemp` makes in a shell.
    (Bookkeeping.TEMPORARY, r"(?<=/tmp\.)[A-Za-z0-9]{10}\b"),
    (Bookkeeping.PROCESS, r"\b(?:Thread|ThreadPoolExecutor|\w*Process|\w*PoolWorker)-\d+(?:[_:]\d+)*"),
    (Bookkeeping.PROCESS, r"\b(?:localhost|127\.0\.0\.1):\d{5}\b"),
    # pandas names a styled table after the start of a UUID.
    (Bookkeeping.RUN_ID, r'(?<=["#]T_)[0-9a-f]{5}(?![0-9a-z])'),
    # Matplotlib salts the ids in an SVG file with a UUID.
    (Bookkeeping.RUN_ID, r'(?:(?<=id=")|(?<=href="#)|(?<=url\(#))(?:[pmh]|image|C\w+_)[0-9a-f]{10}\b'),
]
_COMPILED_SHAPES = [(kind, re.compile(shape)) for kind, shape in _SHAPES]
_RUN_ID = re.compile(
    r"""(?ix)
    ( (?<![a-z]) (?:run|job|exp|experiment|session) [ _-]? (?:id|name|uuid) ["']? \]? \s* [:=]? \s* ["']? ) [\w-]{4,}
    | ( (?<![a-z]) (?:run|job|exp|experiment|session) [ _-] ) (?=[a-z]*\d) [a-z0-9]{6,} (?![\w.]\d)
    """
)
# The variables that we ourselves set anew for each run, as a script that logs its environment shows them.
_OUR_VARIABLE = re.compile(
    r"""((?:SAMEBITS_\w+|PYTHONHASHSEED)["']?\]?\s*[:=]?\s*)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\d+|\{.*\}|/\S*)"""
)
_HEX = re.compile(r"[0-9a-f]{6,}(?:-[0-9a-f]{1,12}){0,4}")
_NAME = re.compile(rf"[a-z0-9_]{{{_TEMPORARY_LENGTH},}}")


class Masker:
    """Knows the bookkeeping of one run."""

    def __init__(self, circumstances: Circumstances) -> None:
        self._run = circumstances
        self._uuids = " ".join(circumstances.uuids)

    @cached_property
    def dates(self) -> re.Pattern[str]:
        return re.compile(_dates_pattern(self._run.wall))

    def mask(self, line: str) -> str:
        """The line with a mark in place of each date, temporary name, run id and address."""
        if "SAMEBITS_" in line or "PYTHONHASHSEED" in line:
            line = _OUR_VARIABLE.sub(lambda found: found[1] + MARKS[Bookkeeping.RUN_ID], line)
        if self._run.temporary_names:
            line = _NAME.sub(self._mask_temporary, line)
        if self._uuids:
            line = _HEX.sub(self._mask_uuid, line)
        line = self.dates.sub(MARKS[Bookkeeping.DATE], line)
        for kind, shape in _COMPILED_SHAPES:
            line = shape.sub(MARKS[kind], line)
        return _RUN_ID.sub(lambda found: (found[1] or found[2]) + MARKS[Bookkeeping.RUN_ID], line)

    def kind_of_number(self, text: str) -> Bookkeeping | None:
        """What a number is, if it is one of the run's process ids or a moment during the run.

        A result may be such a number by chance in one run, but hardly in both.
        """
        if text.isdecimal() and len(text) < 20 and int(text) in self._run.pids:
            return Bookkeeping.PROCESS
        value = float(text)
        if any(began - 1 <= value / unit <= ended + 1 for began, ended in self._run.wall for unit in _UNITS):
            return Bookkeeping.DATE
        # A small count could pass for the seconds since the machine started.
        units = (1, 1e9) if len(text) > 8 else ()
        is_moment = any(began <= value / unit <= ended for began, ended in self._run.monotonic for unit in units)
        return Bookkeeping.TIME if is_moment or self._is_duration(text) else None

    def _is_duration(self, text: str) -> bool:
        """Whether a number is the time between two of the script's clock readings, to too many digits for chance."""
        durations = self._run.durations
        if not durations or "e" in text.lower():
            return False
        for unit in _UNITS:
            value = float(text) / unit
            error = max(10.0 ** -len(text.partition(".")[2]) / unit, value * 1e-15)
            at = bisect_left(durations, value - error)
            if at < len(durations) and durations[at] <= value + error:
                rivals = bisect_left(durations, 2 * value) - bisect_left(durations, value / 2)
                return rivals * error < _MOST_CHANCE * value
        return False

    def _mask_temporary(self, found: re.Match[str]) -> str:
        word = found[0]
        for at in range(len(word) - _TEMPORARY_LENGTH + 1):
            if word[at : at + _TEMPORARY_LENGTH] in self._run.temporary_names:
                return word[:at] + MARKS[Bookkeeping.TEMPORARY] + word[at + _TEMPORARY_LENGTH :]
        return word

    def _mask_uuid(self, found: re.Match[str]) -> str:
        """Mask a UUID or a piece of one, also where it is joined to a date or a count by a dash."""
        if found[0].replace("-", "") in self._uuids:
            return MARKS[Bookkeeping.RUN_ID]
        parts = found[0].split("-")
        return "-".join(MARKS[Bookkeeping.RUN_ID] if len(part) >= 6 and part in self._uuids else part for part in parts)


def _dates_pattern(spans: list[tuple[float, float]]) -> str:
    """A pattern for the usual ways to write a moment during a run, in local time or UTC. No other date matches."""
    zones: tuple[Callable[[float], time.struct_time], ...] = (time.localtime, time.gmtime)
    step = 60 if sum(ended - began for began, ended in spans) < 60 * _MOST_MINUTES else 3600
    times = [at for began, ended in spans for at in [*range(int(began) - 1, int(ended), step), ended + 1]]
    moments = [zone(at) for at in times for zone in zones]
    days = "|".join(sorted({way for moment in moments for way in _ways_to_write_day(moment)}, key=len, reverse=True))
    hours = "|".join(
        {f"{hour:02}|{hour}" for moment in moments for hour in (moment.tm_hour, moment.tm_hour % 12 or 12)}
    )
    minutes = "|".join({f"{moment.tm_min:02}" for moment in moments}) if step == 60 else r"[0-5]\d"
    # After a comma, digits may as well be the next column.
    fraction = r"(?:\.\d{1,9}|,\d{3}(?=[ \]:|]))?"
    with_colons = rf"(?:{hours}):(?:{minutes})(?::[0-6]\d{fraction})?"
    joined = rf"(?:{hours})[-_.h]?(?:{minutes})(?:[-_.m]?[0-6]\d(?:[-_.]?\d{{6}})?)?"
    spaced = rf"(?:{hours})[-_.](?:{minutes})(?:[-_.][0-6]\d)?"
    after_day = rf"(?:(?:,? +|[T_/@-]){with_colons}|[T_/-]{{0,2}}{joined}| {spaced})?"
    alone = rf"(?<!:)(?:{hours}):(?:{minutes}):[0-6]\d{fraction}"
    return rf"(?<!\d)(?<!\d\.)(?:{_WEEKDAY}(?:{days}){after_day}|{alone})(?!\d)"


def _ways_to_write_day(moment: time.struct_time) -> Iterator[str]:
    year, month, day = moment.tm_year, f"{moment.tm_mon:02}", f"{moment.tm_mday:02}"
    name = f"(?:{_MONTHS[moment.tm_mon - 1]}|{_MONTHS[moment.tm_mon - 1][:3]})"
    yield rf"{year}[-/_.]?{month}[-/_.]?{day}"
    yield rf"(?:{month}[-/_.]{day}|{day}[-/_.]{month})[-/_.](?:{year}|{year % 100})"
    # Without its year, a day is known only by the time that follows it.
    yield rf"(?:{year % 100}[-/_]?)?{month}[-/_]?{day}(?=[ _-]\d\d[-:_]?\d\d)"
    yield rf"{name}[ _-]{{0,2}}0?{moment.tm_mday}(?:,? {year})?"
    yield rf"0?{moment.tm_mday}[ /-]{name}[ /-]{year}"
