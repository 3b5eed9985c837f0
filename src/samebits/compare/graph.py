"""Finds where two runs part: the first values that the other run does not have, and whose difference reaches a weight.

Values are matched by what they hold. So a rewritten stretch whose result is the same as before is passed over.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from samebits.compare.runs import Training
from samebits.trace.flow import SOURCE, Moments, Node, Phase

# How many earlier steps a search may go into, where a value was made long before it was used.
_MOST_STEPS = 6
_COPIES = {"aten.clone", "aten._to_copy", "aten.copy_"}


def are_close(a: Moments, b: Moments, tolerance: float) -> bool:
    sizes = max(a[1], b[1]), max(a[1], b[1]), max(a[2], b[2])
    return all(abs(x - y) <= tolerance * size for x, y, size in zip(a, b, sizes, strict=True))


class Side:
    """One run's nodes around one step."""

    def __init__(self, run: Training, step: int) -> None:
        self.run, self.step, self.own = run, step, run.nodes(step)
        self._earlier: dict[int, tuple[Node, int]] = {}

    def node(self, number: int) -> Node:
        return self.own.get(number) or self._from_earlier(number)[0]

    def step_of(self, node: Node) -> int:
        return self.step if node.number in self.own else self._from_earlier(node.number)[1]

    def _from_earlier(self, number: int) -> tuple[Node, int]:
        if number not in self._earlier:
            step = self.run.step_of(number, self.step)
            self._earlier[number] = self.run.nodes(step)[number], step
        return self._earlier[number]

    def inputs(self, node: Node) -> list[Node]:
        return [self.node(number) for read in node.inputs for number in read.nodes]

    def at_hand(self) -> list[Node]:
        """The step's nodes, and the earlier ones that they read."""
        carried = {n for node in self.own.values() for read in node.inputs for n in read.nodes} - self.own.keys()
        return [*self.own.values(), *map(self.node, sorted(carried))]


class Pool:
    """Values to look a node up among. A tolerance of None asks for the same real bits."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._nodes = sorted(nodes, key=lambda node: node.moments[1])
        self._sizes = [node.moments[1] for node in self._nodes]
        self._bits = {node.bits for node in self._nodes}
        self._source_bits = {node.bits for node in self._nodes if node.op == SOURCE}

    def has(self, node: Node, tolerance: float | None) -> bool:
        # Two masks with equally many ones have the same moments.
        if tolerance is None or node.draw:
            return node.bits in self._bits
        if node.bits in (self._bits if node.op == SOURCE else self._source_bits):
            return True
        size = node.moments[1]
        near = slice(
            bisect_left(self._sizes, size * (1 - tolerance)), bisect_right(self._sizes, size * (1 + 2 * tolerance))
        )
        return any(are_close(node.moments, other.moments, tolerance) for other in self._nodes[near])


class Start(NamedTuple):
    """A node at which a difference begins, and the first one that depends on the data and is changed by it."""

    node: Node
    anchor: Node
    # The op that next reads it on the way to the weights.
    reader: str | None
    # The node to show where the runs have no op in common: the first on that way which is no mere copy.
    shown: Node


class Search:
    """Looks through one step of two runs."""

    def __init__(self, first: Side, second: Side) -> None:
        self.sides = first, second
        self._pools = [Pool(side.at_hand()) for side in self.sides]
        self._earlier: dict[tuple[int, int], Pool] = {}
        # Nodes that count as unmatched whatever they hold, each with its run.
        self.distrusted: set[tuple[int, int]] = set()
        is_loaded = [any(x.start for x in side.run.step(side.step).parameters) for side in self.sides]
        self._is_resumed = is_loaded == [False, True]
        self._groups = [_groups(side.own.values()) for side in self.sides]

    def is_matched(self, run: int, node: Node, tolerance: float | None) -> bool:
        own, other = self.sides[run], self.sides[1 - run]
        if (run, node.number) in self.distrusted:
            return False
        if self._pools[1 - run].has(node, tolerance):
            return True
        if run == 0 and self.is_left_behind(node):
            return False
        if back := own.step - own.step_of(node):
            if (run, back) not in self._earlier:
                if len(self._earlier) >= 2 * _MOST_STEPS:
                    return True
                self._earlier[run, back] = Pool(other.run.nodes(max(other.step - back, 0)).values())
            return self._earlier[run, back].has(node, tolerance)
        # A batch that one run takes in parts has the same totals.
        ours, theirs = (self._groups[side].get(_group_of(node)) for side in (run, 1 - run))
        return bool(tolerance and ours and theirs and ours[0] != theirs[0] and are_close(ours[1], theirs[1], tolerance))

    def is_left_behind(self, node: Node) -> bool:
        """Whether A made a node from its weights before the step at which B resumes."""
        return self._is_resumed and node.is_learned and node.number not in self.sides[0].own

    def starts(self, run: int, ends: Iterable[int], tolerance: float | None) -> list[Start]:
        """Where the paths of unmatched values that lead to `ends` begin, in the order in which they matter."""
        side, known = self.sides[run], dict[int, bool]()

        def unmatched(nodes: Iterable[Node]) -> Iterator[Node]:
            for node in nodes:
                if node.number not in known:
                    known[node.number] = self.is_matched(run, node, tolerance)
                if not known[node.number]:
                    yield node

        waiting = list(unmatched(map(side.node, ends)))
        readers: dict[int, Node | None] = dict.fromkeys(node.number for node in waiting)
        found = []
        while waiting:
            node = waiting.pop()
            inputs = [] if run == 0 and self.is_left_behind(node) else list(unmatched(side.inputs(node)))
            # What a backward op saved may be an inner value of a stretch that was rewritten and came out the same.
            if node.context.phase is Phase.BACKWARD:
                inputs = [x for x in inputs if x.context.phase is Phase.BACKWARD and x.op != SOURCE] or inputs
            if not inputs or (not node.is_constant and all(x.is_constant for x in inputs)):
                found.append(node)
            for x in inputs:
                if x.number not in readers:
                    waiting.append(x)
                if (reader := readers.get(x.number)) is None or node.number < reader.number:
                    readers[x.number] = node
        return sorted((_start(node, readers) for node in found), key=lambda x: (x.anchor.number, x.node.number))


def _start(node: Node, readers: dict[int, Node | None]) -> Start:
    anchor, reader = node, readers[node.number]
    while anchor.is_constant and (further := readers[anchor.number]):
        anchor = further
    shown = node
    while shown.op in _COPIES and (further := readers[shown.number]):
        shown = further
    return Start(node, anchor, reader.op if reader else None, shown)


def _group_of(node: Node) -> object:
    return node.op, node.output, node.context.phase, node.context.module


def _groups(nodes: Iterable[Node]) -> dict[object, tuple[int, Moments]]:
    """For each op of each module, how many results it has and their moments together."""
    members = defaultdict(list)
    for node in nodes:
        members[_group_of(node)].append(node.moments)
    sums = {key: list(map(math.fsum, zip(*each, strict=True))) for key, each in members.items()}
    return {key: (len(members[key]), (x, size, squares)) for key, (x, size, squares) in sums.items()}
