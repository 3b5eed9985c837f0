"""Pairs the files of two runs that have different names, as when each run makes a folder of its own."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from samebits.outputs.labels import Context
from samebits.outputs.lines import LineComparer
from samebits.outputs.masks import MARK, Masker

# A count, or an id with a digit in it, with what joins it to the name.
_VARYING = re.compile(rf"[-_ .(]*(?:{MARK.pattern}|(?=[A-Za-z]*\d)[A-Za-z0-9]{{8,}}|(?<![a-z])v\d+|\d+)\)?")
_COUNT = re.compile(r"[-_ .(]*v?(?<!\d)(?<!\d\.)(\d{1,6})(?!\d)\)?")
_RANDOM_LOOKING = re.compile(r"(?=[a-z]*\d)(?=\d*[a-z])[a-z0-9]{6,}", re.IGNORECASE)


class Pair(NamedTuple):
    """A file of each run that seem to be the same file."""

    first: str
    second: str
    # Whether the names differ by nothing but bookkeeping. If not, they differ by a count or a label, as results may.
    is_certain: bool


def paired(ours: Iterable[str], theirs: Iterable[str], comparer: LineComparer, runs_apart: int) -> list[Pair]:
    """Pair the paths that only one run wrote, and tell the comparer what was renamed.

    A count in a name may have gone up by one in each run since the first.
    """
    ours, theirs = set(ours), set(theirs)
    folders = [{folder for path in paths for folder in _folders_of(path)} for paths in (ours, theirs)]
    left = ours - theirs, theirs - ours
    pairs = []
    for shape in (_without_bookkeeping, _without_counts, _without_folders):
        groups = _grouped(left[0], comparer.first, shape), _grouped(left[1], comparer.second, shape)
        for key in groups[0].keys() & groups[1].keys():
            for a, b in zip(groups[0][key], groups[1][key], strict=False):
                # A folder that both runs use is no run's own, so moving a file from one to another is a result.
                is_moved = (_folders_of(a) - _folders_of(b)) & folders[1] or (
                    _folders_of(b) - _folders_of(a)
                ) & folders[0]
                if not is_moved and (pair := _as_pair(a, b, comparer, runs_apart)):
                    pairs.append(pair)
                    left[0].remove(a)
                    left[1].remove(b)
    return sorted(pairs)


def _folders_of(path: str) -> set[str]:
    return {path[:at] for at, character in enumerate(path) if character == os.sep}


def _without_bookkeeping(masked: str) -> str:
    return masked


def _without_counts(masked: str) -> str:
    return _VARYING.sub("", masked)


def _without_folders(masked: str) -> str:
    return f"{masked.count(os.sep)} {_without_counts(os.path.basename(masked))}"


def _grouped(paths: Iterable[str], masker: Masker, shape: Callable[[str], str]) -> dict[str, list[str]]:
    """The paths by their shapes. In a group they are in the order of their numbers."""
    groups = defaultdict(list)
    for path in sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)):
        groups[shape(masker.mask(path))].append(path)
    return groups


def _as_pair(a: str, b: str, comparer: LineComparer, runs_apart: int) -> Pair | None:
    # A date may span several folders.
    parts = list(zip(comparer.first.mask(a).split(os.sep), comparer.second.mask(b).split(os.sep), strict=False))
    is_certain, renamed = True, {}
    for number, (x, y) in enumerate(parts, 1):
        if x == y:
            continue
        findings = comparer.compare([(0, f"{x}\n")], [(0, f"{y}\n")], Context(""))
        if not findings.mismatches:
            continue
        if number < len(parts) and _differ_by_an_id(x, y):
            pass
        elif _is_next_count(x, y, runs_apart) or all(mismatch.claim for mismatch in findings.mismatches):
            is_certain = False
        else:
            return None
        # A bare count means something only after its folder.
        above = parts[number - 2] if y.isdecimal() and number > 1 else None
        renamed[os.path.join(above[1], y) if above else y] = os.path.join(above[0], x) if above else x
    comparer.renamed |= {theirs: ours for theirs, ours in renamed.items() if not theirs.isdecimal()}
    return Pair(a, b, is_certain)


def _differ_by_an_id(x: str, y: str) -> bool:
    ours, theirs = (re.split(r"[-_.]", name) for name in (x, y))
    differing = [word for a, b in zip(ours, theirs, strict=False) if a != b for word in (a, b)]
    # A random id may by chance have no digit, or no letter.
    is_random = any(map(_RANDOM_LOOKING.fullmatch, differing)) and len(set(map(len, differing))) == 1
    return len(ours) == len(theirs) and is_random


def _is_next_count(x: str, y: str, most: int) -> bool:
    """Whether `y` is `x` with one count raised or added, as in "version_1" after "version_0", or "exp2" after "exp"."""
    return any(
        x == y[: count.start()] + y[count.end() :] or x in _with_lower_count(y, count, most)
        for count in _COUNT.finditer(y)
    )


def _with_lower_count(name: str, count: re.Match[str], most: int) -> Iterator[str]:
    for lower in range(max(int(count[1]) - most, 0), int(count[1])):
        for digits in (str(lower), str(lower).zfill(len(count[1]))):
            yield name[: count.start(1)] + digits + name[count.end(1) :]
