"""Says why two optimizers make other updates of the same gradient, from their settings and their state."""

from samebits.compare.findings import ROUNDED_ALIKE, Finding, differing, listed, place_of, relative_gap
from samebits.compare.graph import are_close
from samebits.compare.result import Cause
from samebits.trace.flow import Parameter, Step
from samebits.trace.format import STEP_OP

_SAME_NUMBER = 1e-12


def at_step(cause: Cause | None, evidence: str, a: Step, b: Step) -> Finding:
    return Finding(cause, evidence, (place_of(STEP_OP, a.context), place_of(STEP_OP, b.context)))


def differences(a: Step, b: Step, x: Parameter, y: Parameter, tolerance: float) -> list[Finding]:
    """What differs for one parameter before its update, from the likeliest cause."""
    found = []
    if (is_missing := bool(x.state) != bool(y.state)) and a.optimizer == b.optimizer:
        evidence = f"The optimizer has no state for {y.name} in {'B' if x.state else 'A'}."
        found.append(at_step(Cause.OPTIMIZER_STATE, evidence, a, b))
    if arguments := differing(a.groups[x.group], b.groups[y.group], _SAME_NUMBER):
        found.append(at_step(Cause.ARGUMENT, f"For {y.name}, {listed(arguments)}.", a, b))
        found[-1].arguments = arguments
        found[-1].may_be_rounding = max(relative_gap(*pair) for pair in arguments.values()) < ROUNDED_ALIKE
        found[-1].lost = "the schedule" if "lr" in arguments else None
        # A setting such as momentum brings state with it.
        if is_missing and set(arguments) != {"lr"}:
            found.reverse()
    changed = [key for key, held in x.state.items() if not are_close(held, y.state.get(key, held), tolerance)]
    if changed and a.optimizer == b.optimizer:
        found.append(
            at_step(Cause.OPTIMIZER_STATE, f"The optimizer's {' and '.join(changed)} for {y.name} differ.", a, b)
        )
    for finding in found:
        if finding.cause is Cause.OPTIMIZER_STATE:
            finding.lost = "the optimizer's state"
    return found
