"""Turns the comparison of two runs' outputs into the parts of a result."""

import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from samebits.check.result import Divergence, Result
from samebits.outputs.comparison import Comparison, Difference
from samebits.outputs.output import VALUE_PREFIX, Kind, Outputs
from samebits.trace.format import OpFlag
from samebits.trace.ids import digest_of
from samebits.trace.reader import Op, Trace

_MOST_NAMES = 3


class RunOutputs(NamedTuple):
    """What left two runs, and the means to compare it, which may run the target again."""

    first: Outputs
    second: Outputs
    compare: Callable[[], Comparison]


def add_to(result: Result, comparison: Comparison, outputs: RunOutputs) -> None:
    """Say in a result which outputs were compared, set aside and not seen."""
    compared = [output for output in comparison.compared if not output.is_empty_stdout]
    differing = {difference.output.title for difference in comparison.differences}
    result.outputs_compared = sum(output.title not in differing for output in compared)
    result.arrays_compared = sum(output.arrays for output in compared if output.title not in differing)
    names = {kind: [output.name for output in compared if output.kind is kind] for kind in Kind}
    if names[Kind.STDOUT]:
        result.compared.append("standard output")
    if names[Kind.FILE]:
        result.compared.append(f"the files written ({_listed(names[Kind.FILE])})")
    if not all(name.startswith(VALUE_PREFIX) for name in names[Kind.VALUE]):
        result.compared.append("what the cells display")
    if any(name.startswith(VALUE_PREFIX) for name in names[Kind.VALUE]):
        result.compared.append("the values left in __main__")
    result.set_aside += [f"{kind.value} in {_listed(found)}" for kind, found in comparison.set_aside.items() if found]
    result.set_aside += outputs.first.set_aside
    if comparison.ignored:
        result.set_aside.append(f"{_listed(comparison.ignored)}, as --ignore asks")
    result.unseen += dict.fromkeys(outputs.first.unseen + outputs.second.unseen)
    if comparison.unattributed:
        result.unseen.append(f"{_listed(comparison.unattributed)}, which changed during one run alone")


def _listed(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    rest = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")


def shown_difference(comparison: Comparison) -> Difference:
    """The difference for the report: one that nothing could excuse, and if it can be, in the earliest variable."""

    def lateness(difference: Difference) -> tuple[bool, bool, int]:
        is_value = difference.output.kind is Kind.VALUE
        line = difference.site.line if difference.site and is_value else sys.maxsize
        return not difference.mismatch.is_final and difference.mismatch.claim is not None, is_value, line

    return min(comparison.differences, key=lateness)


def divergence_of(comparison: Comparison, first: Trace, step: int) -> Divergence:
    """A difference in the outputs as a divergence, which comes after every op and reading of the runs."""
    difference = shown_difference(comparison)
    a, b = (
        Op(
            difference.output.title,
            digest_of(value),
            0,
            step,
            difference.site,
            None,
            "",
            OpFlag.OBSERVED,
            0,
            sys.maxsize,
        )
        for value in difference.mismatch.values
    )
    main = first.streams().get("main")
    return Divergence(a, b, "main", main.length if main else 0, difference=difference)
