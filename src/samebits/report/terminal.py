"""Shows a result as one screen of text."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from samebits.check.result import Divergence, Result, Verdict
from samebits.report import side_by_side, wording
from samebits.report.text import UNWRAPPED, command_lines, plain_text, printed
from samebits.trace.reader import Site

_STYLES = {Verdict.IDENTICAL: "bold green", Verdict.DIVERGED: "bold red", Verdict.INCONCLUSIVE: "bold yellow"}

# A label, and what stands beside it.
_Row = tuple[str, RenderableType]


def render(result: Result, colour: bool = False, width: int = UNWRAPPED) -> str:
    body = Table.grid(padding=(0, 2))
    body.add_column(style="bold", no_wrap=True)
    for row in _rows(result):
        body.add_row(*row)
    head = Text.assemble((result.verdict.value, _STYLES[result.verdict]), plain_text(f": {wording.headline(result)}"))
    commands = command_lines(wording.before_commands(result.next_commands), result.next_commands)
    return printed([head, "", body] if body.rows else [head], colour, width) + commands


def _rows(result: Result) -> Iterator[_Row]:
    if result.divergence:
        yield from _divergence_rows(result, result.divergence)
    elif result.verdict is Verdict.IDENTICAL:
        yield "compared", plain_text("; ".join(result.compared))
        if result.set_aside:
            yield "set aside", plain_text("; ".join(result.set_aside))
        yield "not seen", plain_text("; ".join(result.unseen))
    if weights := wording.weights(result):
        yield "weights", plain_text(weights)
    if dump := wording.dump(result):
        yield "dump", plain_text(dump)
    for i, (name, values) in enumerate(result.environment.items()):
        a, b = ("unset" if value is None else value for value in values)
        yield "" if i else "setup", plain_text(f"{name}: {a} and {b}")
    for warning in result.warnings:
        yield "warning", plain_text(warning, "yellow")
    if result.output:
        yield "output", plain_text(result.output)


def _divergence_rows(result: Result, divergence: Divergence) -> Iterator[_Row]:
    cause = result.cause
    if divergence.op.site:
        yield "line", _source_line(result, divergence.op.site)
    if calls := wording.calls(divergence.op):
        # Outwards from the line. A library's line is further in than the user's, and so comes last among the calls.
        *callers, last = calls
        if last != divergence.op.site:
            callers.pop()
            yield "inside", _source_line(result, last)
        for i, site in enumerate(reversed(callers)):
            yield "" if i else "from", _source_line(result, site)
    if module := wording.module(divergence.op):
        yield "module", plain_text(module)
    if divergence.library:
        yield "calls", plain_text(divergence.library)
    yield "output" if divergence.difference else "op", plain_text(wording.what_differs(divergence))
    yield "", _table_of_ops(result, divergence)
    if size := wording.size(result):
        yield "size", plain_text(size)
    if parameters := wording.parameters(result):
        table = Table.grid(padding=(0, 2))
        for name, distance in parameters:
            table.add_row(plain_text(name), plain_text(distance))
        yield "", table
    yield "cause", Text.assemble((cause.kind.label, "bold"), plain_text(f". {cause.evidence}".rstrip()))
    if cause.origin and cause.origin != divergence.op.site:
        yield "origin", _source_line(result, cause.origin)
    if note := wording.variation(result):
        yield "note", plain_text(note)
    yield "fix", plain_text(wording.advice(result))


def _source_line(result: Result, site: Site) -> Text:
    return Text.assemble(plain_text(wording.place(result, site), "cyan"), "  ", plain_text(site.text[:200]))


def _table_of_ops(result: Result, divergence: Divergence) -> Table:
    columns = side_by_side.columns(result, divergence)
    table = Table.grid(padding=(0, 2))
    if any(column.heading for column in columns):
        table.add_row(*(plain_text(column.heading, "dim") for column in columns))
    for run in (0, 1):
        table.add_row(*(plain_text(column.cells[run], "red" if column.differs else "") for column in columns))
    return table
