"""Splits a line into words and numbers, and says which numbers are called times, rates or memory use.

A label is only a claim: a simulation's "mean waiting time" is a result. `check` tests the claim with a further run.
"""

import csv
import re
from functools import lru_cache

from samebits.outputs.output import Bookkeeping

_NUMBER = r"(?:(?<![\w.-])-)?(?:\d+(?:\.\d+)?|(?<![\w.])\.\d+)(?:[eE][-+]?\d+)?"
_AMOUNT = r"(?:\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)"
_SECONDS = r"(?:[mµμun]?s|m?sec(?:ond)?s?|(?:milli|micro|nano)seconds?|min(?:ute)?s?(?![ :=]*-?\d+\.)|hours?|hrs?|h)"
_TOKEN = re.compile(
    rf"""(?x)
      (?P<id> [0-9a-f]{{8}} (?:-[0-9a-f]{{4}}){{3}} -[0-9a-f]{{12}} )
    | (?P<time>
        (?: \d+:\d\d (?::\d\d)? (?:\.\d+)?
          | (?:\d+\ ?(?:h|m|min)\ ?)* {_AMOUNT} \ ? {_SECONDS} (?:/[a-z]+)? (?!\ ?=)
          | {_AMOUNT} \ ? [kMG]? \ ? [A-Za-z]* (?:/|\ per\ ) (?:s|sec|second)
          | {_AMOUNT} \ ? (?:fps|FPS|[GT]FLOPS)
        ) (?![A-Za-z0-9_]) )
    | (?P<memory> {_AMOUNT} \ ? [kKMGT]i?B \b )
    | (?P<digest> \#\d{{12,}} )
    | (?P<number> {_NUMBER} (?![A-Za-z0-9]) )
    | (?P<word> [^\W_]+ )
    | (?P<other> (?P<sign>\S) (?:(?<=[-=─━*])(?P=sign){{2,}})? )
    """
)
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_REACH = 200
_OPENING = ("[", ":", "(")
_CELLS = re.compile(r"\s*[,;\t|│┃]\s*|\s+")

_LABELS = {
    Bookkeeping.TIME: """time times timing timings timer timestamp timestamps runtime walltime wall clock elapsed
        duration durations took taken eta remaining latency latencies throughput speed speedup fps sps ips qps second
        seconds sec secs ms ns minutes hours dt tic toc uptime mfu""",
    Bookkeeping.MEMORY: "memory mem rss maxrss vms ram vram kb mb gb kib mib gib allocated utilization",
    Bookkeeping.PROCESS: "pid pids ppid tid process thread ident worker port",
}
_KINDS = {word: kind for kind, words in _LABELS.items() for word in words.split()}
# These may follow a label without changing what it says, as in "time per epoch".
_QUALIFIERS = frozenset(
    """total mean avg average std median min max sum peak last per s is was of for in at so far about now cost spent
    used usage use id delta start end stop epoch step iter iteration batch sample train training test val eval fit this
    list log history np float array tensor bytes cpu gpu p""".split()  # noqa: SIM905
)
_UNIT_KINDS = {"id": Bookkeeping.RUN_ID, "time": Bookkeeping.TIME, "memory": Bookkeeping.MEMORY}

Token = re.Match[str]


def tokens_of(line: str) -> list[Token]:
    """A line's words, numbers and signs. Spaces and the lengths of rules, which pad a table, are left out."""
    return list(_TOKEN.finditer(line))


def text_of(token: Token) -> str:
    return token["sign"] or token[0]


def is_numeric(token: Token) -> bool:
    return token.lastgroup in ("number", "digest")


@lru_cache(4096)
def kind_named(label: str) -> Bookkeeping | None:
    """The kind of bookkeeping that a name such as "epoch_time" or "Peak memory (MB):" stands for."""
    words = [word.lower() for word in _WORDS.findall(label)]
    if words[-2:] == ["per", "s"] or re.search(r"\w/s\b\W*$", label):
        return Bookkeeping.TIME
    return next((_KINDS.get(word) for word in reversed(words) if word not in _QUALIFIERS), None)


