"""Finds the first of the user's lines whose result differs, from what each line read and left in two reruns.

It starts where the difference showed, and goes back along the values that differ, so a harmless difference elsewhere
is not blamed.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from samebits.base.user_line import source_of
from samebits.outputs.output import VALUE_PREFIX
from samebits.trace.reader import Site


class FirstLine(NamedTuple):
    """The line where a difference began, and what is known of it."""

    site: Site
    library: str | None
    has_equal_inputs: bool
    # Whether its results hold the same items in both runs, in another order.
    is_reordered: bool
    # The thread or task that ran it.
    writer: str


class _Effect(NamedTuple):
    """One pass through a statement. The hashes are by variable, and `after` has only those that it changed."""

    writer: str
    line: list[Any]
    began: int
    ended: int
    before: dict[str, int]
    after: dict[str, int]
    unordered: dict[str, int]
    library: str | None


class _Differing(NamedTuple):
    """A pass that differs between the runs, with the names of what it read and of what it left that differ."""

    ours: _Effect
    theirs: _Effect
    inputs: list[str]
    results: list[str]


def find(first: list[list[Any]], second: list[list[Any]], shown_at: Site | None, output: str) -> FirstLine | None:
    """The line that led to a difference in `output` at `shown_at`, from two reruns' notes on their lines."""
    ours, theirs = _numbered(first), _numbered(second)
    passes = sorted(filter(None, (_if_differing(a, theirs.get(key)) for key, a in ours.items())), key=_end)
    if not passes:
        return _where_paths_part(list(ours.values()), list(theirs.values()))
    producers = [found for found in passes if found.results]
    ends, by_digest = [_end(found) for found in producers], defaultdict(list)
    for found in producers:
        for name in found.results:
            by_digest[found.ours.after.get(name)].append(found)

    def latest(candidates: list[_Differing], until: int) -> _Differing | None:
        at = bisect_left(ends, until) if candidates is producers else bisect_left(candidates, until, key=_end)
        return candidates[at - 1] if at else None

    def inside(effect: _Effect) -> _Differing | None:
        """The statement may have called a function of the user's, or waited for a thread."""
        inner = latest(producers, effect.ended)
        return inner if inner and inner.ours.began >= effect.began else None

    current = _start(passes, shown_at, output)
    while True:
        effect = current.ours
        if current.inputs:
            known = filter(None, (latest(by_digest[effect.before.get(name)], effect.began) for name in current.inputs))
            # A value may also have changed under another name, or in another thread.
            earlier = min(known, key=_end, default=None) or latest(producers, effect.began)
        else:
            earlier = inside(effect)
        if earlier is None:
            break
        current = earlier
    if not current.inputs:
        sources = [found for found in producers if not found.inputs and not inside(found.ours)]
        current = _topmost(current, sources, passes)
    effect = current.ours
    is_reordered = bool(current.results) and all(
        effect.unordered.get(name) and effect.unordered[name] == current.theirs.unordered.get(name)
        for name in current.results
    )
    return FirstLine(_site_of(effect), effect.library, not current.inputs, is_reordered, effect.writer)


def _numbered(notes: list[list[Any]]) -> dict[tuple[object, ...], _Effect]:
    """Each pass, by its writer, its line, and how many passes came before it there."""
    counts, found = Counter[tuple[object, ...]](), {}
    for effect in (_Effect(*note) for note in notes):
        place = effect.writer, *effect.line
        counts[place] += 1
        found[(*place, counts[place])] = effect
    return found


def _if_differing(a: _Effect, b: _Effect | None) -> _Differing | None:
    if b is None:
        return None
    inputs = [name for name in a.before | b.before if a.before.get(name) != b.before.get(name)]
    ours, theirs = a.before | a.after, b.before | b.after
    results = [name for name in a.after | b.after if ours.get(name) != theirs.get(name)]
    return _Differing(a, b, inputs, results) if inputs or results else None


def _end(found: _Differing) -> int:
    return found.ours.ended


def _start(passes: list[_Differing], shown_at: Site | None, output: str) -> _Differing:
    """The pass in which the difference showed, or else the last that differs."""
    if output.startswith(VALUE_PREFIX):
        name = output.removeprefix(VALUE_PREFIX).partition(" ")[0]
        there = [found for found in passes if name in found.results][-1:]
    else:
        # A statement is known by its first line, and an op by its own.
        near = [found for found in passes if shown_at and found.ours.line[0] == shown_at.file]
        there = [found for found in near if shown_at and found.ours.line[1] == shown_at.line]
        if not there and shown_at:
            there = [found for found in near if 0 < found.ours.line[1] - shown_at.line <= 3]
    return there[0] if there else passes[-1]


def _topmost(source: _Differing, sources: list[_Differing], passes: list[_Differing]) -> _Differing:
    """Go up a loop to the first line that feeds this one, and where the same library also makes a difference anew.

    A draw with few outcomes, such as a coin's, often agrees in the first passes. So which line differs first is luck.
    """
    (file, line), library = source.ours.line, source.ours.library
    read = {name for found in passes if found.ours.line == source.ours.line for name in found.inputs}
    for found in sources:
        is_above = found.ours.line[0] == file and found.ours.line[1] < line
        if is_above and found.ours.library == library and read.intersection(found.results):
            return _topmost(found, sources, passes)
    return source


def _where_paths_part(ours: list[_Effect], theirs: list[_Effect]) -> FirstLine | None:
    """The last statement that both runs' main threads ran before they took different branches."""
    a, b = ([effect for effect in effects if effect.writer == "main"] for effects in (ours, theirs))
    shared = next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x.line != y.line), 0)
    return FirstLine(_site_of(a[shared - 1]), None, False, False, "main") if shared else None


def _site_of(effect: _Effect) -> Site:
    file, line = effect.line
    return Site(file, line, source_of(file, line).strip()[:500])
