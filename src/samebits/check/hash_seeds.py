"""Chooses a later run's PYTHONHASHSEED, so that the sets which the first run went through come out in another order.

Any two seeds give a set of two strings the same order half of the time. A set keeps each item in the slot that the low
bits of its hash name, unless that is taken, and is gone through slot by slot. So a seed foretells its order.
"""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from samebits.check.string_hashes import ALGORITHMS, hash_of
from samebits.launch.plans import new_hash_seed
from samebits.launch.runs import Run
from samebits.trace.format import ReadingKind
from samebits.trace.reader import Trace

# How many seeds are tried for one that reorders a set at each of the user's lines. That is enough for about ten pairs.
_MOST_TRIES = 20_000
# How many are tried for all the other wishes.
_TRIES_A_SECOND, _FEWEST_TRIES = 200, 200
# The usual ways to use a set and keep nothing of its order.
_ORDERLESS = re.compile(r"\b(sorted|any|all)\((?!.*key=)(list\()?(set\(|frozenset\(|\{|[\w.]+\))")


class _Set(NamedTuple):
    """What the first run noted of a set."""

    algorithm: str
    table_size: int
    # Its first few items in the order that they came, and their hashes.
    items: list[Any]
    hashes: list[int]


# It is asked of the slots that a seed gives to a set's items, which are all different.
_Test = Callable[[list[int]], bool]
_Wish = tuple[_Set, _Test]


def reordering_seed(first: Run) -> int:
    """A hash seed that reorders as many of the first run's sets as it can."""
    leading, others = _sets_in(first.trace, first.hash_seed)
    needs: list[_Wish] = [(found, _has_new_first) for found in leading]
    wishes = needs + [(found, _is_reversed) for found in leading] + [(found, _has_new_first) for found in others]
    best, granted = new_hash_seed(), list[bool]()
    for tries in range(_MOST_TRIES):
        seed = new_hash_seed()
        if better := _granted_if_better(seed, wishes, granted):
            best, granted = seed, better
        has_tried_enough = tries > _FEWEST_TRIES + _TRIES_A_SECOND * min(first.seconds, 60)
        if all(granted[: len(needs)] if has_tried_enough else granted):
            break
    return best


def _sets_in(trace: Trace, seed: int) -> tuple[list[_Set], list[_Set]]:
    """The sets whose order can be foretold: the first at each of the user's lines that may keep it, and the others."""
    leading, others, visits, seen = list[_Set](), list[tuple[int, _Set]](), Counter[str](), set[frozenset[int]]()
    readings = trace.readings(ReadingKind.SET)
    for reading in sorted(readings, key=lambda r: r.site is None or bool(_ORDERLESS.search(r.site.text))):
        found = _Set(*reading.value)
        # A process with a seed of its own, or an item with a hash of its own, is not foretold.
        if found.algorithm not in ALGORITHMS or frozenset(found.hashes) in seen:
            continue
        if [hash_of(item, seed, found.algorithm) for item in found.items] != found.hashes:
            continue
        seen.add(frozenset(found.hashes))
        visits[reading.source] += 1
        if reading.site and not _ORDERLESS.search(reading.site.text) and visits[reading.source] == 1:
            leading.append(found)
        else:
            others.append((visits[reading.source], found))
    return leading, [found for _, found in sorted(others, key=lambda other: other[0])]


def _granted_if_better(seed: int, wishes: list[_Wish], best: list[bool]) -> list[bool] | None:
    """Which wishes a seed grants, or None once it falls behind `best`. An earlier wish outweighs all later ones."""
    granted, is_ahead = [], not best
    for at, (found, test) in enumerate(wishes):
        slots = [hash_of(item, seed, found.algorithm) % found.table_size for item in found.items]
        granted.append(len(set(slots)) == len(slots) and test(slots))
        if not is_ahead and granted[at] != best[at]:
            if best[at]:
                return None
            is_ahead = True
    return granted if is_ahead else None


def _has_new_first(slots: list[int]) -> bool:
    return slots[0] != min(slots)


def _is_reversed(slots: list[int]) -> bool:
    return slots == sorted(slots, reverse=True)
