"""Finds the line that drew more or fewer random numbers in one run, and so moved a generator to another place."""

from dataclasses import replace
from difflib import SequenceMatcher

from samebits.compare.findings import Finding, users_site
from samebits.compare.graph import Search
from samebits.compare.result import Cause
from samebits.trace.flow import Draw, Node

# How many steps back to look for the last draw that both runs made from one state.
_MOST_STEPS, _MOST_DRAWS = 2000, 5000


def _recent(search: Search, ends: list[int]) -> list[list[Draw]]:
    """Each run's draws up to a node, from a step at which the runs' generators were still in one state."""
    found = [
        [x for x in side.run.step(side.step).draws if x.node <= end]
        for side, end in zip(search.sides, ends, strict=True)
    ]
    for back in range(1, min(*(side.run.own_number(side.step) for side in search.sides), _MOST_STEPS) + 1):
        if all(found) and (found[0][0].state == found[1][0].state or len(found[0]) > _MOST_DRAWS):
            break
        found = [side.run.step(side.step - back).draws + later for side, later in zip(search.sides, found, strict=True)]
    return [draws[-_MOST_DRAWS:] for draws in found]


def _blocks(draws: list[list[Draw]]) -> list[tuple[str, int, int, int, int]]:
    """How the two series line up. Lines may have moved and modules been renamed, so a draw is known by its text."""

    def key(draw: Draw) -> object:
        site = users_site(draw.context)
        return draw.op, draw.shape, draw.is_global, site and draw.context.module is None and site.text

    first, second = (list(map(key, each)) for each in draws)
    return list(SequenceMatcher(None, first, second, autojunk=False).get_opcodes())


def _with_origin(found: Finding, draws: list[list[Draw]], name: str) -> Finding:
    blocks = _blocks(draws)
    # What came before the last state that both runs had is forgiven.
    agreed = [
        at
        for at, (tag, i, end, j, _) in enumerate(blocks)
        if tag == "equal" and all(x.state == y.state for x, y in zip(draws[0][i:end], draws[1][j:], strict=False))
    ]
    start = agreed[-1] + 1 if agreed and agreed[-1] + 1 < len(blocks) else 0
    has_common_state = bool({x.state for x in draws[0]} & {y.state for y in draws[1]})
    for tag, i, _, j, j_end in blocks[start:] if has_common_state else ():
        if tag != "equal":
            extra = {"delete": "A draws here, and B does not", "insert": "B draws here, and A does not"}
            drawn = draws[0][i] if j == j_end else draws[1][j]
            how = extra.get(tag) or f"A draws {list(draws[0][i].shape)} numbers here, and B {list(drawn.shape)}"
            evidence = f"{name.capitalize()} is at another place in its stream. At the origin, {how} ({drawn.op})."
            return replace(found, evidence=evidence.replace("Pytorch", "PyTorch"), origin=users_site(drawn.context))
    return replace(found, evidence=f"The state of {name} differs: it was seeded otherwise, or was not restored.")


def _is_fresh_resume(search: Search) -> bool:
    first, second = search.sides
    return second.run.own_number(second.step) == 0 != first.run.own_number(first.step)


def of_moved_draw(search: Search, found: Finding, a: Draw, b: Draw) -> Finding:
    """Explain one draw that starts from another state in each run."""
    name = "PyTorch's global generator" if b.is_global else "a torch.Generator"
    found = replace(found, lost=f"the state of {name}")
    if _is_fresh_resume(search):
        return replace(found, evidence=f"The state of {name} is not the one that A had here.")
    return _with_origin(found, _recent(search, [a.node, b.node]), name)


def of_data(search: Search, found: Finding, a: Node | None, b: Node | None) -> Finding:
    """Data that differs may have been picked by random numbers, which reached it through Python."""
    steps = [side.run.step(side.step) for side in search.sides]
    if b and (earlier := _step_with(search, b)) is not None:
        return replace(found, evidence=f"B gets the data that A had at its step {earlier}.")
    draws = _recent(search, [node.number if node else step.end for node, step in zip((a, b), steps, strict=True)])
    pairs = [
        pair
        for tag, i, end, j, _ in _blocks(draws)
        if tag == "equal"
        for pair in zip(draws[0][i:end], draws[1][j:], strict=False)
    ]
    if pairs and pairs[-1][0].state != pairs[-1][1].state:
        name = (
            "PyTorch's global generator"
            if any(x.is_global and x.state != y.state for x, y in pairs)
            else "a torch.Generator"
        )
        found = replace(found, cause=Cause.RNG_POSITION, lost=f"the state of {name}")
        return _with_origin(found, draws, name)
    return of_other_generators(search, found)


def of_other_generators(search: Search, found: Finding) -> Finding:
    """Blame Python's or NumPy's generator, if both runs drew from it in this step and left it in other states."""
    steps = [side.run.step(side.step) for side in search.sides]
    for name, state in steps[0].other_generators.items():
        if steps[1].other_generators.get(name, state) != state:
            evidence = f"{found.evidence} {name} was drawn from in this step, and is at another place in its stream."
            return replace(found, cause=Cause.RNG_POSITION, evidence=evidence, lost=f"the state of {name}")
    return found


def _step_with(search: Search, node: Node) -> int | None:
    """Another step at which A had this very value, if B is a resume that began its data anew."""
    first = search.sides[0]
    if search.sides[1].step == first.step and not any(
        x.start for x in search.sides[1].run.step(search.sides[1].step).parameters
    ):
        return None
    steps = (
        step for step in range(min(first.step, 4)) if any(x.bits == node.bits for x in first.run.nodes(step).values())
    )
    return next(steps, None)
