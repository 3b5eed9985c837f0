"""Shows a comparison as text, as JSON and as a page. The JSON's keys are a promise: add, but never rename or remove."""

import json
import math
from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from samebits.compare.result import Change, Comparison, Place, Verdict
from samebits.report.source import place_in_json, place_of
from samebits.report.text import UNWRAPPED, command_lines, plain_text, printed
from samebits.report.wording import before_commands
from samebits.trace.reader import Site

_STYLES = {Verdict.SAME: "green", Verdict.ROUNDING: "cyan", Verdict.DIFFERENT: "red", Verdict.INCONCLUSIVE: "yellow"}


def headline(result: Comparison) -> str:
    """The words that follow the verdict."""
    if result.reason:
        return result.reason
    count = f"{result.steps_compared:,} shared step{'s' * (result.steps_compared != 1)}"
    if result.change is None:
        return f"the weights have the same bits after {'each of ' * (result.steps_compared > 1)}{count}"
    where = f"step {result.change.step}" + (f", in {result.change.module}" if result.change.module else "")
    if result.verdict is Verdict.ROUNDING:
        return f"the same mathematics over {count}, with other rounding from {where}"
    return f"the training changes at {where}"


def size_of(change: Change) -> str | None:
    parts = [] if not change.max_abs else [f"by up to {change.max_abs:.2g}"]
    if change.parameter and change.parameter_distance:
        parts.append(
            f"after this step {change.parameter} differs the most, by about {change.parameter_distance:.1e} of its norm"
        )
    elif change.parameter and not parts:
        parts.append(f"in {change.parameter}")
    return "; ".join(parts) or None


def facts(result: Comparison) -> Iterator[tuple[str, str]]:
    """The lines of a report that follow the change, each with its label."""
    if result.joined_at is not None:
        yield (
            "resume",
            f"B goes on from the weights that A had after {result.joined_at:,} step{'s' * (result.joined_at != 1)}",
        )
    if result.lost:
        yield "lost", f"The resumed run did not get back {', nor '.join(result.lost)}."
    if result.change and result.weights and (last := result.weights[-1]).distance:
        yield "weights", f"after step {last.step} they differ by about {last.distance:.1e} of their norm"
    if result.dumped:
        yield "dumped", ", ".join(result.dumped)
    yield from (("limit", limit) for limit in result.limits)
    yield from (("warning", warning) for warning in result.warnings)


def as_text(result: Comparison, colour: bool = False, width: int = UNWRAPPED) -> str:
    body = Table.grid(padding=(0, 2))
    body.add_column(style="bold", no_wrap=True)
    for row in _rows_of_change(result, result.change) if result.change else ():
        body.add_row(*row)
    for label, text in (*facts(result), *([("output", result.output)] if result.output else [])):
        body.add_row(label, plain_text(text, "yellow" if label == "warning" else ""))
    head = Text.assemble((result.verdict.value, f"bold {_STYLES[result.verdict]}"), plain_text(f": {headline(result)}"))
    commands = command_lines(before_commands(result.next_commands), result.next_commands)
    return printed([head, "", body] if body.rows else [head], colour, width) + commands


def _rows_of_change(result: Comparison, change: Change) -> Iterator[tuple[str, RenderableType]]:
    def source(site: Site) -> Text:
        return Text.assemble(plain_text(place_of(site, result.folder), "cyan"), "  ", plain_text(site.text[:200]))

    for label, place in (("A", change.first), ("B", change.second)):
        if place.site:
            yield label, source(place.site)
        if place.op:
            yield (
                label * (not place.site),
                plain_text(place.op + (f" in {place.module}" if place.module else ""), "dim"),
            )
    if len(calls := (change.second.calls or change.first.calls)) > 1:
        yield "calls", plain_text(" > ".join(place_of(site, result.folder) for site in calls))
    cause = change.cause.value if change.cause else "unknown"
    yield "cause", Text.assemble((cause, "bold"), plain_text(f". {change.evidence}".rstrip()))
    if change.origin:
        yield "origin", source(change.origin)
    if size := size_of(change):
        yield "size", plain_text(size)


def as_json(result: Comparison) -> str:
    report = {
        "format": 1,
        "verdict": result.verdict.value,
        "joined_at": result.joined_at,
        "steps_compared": result.steps_compared,
        "change": _change(result, result.change) if result.change else None,
        "lost": result.lost,
        "reason": result.reason,
        "limits": result.limits,
        "next_commands": result.next_commands,
        "dumped": result.dumped,
        "warnings": result.warnings,
    }
    return json.dumps(report, indent=2) + "\n"


def _change(result: Comparison, change: Change) -> dict[str, object]:
    def line(site: Site | None) -> dict[str, object]:
        return place_in_json(site, result.folder)

    def place(given: Place) -> dict[str, object]:
        return {"op": given.op, "module": given.module, **line(given.site), "calls": list(map(line, given.calls))}

    is_only_in_first = change.first.module == change.module != change.second.module
    shown = change.first if is_only_in_first or not change.second.op else change.second
    return {
        "step": change.step,
        "module": change.module,
        "op": shown.op,
        **line(shown.site),
        "max_abs": change.max_abs,
        "cause": change.cause and change.cause.value,
        "arguments": {name: list(map(_in_json, pair)) for name, pair in change.arguments.items()},
        "parameter": change.parameter,
        "parameter_distance": change.parameter_distance,
        "evidence": change.evidence,
        "origin": change.origin and line(change.origin),
        "a": place(change.first),
        "b": place(change.second),
    }


def _in_json(value: object) -> object:
    """JSON has no infinities."""
    if isinstance(value, list):
        return list(map(_in_json, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
