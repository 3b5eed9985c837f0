"""Compares all that left two runs."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from samebits.outputs import ignoring, names, texts
from samebits.outputs.labels import Context
from samebits.outputs.lines import Findings, LineComparer, Mismatch
from samebits.outputs.masks import Masker
from samebits.outputs.output import STDOUT, Bookkeeping, Kind, Output, Outputs
from samebits.trace.reader import Site

# In place of a line's number: the output as a whole, its name, and the order of its lines.
_WHOLE, _NAME, _ORDER = -1, -2, -3
_MOST_HEADING_LINES, _MOST_SITES = 3, 500
_MOST_LINES_TO_SORT = 500_000


class Difference(NamedTuple):
    """A place where the outputs of two runs differ, which is not known to be bookkeeping."""

    # The first run's output, or the second's if the first has none.
    output: Output
    mismatch: Mismatch
    site: Site | None

    @property
    def key(self) -> tuple[str, int, int]:
        """What finds the same place when the first run is compared with another."""
        return self.output.title, self.mismatch.line, self.mismatch.token

    @property
    def is_of_whole(self) -> bool:
        """Whether it is in an output's existence, name or digest, and in no particular line."""
        return self.mismatch.line < 0


@dataclass
class Comparison:
    """How the outputs of two runs differ."""

    # The outputs that were compared, as the first run has them.
    compared: list[Output] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    # The names of the outputs in which each kind of bookkeeping differs, and of those that the user ignores.
    set_aside: dict[Bookkeeping, list[str]] = field(default_factory=lambda: defaultdict(list))
    ignored: list[str] = field(default_factory=list)
    # Files that changed during one run alone, and that another job may have written.
    unattributed: list[str] = field(default_factory=list)

    def excuse(self, output: Output, kinds: Iterable[Bookkeeping]) -> None:
        for kind in kinds:
            if output.name not in self.set_aside[kind][-1:]:
                self.set_aside[kind].append(output.name)


@dataclass(frozen=True)
class Rules:
    """What a comparison needs to know besides the outputs."""

    folder: str
    ignore: Sequence[str] = ()
    # Whether the script read a clock.
    may_be_timed: bool = False
    # How many runs after the first the second came, at most.
    runs_apart: int = 50

    def is_ignored(self, output: Output) -> bool:
        if not self.ignore or output.kind is Kind.STDOUT:
            return STDOUT in self.ignore
        if output.kind is Kind.VALUE:
            return ignoring.is_ignored_value(output.name.partition(" ")[0], self.ignore)
        return ignoring.is_ignored_path(output.name, self.ignore, self.folder)


def compare(first: Outputs, second: Outputs, rules: Rules) -> Comparison:
    """Compare each output of the first run with its counterpart. The second's files must still be as it left them."""
    return _Comparer(first, second, rules).run()


def _by_digest(a: Output, b: Output) -> Mismatch:
    lines = f"bytes with the hash {a.digest[:16]}", f"bytes with the hash {b.digest[:16]}"
    return Mismatch(_WHOLE, -1, lines, lines)


