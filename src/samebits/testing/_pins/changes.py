"""Saying how a run differs from its pin, beginning with what came first."""

from collections.abc import Iterator, Sequence

from samebits.testing._pins import marks
from samebits.testing._pins.format import Pin

_MOST_NAMES = 4


def describe_changes(pinned: Pin, run: Pin) -> list[str]:
    """Return one phrase for each kind of difference."""
    found = list(_in_parameters(pinned, run))
    # Marks go by position, so they cannot be read if the positions mean other parameters.
    are_aligned = all(
        ours == theirs or (ours not in run.parameters and theirs not in pinned.parameters)
        for ours, theirs in zip(pinned.parameters, run.parameters, strict=False)
    )
    in_steps = _in_steps(pinned, run, are_aligned)
    if in_steps:
        found.append(in_steps)
    if pinned.step_count != run.step_count:
        found.append(f"the run took {_count(run.step_count, 'step')}, but the pin has {pinned.step_count}")
    elif not in_steps and (names := _differing_ends(pinned, run)):
        found.append(f"every step agrees, but {_listed(names)} changed after the last")
    found += _in_values(pinned, run)
    if pinned.arithmetic != run.arithmetic:
        found.append(f"the pin is of version {pinned.arithmetic} of the arithmetic, and the run of {run.arithmetic}")
    return found


def _in_parameters(pinned: Pin, run: Pin) -> Iterator[str]:
    gone = [name for name in pinned.parameters if name not in run.parameters]
    new = [name for name in run.parameters if name not in pinned.parameters]
    if gone and [pinned.parameters[name] for name in gone] == [run.parameters[name] for name in new]:
        yield f"renamed, with the same values: {_listed([f'{a} to {b}' for a, b in zip(gone, new, strict=True)])}"
    else:
        if gone:
            yield f"no longer trained: {_listed(gone)}"
        if new:
            yield f"trained, but not in the pin: {_listed(new)}"
    shared = [(name, kept, run.parameters[name]) for name, kept in pinned.parameters.items() if name not in gone]
    if kinds := [f"{name} from {a.kind} to {b.kind}" for name, a, b in shared if a.kind != b.kind]:
        yield f"changed in type or shape: {_listed(kinds)}"
    if starts := [name for name, a, b in shared if a.kind == b.kind and a.start != b.start]:
        yield f"the initial weights differ, in {_listed(starts)}"
    if not gone and not new and list(pinned.parameters) != list(run.parameters):
        yield "the parameters are given to the optimizers in another order"


def _in_steps(pinned: Pin, run: Pin, are_aligned: bool) -> str | None:
    """Return the first difference in the steps that both took."""
    names = list(run.parameters) if are_aligned else []
    for ours, theirs in zip(pinned.steps, run.steps, strict=False):
        # A run's last line may be shorter than the other run's line. Then only the steps' own marks compare.
        is_whole = ours.last == theirs.last
        if is_whole and ours.digest == theirs.digest:
            continue
        step, position = marks.first_differing_step(ours, theirs) or (None, len(names))
        changed = [names[at] for at in marks.differing_parameters(ours, theirs)] if is_whole and names else []
        if step == ours.last and changed:
            where = f", in {_listed(changed)}"
        elif position < len(names):
            where = f", in {names[position]}"
        else:
            where = f"; by step {ours.last} they have differed in {_listed(changed)}" if changed else ""
        if step is not None:
            return f"the weights first differ after step {step}{where}"
        if is_whole:
            return f"the weights first differ after one of the steps {ours.first} to {ours.last}{where}"
    return None


def _differing_ends(pinned: Pin, run: Pin) -> list[str]:
    return [name for name, kept in pinned.parameters.items() if run.parameters.get(name, kept).end != kept.end]


def _in_values(pinned: Pin, run: Pin) -> Iterator[str]:
    changed = []
    for name, now in run.values.items():
        if (kept := pinned.values.get(name, now)) != now:
            changed.append(name if kept.shown == now.shown else f"{name} from {kept.shown} to {now.shown}")
    if changed:
        yield f"changed at the end: {_listed(changed)}"
    if gone := [name for name in pinned.values if name not in run.values]:
        yield f"in the pin, but no longer there: {_listed(gone)}"
    if new := [name for name in run.values if name not in pinned.values]:
        yield f"not in the pin: {_listed(new)}"


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMES])
    return shown if len(names) <= _MOST_NAMES else f"{shown} and {len(names) - _MOST_NAMES} more"


def _count(number: int, what: str) -> str:
    return f"{number} {what}" if number == 1 else f"{number} {what}s"