class Context:
    """What the lines before say of the numbers in a line: the heading of a table, or the key of a list."""

    def __init__(self, name: str) -> None:
        # A file of bare numbers has only its name to say what they are.
        self._opener = name
        self._heading = ""
        # The line that was last asked about, how far it has been read, and where its open lists began.
        self._line, self._read_to = "", 0
        self._open: list[int] = []

    def see(self, line: str) -> None:
        """Take in a line that has been dealt with."""
        if not _HAS_WORD.search(line):
            return
        if not _HAS_NUMBER.search(line):
            self._heading = line
        elif self._heading and not (_SEPARATOR.search(self._heading) or _is_row(_cells(line), _cells(self._heading))):
            self._heading = ""
        self._opener = line if line.rstrip().endswith(_OPENING) or line is self._heading else ""

    def kind_of(self, token: Token) -> Bookkeeping | None:
        """What a token is called, by its unit, the words before it, or its column."""
        if kind := _UNIT_KINDS.get(token.lastgroup or ""):
            return kind
        if not is_numeric(token):
            return None
        end = self._start_of_list(token)
        if own := _own_label(token.string[max(end - _REACH, 0) : end]):
            return kind_named(own) or self._kind_of_column(token)
        is_bare = not _HAS_WORD.search(token.string, 0, _REACH)
        is_list = is_bare and (self._opener.rstrip().endswith(_OPENING) or len(_cells(self._opener)) < 2)
        return self._kind_of_column(token) or (kind_named(self._opener) if is_list else None)

    def _start_of_list(self, token: Token) -> int:
        """Where the outermost list of numbers around a token opens, or else where the token starts."""
        line, at = token.string, token.start()
        if "[" not in line and "(" not in line:
            return at
        # A line's tokens come in order, so each part of a long list is read once.
        if line is not self._line or at < self._read_to:
            self._line, self._read_to, self._open = line, 0, []
        for part in _LIST_PARTS.finditer(line, self._read_to, at):
            if part[0].endswith(("[", "(")):
                self._open.append(part.start())
            elif part[0] in "])":
                del self._open[-1:]
            else:
                self._open.clear()
        self._read_to = at
        return self._open[0] if self._open else at

    def _kind_of_column(self, token: Token) -> Bookkeeping | None:
        if not self._heading or len(token.string) > 50 * len(self._heading):
            return None
        for separator in (separator for separator in ",\t;|" if separator in self._heading):
            names = _fields(self._heading, separator)
            if 1 < len(names) == len(_fields(token.string, separator)) and not _PROSE.search(self._heading):
                return kind_named(names[len(_fields(token.string[: token.end()], separator)) - 1])
        # Columns that are set apart by spaces are counted from the right, since a table's index has no heading.
        names, cells = _cells(self._heading), _cells(token.string)
        if not _is_row(cells, names):
            return None
        after = len(_cells(token.string[token.end() :]))
        return kind_named(names[-1 - after]) if after < len(names) else None


_SEPARATOR = re.compile(r"[,\t;|]")
_PROSE = re.compile(r"[a-z]+ [a-z]+, [a-z]+ [a-z]+|\.\.\.")
_HAS_WORD = re.compile(r"[A-Za-z]{2}")
_HAS_NUMBER = re.compile(r"(?<![\w.@])\d+(?![\w@])")
# A bracket, or anything else that cannot be part of a list of numbers.
_LIST_PARTS = re.compile(r"np\.float\d+\(|[\[\]()]|(?<!\d)e|[^-+\d.e,\s]")
# The words since the last number.
_SINCE_NUMBER = re.compile(r"(?:[^\d,;]|(?<=[A-Za-z\[])\d+|(?<=epoch |Epoch )\d+(?=: ?$)|(?<=step )\d+(?=: ?$))*$")


def _own_label(before: str) -> str:
    """The words in a line that belong to the number after `before`."""
    found = _SINCE_NUMBER.search(before)
    return found[0] if found and _WORDS.search(found[0]) else ""


def _is_row(cells: list[str], names: list[str]) -> bool:
    """Whether a line is a row of a table with these columns. A sentence may have as many words as the one above it."""
    numbers = sum(cell.lstrip("-.")[:1].isdecimal() for cell in cells)
    has_labels = any(cell.endswith((":", "=")) for cell in cells)
    return len(names) > 1 and 0 <= len(cells) - len(names) <= 1 and numbers > 1 and not has_labels


def _cells(line: str) -> list[str]:
    return [cell for cell in _CELLS.split(line) if cell]


@lru_cache(16)
def _fields(line: str, separator: str) -> list[str]:
    """The fields of a line of CSV, or none if it is no such line."""
    try:
        return next(csv.reader([line.rstrip("\r\n")], delimiter=separator))
    except csv.Error:
        return []
