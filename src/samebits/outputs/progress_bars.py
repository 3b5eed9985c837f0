"""Takes progress bars out of text. How often a bar is drawn depends on the clock."""

import re
from collections.abc import Iterable, Iterator

# Text that only moves the cursor or sets a colour.
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x08+")
# A bar of tqdm's, with its description. What follows its bracket was printed by someone else.
_TQDM = re.compile(r"^.*?(?:%\|[^|]*\| *\S+|\d[a-zA-Z]*|\| *\| *\S+) +\[\d+(?::\d\d)+(?:<[\d:?]+)?, [^\]]*/[^\]]*\]\s*")
# A bar of Rich's, which Lightning draws too. Keras puts its counts first, and its last line holds results.
_RICH = re.compile(r"^.*[━╸╺]{8} +(?:\d+/[\d?-]+|\d+%).*\s*")
_LOOKS_LIKE_PROGRESS = re.compile(r"\d ?%|\d/\d|\d/Unknown|[█━]|\[[=>.#\s-]{5,}\]|\bETA\b")


class WithoutBars:
    """The lines of a text, without its bars. `has_bars` says whether any has been left out so far."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = lines
        self.has_bars = False

    def __iter__(self) -> Iterator[str]:
        for line in self._lines:
            if "\r" in line or "\x08" in line or "[0" in line or "it/s" in line or "s/it" in line or "━" in line:
                yield from self._what_stays(line)
            # Nested bars move down the screen by empty lines.
            elif not self.has_bars or line.strip():
                yield line

    def _what_stays(self, line: str) -> Iterator[str]:
        *overwritten, last = re.split(r"[\r\x08]+(?!\n)", line)
        if overwritten and not last:
            # The text ends here, so nothing overwrites its last piece.
            last = overwritten.pop()
        for piece, is_overwritten in [*((piece, True) for piece in overwritten), (last, False)]:
            plain = _CONTROL.sub("", piece)
            rest = _RICH.sub("", _TQDM.sub("", plain))
            if rest != plain or (is_overwritten and _LOOKS_LIKE_PROGRESS.search(plain)):
                self.has_bars = True
                piece = rest if rest != plain else ""
            if _CONTROL.sub("", piece).strip() or not (self.has_bars or overwritten):
                yield piece
