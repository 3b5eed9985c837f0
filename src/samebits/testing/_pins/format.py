"""A pin and its text. Users keep pins in git, so tests/data holds a sample of each format."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import xxhash

FORMAT = 1
# The digits of a mark, and how many of them a parameter's mark and a step's mark have.
DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_"
PARAMETER_MARK, STEP_MARK = 2, 6

_HEADING = "# A samebits pin. Do not edit or merge it: `pytest --samebits-update` writes it again."
_MERGE_MARKERS = ("<<<<<<<", "=======", ">>>>>>>")


class Parameter(NamedTuple):
    """What is kept of a trained array: its type and shape, and its digests before its first step and at the end."""

    kind: str
    start: str
    end: str


class Steps(NamedTuple):
    """Some consecutive steps, counted from 0. The digest says whether a run has changed, and the marks say where."""

    first: int
    last: int
    # These two cover every step from the run's first to `last`.
    digest: str
    parameter_marks: str
    # One for each of these steps, or none at all late in a long run.
    step_marks: str


class Value(NamedTuple):
    """What is kept of a result or a buffer. `shown` is the number itself, or else a type and shape."""

    shown: str
    digest: str


@dataclass
class Pin:
    """What a run did. Two pins are equal if their runs had the same bits."""

    arithmetic: int
    parameters: dict[str, Parameter] = field(default_factory=dict)
    steps: list[Steps] = field(default_factory=list)
    values: dict[str, Value] = field(default_factory=dict)
    # The frameworks' releases, and the reasons why the pin may not hold elsewhere.
    made_with: str = field(default="", compare=False)
    warnings: list[str] = field(default_factory=list, compare=False)

    @property
    def step_count(self) -> int:
        return self.steps[-1].last + 1 if self.steps else 0


class UnreadablePinError(ValueError):
    """A text is no pin that can be used. The message goes on from the file's name."""


class NewerPinError(UnreadablePinError):
    """A pin has a later format than ours."""


def one_line(text: str) -> str:
    """Return a name or a message as it can stand in a pin: what is not printable is escaped."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text).strip()


def to_text(pin: Pin) -> str:
    compared = _compared_lines(pin)
    remarks = [f"made-with {pin.made_with}"] if pin.made_with else []
    remarks += [f"warning {one_line(text)}" for text in pin.warnings]
    return "\n".join([_HEADING, f"format {FORMAT}", *remarks, *compared, f"checksum {_checksum(compared)}", ""])


def from_text(text: str) -> Pin:
    """Read a pin. Comments, empty lines and spaces at the ends of lines do not matter."""
    numbered = [(number, line.strip()) for number, line in enumerate(text.splitlines(), 1)]
    lines = [(number, line) for number, line in numbered if line and not line.startswith("#")]
    if marker := next((number for number, line in lines if line.startswith(_MERGE_MARKERS)), None):
        raise UnreadablePinError(f"has a merge conflict at line {marker}")
    if not (found := re.fullmatch(r"format ([1-9][0-9]{0,8})", lines[0][1] if lines else "")):
        raise UnreadablePinError("is damaged: it does not begin with its format")
    if int(found[1]) > FORMAT:
        raise NewerPinError(f"has format {found[1]}, from a newer samebits; this one reads up to {FORMAT}")
    pin = Pin(arithmetic=0)
    kind, _, checksum = lines[-1][1].partition(" ")
    if kind != "checksum":
        raise UnreadablePinError("is damaged: it does not end with its checksum")
    for number, line in lines[1:-1]:
        try:
            _add_line(pin, line)
        except (ValueError, TypeError):
            raise UnreadablePinError(f"is damaged: line {number} cannot be read") from None
    if checksum != _checksum(_compared_lines(pin)):
        raise UnreadablePinError("is damaged: its checksum is wrong, as after an edit or a merge")
    return pin


def _compared_lines(pin: Pin) -> list[str]:
    return [
        f"arithmetic {pin.arithmetic}",
        *(f"parameter {name} {' '.join(parameter)}" for name, parameter in pin.parameters.items()),
        *(f"step {_span(steps)} {' '.join(steps[2:])}".rstrip() for steps in pin.steps),
        *(f"value {name} {' '.join(value)}" for name, value in pin.values.items()),
    ]


def _span(steps: Steps) -> str:
    return str(steps.last) if steps.first == steps.last else f"{steps.first}-{steps.last}"


def _checksum(lines: list[str]) -> str:
    return xxhash.xxh3_64_hexdigest("\n".join(lines).encode())


def _add_line(pin: Pin, line: str) -> None:
    kind, _, rest = line.partition(" ")
    if kind == "arithmetic":
        pin.arithmetic = int(rest)
    elif kind == "made-with":
        pin.made_with = rest
    elif kind == "warning":
        pin.warnings.append(rest)
    elif kind == "parameter":
        name, *fields = rest.rsplit(" ", 3)
        pin.parameters[name] = Parameter(*fields)
    elif kind == "value":
        name, *fields = rest.rsplit(" ", 2)
        pin.values[name] = Value(*fields)
    elif kind == "step":
        span, digest, parameter_marks, *step_marks = rest.split(" ", 3)
        first, _, last = span.partition("-")
        pin.steps.append(Steps(int(first), int(last or first), digest, parameter_marks, "".join(step_marks)))
    else:
        raise ValueError(kind)
