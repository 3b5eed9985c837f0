"""Says what changed, from the nodes at which a difference begins in each run."""

from collections.abc import Sequence
from dataclasses import replace

from samebits.compare import draws
from samebits.compare.findings import ROUNDED_ALIKE, Finding, differing, listed, place_of, relative_gap
from samebits.compare.graph import Search, Start, are_close
from samebits.compare.result import Cause, Place
from samebits.trace.flow import SOURCE, Node

_DEEPEST = 40
_FROM_OUTSIDE = "This op gets other values from outside this process's ops, as from NumPy, a file or a loader's worker."
# Shapes follow from the data's, and say nothing of their own.
_SIZES = {"size", "input_sizes", "self_sizes", "normalized_shape", "shape", "N", "C", "HxW", "bias_sizes", "stride_"}


def explain(search: Search, ends: Sequence[Sequence[int]], tolerance: float | None) -> Finding | None:
    """The first difference on the way to these nodes of each run, or None if each run has the other's values."""
    first, second = (search.starts(run, ends[run], tolerance) for run in (0, 1))
    if carried := [x for x in first if search.is_left_behind(x.node)]:
        return _of_carried(search, carried[0].node)
    pairs = [(a, b) for b in second for a in first if _are_twins(search, a, b, tolerance)]
    alone = [
        [x for x in starts if not x.node.is_constant and all(x is not pair[run] for pair in pairs)]
        for run, starts in enumerate((first, second))
    ]
    a, b = (starts[0] if starts else None for starts in alone)
    if pairs:
        twin = min(pairs, key=lambda pair: (pair[1].anchor.number, not pair[1].node.is_constant))
        is_first = all(x is None or twin[run].anchor.number <= x.anchor.number for run, x in enumerate((a, b)))
        if is_first:
            found = _of_twins(search, twin[0].node, twin[1].node, tolerance)
            if (
                found.cause is Cause.ARGUMENT
                and twin[0].reader != twin[1].reader
                and None not in (twin[0].reader, twin[1].reader)
            ):
                found = replace(
                    found, cause=Cause.FORMULA, arguments={}, evidence="The runs compute this in other ways."
                )
            # A constant may have been made long before, and far from the module that uses it.
            if twin[1].node.is_constant and found.places[1].module is None:
                modules = (start.anchor.context.module for start in twin)
                ours, theirs = (
                    replace(place, module=module) for place, module in zip(found.places, modules, strict=True)
                )
                found.places = ours, theirs
            return found
    return _of_strangers(search, a and a.shown, b and b.shown, tolerance) if a or b else None


def see_through(search: Search, ends: Sequence[Sequence[int]], tolerance: float, found: Finding) -> Finding:
    """Where an op gives another result for matched inputs, those may hold the same values in another order."""
    deeper: Finding | None = found
    for _ in range(_DEEPEST):
        if deeper is None or deeper.cause is not None:
            break
        a, b = deeper.nodes
        assert a and b
        inputs = zip(search.sides[0].inputs(a[0]), search.sides[1].inputs(b[0]), strict=False)
        suspects = {each for x, y in inputs if x.bits != y.bits for each in ((0, x.number), (1, y.number))}
        if suspects <= search.distrusted:
            break
        search.distrusted |= suspects
        deeper = explain(search, ends, tolerance)
    # A rewritten stretch differs in its bits too, and need not be at fault.
    has_one_op = deeper and len({x and x[0].op for x in deeper.nodes}) == 1
    return (
        deeper
        if deeper and (deeper.cause in (Cause.DATA, Cause.RNG_POSITION) or (deeper.cause and has_one_op))
        else draws.of_other_generators(search, found)
    )


def _are_twins(search: Search, a: Start, b: Start, tolerance: float | None) -> bool:
    """Whether two nodes are one op on the same values."""
    x, y = a.node, b.node
    if (x.op, x.output, x.context.phase, x.is_constant) != (y.op, y.output, y.context.phase, y.is_constant):
        return False
    if x.is_constant and a.anchor.op != b.anchor.op:
        return False
    ours, theirs = search.sides[0].inputs(x), search.sides[1].inputs(y)
    if x.op == SOURCE or not ours or not theirs:
        return len(ours) == len(theirs) and (x.op != SOURCE or a.reader == b.reader)
    # An input that only constants explain has a pair of its own, or else makes this another formula.
    if not all(search.is_matched(run, node, tolerance) for run, nodes in enumerate((ours, theirs)) for node in nodes):
        return False
    sizes = [sorted({float(f"{node.moments[1]:.3g}") for node in nodes}) for nodes in (ours, theirs)]
    return x.context.module == y.context.module or sizes[0] == sizes[1]


def _at(search: Search, cause: Cause | None, evidence: str, a: Node | None, b: Node | None) -> Finding:
    first, second = (place_of(node.op, node.context) if node else Place() for node in (a, b))
    ours, theirs = (node and (node, side.step_of(node)) for side, node in zip(search.sides, (a, b), strict=True))
    return Finding(cause, evidence, (first, second), at_fault=int(b is not None), nodes=(ours, theirs))


