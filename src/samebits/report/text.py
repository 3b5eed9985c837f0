"""Turns text into what is safe to print. What comes from the user's files is never taken as markup or control codes."""

import re
from collections.abc import Sequence

from rich.console import Console, RenderableType
from rich.text import Text

# At this width nothing is wrapped, so that piped output can be searched.
UNWRAPPED = 10_000
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with escapes in place of control codes, changes of direction and lone surrogates."""
    return _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], text)


def plain_text(text: str, style: str = "") -> Text:
    """The text in one style, with nothing in it read as markup."""
    return Text(printable(text), style, overflow="fold")


def command_lines(heading: str, commands: Sequence[str]) -> str:
    """Commands under a heading, or nothing if there are none. They are never wrapped, so that they can be copied."""
    lines = [printable(command).replace("\n", "\\n") for command in commands]
    return "".join([f"\n{heading}\n", *(f"  {line}\n" for line in lines)]) if commands else ""


def printed(parts: Sequence[RenderableType], colour: bool, width: int = UNWRAPPED) -> str:
    """What a terminal is to be sent for these parts, one below another, with no trailing spaces."""
    console = Console(width=width, force_terminal=colour, color_system="standard" if colour else None, highlight=False)
    with console.capture() as captured:
        for part in parts:
            console.print(part)
    return "".join(line.rstrip() + "\n" for line in captured.get().splitlines())