class _Comparer:
    def __init__(self, first: Outputs, second: Outputs, rules: Rules) -> None:
        self._first, self._second, self._rules = first, second, rules
        self._result = Comparison()
        is_partial = first.is_partial or second.is_partial
        maskers = Masker(first.circumstances), Masker(second.circumstances)
        self._lines = LineComparer(*maskers, rules.may_be_timed, is_partial)

    def run(self) -> Comparison:
        ours, theirs = self._by_title(self._first), self._by_title(self._second)
        files = ([item.name for item in items.values() if item.kind is Kind.FILE] for items in (ours, theirs))
        pairs = {
            pair.first: pair for pair in names.paired(next(files), next(files), self._lines, self._rules.runs_apart)
        }
        for title, a in ours.items():
            pair = pairs.get(a.name) if a.kind is Kind.FILE else None
            b = theirs.pop(f"file {pair.second}" if pair else title, None)
            if b is None:
                self._only_in_one(a, None)
                continue
            if pair and pair.is_certain:
                self._result.excuse(a, [Bookkeeping.RUN_ID])
            elif pair:
                self._add(a, Mismatch(_NAME, -1, (a.name, b.name), (a.name, b.name), Bookkeeping.RUN_ID, "name"))
            self._result.compared.append(a)
            if a.digest != b.digest:
                self._compare_contents(a, b)
        stems = {
            item.digest: os.path.basename(item.name).partition(".")[0]
            for item in self._result.compared
            if item.kind is Kind.FILE
        }
        for b in theirs.values():
            # A script may keep the last run's file under a longer name, before it writes that file anew.
            if b.kind is Kind.FILE and b.digest in stems and os.path.basename(b.name).startswith(stems[b.digest]):
                self._result.excuse(b, [Bookkeeping.EARLIER])
            else:
                self._only_in_one(None, b)
        return self._result

    def _by_title(self, run: Outputs) -> dict[str, Output]:
        found = {}
        for item in run.items:
            if not self._rules.is_ignored(item):
                found[item.title] = item
            elif run is self._first:
                self._result.ignored.append(item.name)
        return found

    def _add(self, output: Output, mismatch: Mismatch) -> None:
        site, line = output.site, (mismatch.lines[0] or mismatch.lines[1] or "").rstrip("\n")
        if output.kind is Kind.STDOUT:
            printed = (self._first if mismatch.lines[0] else self._second).printed
            # Only an early difference is ever shown, and a search for each would take quadratic time.
            is_shown = mismatch.is_final or len(self._result.differences) < _MOST_SITES
            site = texts.where_printed(line, printed) if is_shown else None
        self._result.differences.append(Difference(output, mismatch, site))

    def _only_in_one(self, a: Output | None, b: Output | None) -> None:
        output = a or b
        assert output is not None
        if not output.is_attributed:
            self._result.unattributed.append(output.name)
        elif not self._lines.is_partial:
            # A script may make a file only if it is not there, as it does a cache.
            claim = Bookkeeping.EARLIER if a and a.is_new else None
            lines = ("(written)" if a else None, "(written)" if b else None)
            self._add(output, Mismatch(_WHOLE, -1, lines, (lines[0] or "", lines[1] or ""), claim, "existence"))

    def _compare_contents(self, a: Output, b: Output) -> None:
        if set(a.masked) & set(b.masked):
            self._result.excuse(a, [Bookkeeping.ANY])
        elif a.content is not None and b.content is not None:
            knows_writers = a.kind is Kind.STDOUT and not (self._first.is_printed_cut or self._second.is_printed_cut)
            findings = self._compare_printed(a, b) if knows_writers and a.is_shared else self._compare_text(a, b)
            self._result.excuse(a, findings.set_aside)
            for mismatch in findings.mismatches:
                self._add(a, mismatch)
        elif not self._lines.is_partial:
            self._add(a, _by_digest(a, b))

    def _compare_text(self, a: Output, b: Output) -> Findings:
        ours, theirs = texts.lines_of(a, self._lines.first), texts.lines_of(b, self._lines.second)
        findings = self._lines.compare(self._kept(a, ours), self._kept(b, theirs), texts.context_of(a))
        if not all(mismatch.claim for mismatch in findings.mismatches) and (
            better := next(self._other_readings(a, b), None)
        ):
            unexplained = [sum(not mismatch.claim for mismatch in found.mismatches) for found in (findings, better)]
            findings = better if findings.is_final or unexplained[1] < unexplained[0] else findings
        if ours.has_bars or theirs.has_bars:
            findings.set_aside.add(Bookkeeping.PROGRESS)
        is_explained = findings.mismatches or findings.set_aside or self._lines.is_partial
        if is_explained or (a.kind is Kind.VALUE and self._rules.ignore):
            return findings
        if texts.is_packed(a):
            return Findings([], {Bookkeeping.PACKING})
        # Nothing accounts for the difference in the bytes.
        return Findings([findings.padding or _by_digest(a, b)])

    def _kept(self, output: Output, lines: Iterable[str]) -> Iterator[tuple[int, str]]:
        """The lines with their numbers, but for those of the parts of a variable that the user ignores."""
        patterns = self._rules.ignore if output.kind is Kind.VALUE else ()
        for number, line in enumerate(lines):
            if not (patterns and ignoring.is_ignored_value(line.partition(" = ")[0], patterns)):
                yield number, line

    def _other_readings(self, a: Output, b: Output) -> Iterator[Findings]:
        """Yield the comparison of two files as logs that are shared or appended to, if they agree as such."""
        # The run that makes a log gives it a heading, and the next only adds to it.
        has_heading = a.heading is None and b.heading is not None
        may_be_shared = a.is_shared or (a.kind is Kind.FILE and self._first.has_workers and not texts.is_packed(a))
        if not (has_heading or may_be_shared):
            return
        ours, theirs = (
            list(islice(enumerate(texts.lines_of(item, masker)), _MOST_LINES_TO_SORT))
            for item, masker in ((a, self._lines.first), (b, self._lines.second))
        )
        extra = len(ours) - len(theirs) if has_heading else 0
        if _MOST_LINES_TO_SORT in (len(ours), len(theirs)) or not 0 <= extra <= _MOST_HEADING_LINES:
            return
        ours = ours[extra:]
        if extra and not (findings := self._lines.compare(ours, theirs, texts.context_of(b))).is_final:
            findings.set_aside.add(Bookkeeping.EARLIER)
            yield findings
        if may_be_shared:
            ours, theirs = (
                texts.in_fixed_order(ours, self._lines.first),
                texts.in_fixed_order(theirs, self._lines.second),
            )
            findings = self._lines.compare(ours, theirs, texts.context_of(b, with_first_line=True))
            if findings.is_final:
                return
            if a.is_shared:
                findings.set_aside.add(Bookkeeping.ORDER)
            else:
                lines = ("(these lines)", "(the same lines, in another order)")
                findings.mismatches.insert(0, Mismatch(_ORDER, -1, lines, ("", b.digest), Bookkeeping.ORDER, "order"))
            yield findings

    def _compare_printed(self, a: Output, b: Output) -> Findings:
        """Compare what several writers printed: each one's own lines in order, and any others as a set."""
        ours = texts.by_writer(self._first.printed, self._lines.first)
        theirs = texts.by_writer(self._second.printed, self._lines.second)
        findings = self._lines.compare(ours, theirs, Context(""))
        findings.set_aside.add(Bookkeeping.ORDER)
        if findings.is_final or (self._first.is_all_printed and self._second.is_all_printed):
            return findings
        return self._compare_text(a, b)