def _of_twins(search: Search, a: Node, b: Node, tolerance: float | None, depth: int = 0) -> Finding:
    if a.draw and b.draw and a.draw.state != b.draw.state:
        return draws.of_moved_draw(search, _at(search, Cause.RNG_POSITION, "", a, b), a.draw, b.draw)
    arguments = differing(a.arguments, b.arguments, tolerance or 0)
    if arguments := {name: pair for name, pair in arguments.items() if name not in _SIZES or a.is_constant}:
        found = _at(search, Cause.ARGUMENT, f"{listed(arguments)}.", a, b)
        found.may_be_rounding = max(relative_gap(*pair) for pair in arguments.values()) < ROUNDED_ALIKE
        return replace(found, arguments=arguments)
    if a.op == SOURCE:
        found = _of_data(search, a, b, _FROM_OUTSIDE)
        found.may_be_rounding = (
            a.shape == b.shape and relative_gap(list(a.moments[1:]), list(b.moments[1:])) < ROUNDED_ALIKE
        )
        return found
    # Moments do not show the order of elements, so an input may differ although it was matched.
    inputs = zip(search.sides[0].inputs(a), search.sides[1].inputs(b), strict=False)
    for x, y in inputs if depth < _DEEPEST else ():
        if (
            x.bits != y.bits
            and x.op == y.op
            and not (x.is_learned or not are_close(x.moments, y.moments, ROUNDED_ALIKE))
        ):
            return _of_twins(search, x, y, tolerance, depth + 1)
    views = [(x, y) for x, y in zip(a.inputs, b.inputs, strict=False) if x.view != y.view]
    if len(a.inputs) != len(b.inputs) or views or a.shape != b.shape:
        moved = [search.sides[0].node(number) for x, _ in views if not x.needs_gradient for number in x.nodes]
        if any(not x.is_constant and not x.is_learned for x in (a, *moved)):
            return _of_data(search, a, b, "This op takes other parts of the data.")
        return _at(
            search, Cause.FORMULA, "The op reads the same values, but other parts of them or in another layout.", a, b
        )
    if tolerance and tolerance < ROUNDED_ALIKE and _values(search, 0, a, tolerance) != _values(search, 1, b, tolerance):
        return _at(search, Cause.FORMULA, "The op is given other values.", a, b)
    found = _at(search, None, "The op has the same inputs and arguments in both runs, and gives another result.", a, b)
    return replace(found, may_be_rounding=True)


def _values(search: Search, run: int, node: Node, tolerance: float) -> list[str]:
    """Roughly what each input holds. Each was found in the other run, but perhaps in another role."""
    return [f"{x.moments[1]:.2e} {x.moments[2]:.2e}" for x in search.sides[run].inputs(node)]


def _of_carried(search: Search, node: Node) -> Finding:
    """A recurrent state or an average of the weights, say, which a checkpoint does not hold."""
    evidence = "A goes on from this op's result of an earlier step. The resumed run does not have that value."
    found = _at(search, Cause.DATA, evidence, node, None)
    return replace(found, lost="a value that is carried from step to step")


def _of_data(search: Search, a: Node | None, b: Node | None, evidence: str) -> Finding:
    found = replace(_at(search, Cause.DATA, evidence, a, b), lost="its place in the data")
    return draws.of_data(search, found, a, b)


def _of_strangers(search: Search, a: Node | None, b: Node | None, tolerance: float | None) -> Finding:
    """The runs go on from the same values with other ops."""
    given = [(run, node) for run, node in enumerate((a, b)) if node]
    is_data = [not node.is_learned for run, node in given]
    if all(is_data) or any(each and not node.draw for each, (_, node) in zip(is_data, given, strict=True)):
        found = _of_data(search, a, b, "The runs prepare other data here.")
    elif a and b:
        found = _at(search, Cause.FORMULA, f"From here on A computes {a.op}, and B {b.op}.", a, b)
        if a.op == b.op:
            found.evidence = "The op is given other values."
        # Where B only lacks an op, the module to name is that op's.
        lacks = [not _runs_it(search, 1 - run, node) for run, node in given]
        found.at_fault = 0 if lacks == [True, False] else 1
    else:
        found = _at(
            search, Cause.FORMULA, f"Only {'A' if a else 'B'} has this op's result on the way to the weights.", a, b
        )
    inputs = [x for run, node in given for x in (node, *search.sides[run].inputs(node))]
    found.may_be_rounding = any(x.is_narrow and (x.op != SOURCE or x in (a, b)) for x in inputs)
    return found


def _runs_it(search: Search, run: int, node: Node) -> bool:
    """Whether a run has this op in this module at all."""
    own = search.sides[run].own.values()
    return any(x.op == node.op and x.context[:2] == node.context[:2] for x in own)
