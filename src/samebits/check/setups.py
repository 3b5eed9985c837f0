"""Reads and compares the setups that two runs had: their machines, versions, flags and variables."""

from samebits.trace.reader import Trace


def setup_of(trace: Trace) -> dict[str, object]:
    """Every setting that the trace records. Where two disagree, the launcher's wins, and then the oldest process's."""
    found: dict[str, object] = dict(trace.about.get("environment", {}))
    for process in trace.processes().values():
        found = {**process.facts.get("environment", {}), **found}
    return found


def differences(first: Trace, second: Trace) -> dict[str, tuple[object, object]]:
    """Each setting that differs, with its two values. One that is not set is None."""
    a, b = setup_of(first), setup_of(second)
    return {name: (a.get(name), b.get(name)) for name in {**a, **b} if a.get(name) != b.get(name)}
