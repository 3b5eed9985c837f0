"""Compares two runs' versions of a text, word by word."""

import copy
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from samebits.outputs import labels
from samebits.outputs.labels import Context, Token
from samebits.outputs.masks import MARKS, Masker
from samebits.outputs.output import Bookkeeping

# So many samples of one labelled number are enough to test its label.
_MOST_SAMPLES = 20
_MOST_UNEXPLAINED = 200_000
_KINDS_BY_MARK = {mark: kind for kind, mark in MARKS.items()}

# A line, after its place in the first run's text.
Numbered = tuple[int, str]


class Mismatch(NamedTuple):
    """A place where two texts differ, which is not known to be bookkeeping."""

    line: int
    # The number of the token, or -1 if the lines differ by more than their numbers.
    token: int
    # Each run's line, or None if its text has ended.
    lines: tuple[str | None, str | None]
    # Each run's token, or its whole line without the bookkeeping.
    values: tuple[str, str]
    # What its label claims that it is.
    claim: Bookkeeping | None = None
    # What it has in common with the same number in other lines.
    pattern: str = ""

    @property
    def is_final(self) -> bool:
        """Whether nothing can show it to be bookkeeping."""
        return self.claim is None and self.token < 0


@dataclass
class Findings:
    """How two texts differ. Nothing is looked at after a mismatch that is final."""

    mismatches: list[Mismatch] = field(default_factory=list)
    set_aside: set[Bookkeeping] = field(default_factory=set)
    # The first lines that differ in their padding alone, as a table's do when its numbers change their widths.
    padding: Mismatch | None = None

    @property
    def is_final(self) -> bool:
        return bool(self.mismatches) and self.mismatches[-1].is_final


@dataclass
class LineComparer:
    """Compares the texts of two particular runs."""

    first: Masker
    second: Masker
    # Whether the script read a clock, without which a number that has no label is no elapsed time.
    may_be_timed: bool
    # Whether a text may stop short, even in the middle of a line.
    is_partial: bool = False
    # The names that the second run gave its files and folders, each with the first run's.
    renamed: dict[str, str] = field(default_factory=dict)

    def compare(self, first: Iterable[Numbered], second: Iterable[Numbered], context: Context) -> Findings:
        findings, samples, number = Findings(), Counter[str](), -1
        for ours, theirs in zip_longest(first, second):
            number, a, b = ours[0] if ours else number + 1, ours and ours[1], theirs and theirs[1]
            if a != b:
                if self.is_partial and not (a and b and a.endswith("\n") and b.endswith("\n")):
                    break
                for mismatch in self._mismatches(number, a, b, context, findings):
                    samples[mismatch.pattern] += 1
                    if not mismatch.claim or samples[mismatch.pattern] <= _MOST_SAMPLES:
                        findings.mismatches.append(mismatch)
                if len(findings.mismatches) > _MOST_UNEXPLAINED:
                    findings.mismatches.append(Mismatch(number, -1, (a, b), (a or "", b or "")))
                if findings.is_final:
                    break
            context.see(a or "")
        return findings

    def as_first_run_names(self, line: str) -> str:
        """A line of the second run's, with its files and folders called as in the first."""
        for theirs, ours in self.renamed.items():
            if theirs in line:
                line = re.sub(rf"(?<![^\W_]){re.escape(theirs)}(?![^\W_])", ours.replace("\\", r"\\"), line)
        return line

    def _mismatches(
        self, number: int, a: str | None, b: str | None, context: Context, findings: Findings
    ) -> list[Mismatch]:
        """What remains of the difference between two lines, after what is certain has been set aside."""
        if a is None or b is None:
            return [Mismatch(number, -1, (a, b), (self.first.mask(a or ""), self.second.mask(b or "")))]
        ours, theirs = self.first.mask(a), self.second.mask(b)
        if ours != theirs and (renamed := self.as_first_run_names(b)) != b:
            findings.set_aside.add(Bookkeeping.RUN_ID)
            theirs = self.second.mask(self.first.mask(renamed))
        final = partial(self._final, number, a, b, (ours, theirs), context)
        certain = {kind for mark, kind in _KINDS_BY_MARK.items() if mark in ours and mark not in a}
        found = []
        if ours != theirs:
            x, y = labels.tokens_of(ours), labels.tokens_of(theirs)
            if len(x) != len(y):
                return [final()]
            differing = [at for at in range(len(x)) if labels.text_of(x[at]) != labels.text_of(y[at])]
            if not differing:
                if not _is_padded(ours + theirs):
                    return [final()]
                findings.padding = findings.padding or final()
            pattern = "".join(token[0] for token in x if token.lastgroup == "word")
            for at in differing:
                if kind := self._kind_by_value(x[at], y[at]):
                    certain.add(kind)
                    continue
                claim = context.kind_of(x[at]) if x[at].lastgroup == y[at].lastgroup else None
                if not (claim or (self.may_be_timed and x[at].lastgroup == y[at].lastgroup == "number")):
                    return [final()]
                found.append(Mismatch(number, at, (a, b), (x[at][0], y[at][0]), claim, f"{at} {pattern}"))
        findings.set_aside |= certain
        return found

    def _final(self, number: int, a: str, b: str, masked: tuple[str, str], context: Context) -> Mismatch:
        """A mismatch of whole lines. Its values are the same in all runs that differ only in their bookkeeping."""
        x, y = (
            next(masked_lines([line], masker, copy.deepcopy(context), by_value=True))
            for line, masker in zip(masked, (self.first, self.second), strict=True)
        )
        return Mismatch(number, -1, (a, b), (x, y) if x != y else masked)

    def _kind_by_value(self, a: Token, b: Token) -> Bookkeeping | None:
        if not a.lastgroup == b.lastgroup == "number":
            return None
        # The names of TensorBoard's files join a process id to a count with a point.
        for x, y in ((a[0], b[0]), (a[0].removesuffix(_tail(b[0])), b[0].removesuffix(_tail(a[0])))):
            if (kind := self.first.kind_of_number(x)) and kind is self.second.kind_of_number(y):
                return kind
        return None


def _tail(number: str) -> str:
    """A number's point and what follows it, if digits come before."""
    return number[number.find(".") :] if number.lstrip("-").find(".") > 0 else ""


def _is_padded(line: str) -> bool:
    return bool(re.search(r"  |[-=─━]{3}", line))


def masked_lines(lines: Iterable[str], masker: Masker, context: Context, by_value: bool) -> Iterator[str]:
    """The lines with all that may be bookkeeping blanked out, for when the other run's text is not at hand.

    With `by_value`, that includes each number that is one of the run's process ids or monotonic times. A result may be
    one by chance, and would then be blanked out in one run alone.
    """
    for line in lines:
        words = []
        for token in labels.tokens_of(masker.mask(line)):
            known = masker.kind_of_number(token[0].partition(".")[0] or "0") if token.lastgroup == "number" else None
            if token.lastgroup == "number" and by_value:
                known = known or masker.kind_of_number(token[0])
            is_blank = known is Bookkeeping.DATE or (known and by_value) or context.kind_of(token)
            words.append(MARKS[Bookkeeping.ANY] if is_blank else labels.text_of(token))
        context.see(line)
        yield " ".join(words)
