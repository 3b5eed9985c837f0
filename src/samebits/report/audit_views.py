"""Shows an audit as text, JSON or a page.

The JSON's keys are a promise: add to them, but never rename or remove one.
"""

import json
from dataclasses import asdict

from rich.console import RenderableType
from rich.table import Table

from samebits.audit.result import Audit, Finding, Part, Status, Verdict
from samebits.report.text import plain_text, printed

_COLUMNS = "op", "status", "repeats", "threads", "CPUs", "row order", "det. mode", "error", "call"
_LEGEND = {
    "repeats": "whether the same input gave the same bytes, and in how many runs",
    "threads": "the bytes with another thread count; a change is no failure",
    "row order": "the bytes with the rows shuffled; a change is no failure",
    "det. mode": "whether deterministic mode runs the op or refuses it",
    "error": "relative to a float64 reference, or for a gradient to its finite differences",
}
_PORTABLE_LEGEND = {
    "threads": "the bytes with another thread count",
    "CPUs": "the bytes with the kernels of other instruction sets, both samebits' and PyTorch's",
    "det. mode": "whether portable mode runs the op or refuses it",
}
_STYLES = {Verdict.PASSED: "bold green", Verdict.FAILED: "bold red", Verdict.INCOMPLETE: "bold yellow"}
_FAILURE_WORDS = {
    Status.VARIES: "do not repeat",
    Status.UNPORTABLE: "change with the threads or the CPU",
    Status.WRONG: "are wrong",
    Status.CRASHED: "crashed",
    Status.ERROR: "raised",
}


def columns(audit: Audit) -> list[str]:
    return [name for name in _COLUMNS if audit.portable or name != "CPUs"]


def cells(audit: Audit, finding: Finding) -> list[str]:
    """A finding's row, with a cell for each of the audit's `columns`."""
    row = dict(zip(_COLUMNS, _all_cells(finding), strict=True))
    return [row[name] for name in columns(audit)]


def _all_cells(finding: Finding) -> list[str]:
    def either(value: bool | None, yes: str, no: str) -> str:
        if value is None:
            return "-"
        return yes if value else no

    is_forward = finding.part is Part.FORWARD
    return [
        finding.op if is_forward else "  gradient",
        finding.status.value.upper() if finding.fails else finding.status.value,
        either(
            finding.repeats,
            f"yes, in {finding.runs} runs",
            f"no: {finding.distinct_results} results in {finding.runs} runs",
        ),
        either(finding.same_across_threads, "same", "changes"),
        either(finding.same_across_cpus, "same", "changes"),
        either(finding.same_across_row_order, "same", "changes"),
        either(finding.refused_when_deterministic, "refused", "runs"),
        _error_cell(finding.error),
        finding.call if is_forward else "",
    ]


def _error_cell(error: float | None) -> str:
    if error is None:
        return "-"
    return f"{error:.0e}" if error else "0"


def title(audit: Audit, framework: str) -> str:
    """The heading of one framework's table."""
    install, mode = audit.installs[framework], "under samebits" if audit.fix else "as installed"
    threads = f"threads: {install.threads}, compared with {install.other_threads}"
    if audit.portable:
        mode = "in portable mode"
    if install.other_kernels:
        threads += f"; also compared with {', '.join(install.other_kernels)}"
    return f"{framework} {install.version} on {audit.device}, {mode}; {threads}"


def _subject(finding: Finding) -> str:
    """What a finding is about, as a sentence names it."""
    return finding.op if finding.part is Part.FORWARD else f"the gradient of {finding.op}"


def summary(audit: Audit) -> list[str]:
    """The lines that sum up an audit. The first of them follows the verdict."""
    total, failed = len(audit.findings), [finding for finding in audit.findings if finding.fails]
    skipped = sum(finding.status in (Status.REFUSED, Status.UNSUPPORTED) for finding in audit.findings)
    praise = "are portable and right" if audit.portable else "repeat and are right"
    head = (
        f"{len(failed)} of {total} results and gradients"
        if failed
        else f"{total - skipped} results and gradients {praise}"
    )
    if audit.verdict is Verdict.INCOMPLETE:
        gaps = "; ".join(audit.gaps)
        return [gaps, head, *audit.warnings] if total else [gaps, *audit.warnings]
    lines = [f"{head}; {skipped} could not be run" if skipped else head]
    for status, words in _FAILURE_WORDS.items():
        for framework in audit.installs:
            if found := [finding for finding in failed if finding.framework == framework and finding.status is status]:
                lines.append(f"In {framework}, these {words}: {', '.join(map(_subject, found))}.")
    if not audit.fix and any(finding.status is Status.VARIES for finding in failed):
        lines.append("`samebits audit --fix` shows which of them `samebits run` cures.")
    return [*lines, *audit.gaps, *audit.warnings]


def as_text(audit: Audit, colour: bool = False) -> str:
    """A table for each framework, and then the summary. Rows are never wrapped, which would scramble the table."""
    parts: list[RenderableType] = []
    for framework in audit.installs:
        findings = [finding for finding in audit.findings if finding.framework == framework]
        table = Table.grid(padding=(0, 2))
        table.add_row(*(plain_text(name, "dim") for name in columns(audit)))
        for finding in findings:
            table.add_row(*(plain_text(cell, "red" if finding.fails else "") for cell in cells(audit, finding)))
        parts += [plain_text(title(audit, framework), "bold"), "", table, ""]
        if notes := [plain_text(f"{_subject(finding)}: {finding.note}") for finding in findings if finding.note]:
            parts += [*notes, ""]
    head, *rest = summary(audit)
    parts += [plain_text(audit.verdict.value, _STYLES[audit.verdict]) + plain_text(f": {head}"), *map(plain_text, rest)]
    return printed(parts, colour)


def as_json(audit: Audit) -> str:
    def row(finding: Finding) -> dict[str, object]:
        fields = {name: value for name, value in asdict(finding).items() if name != "digest"}
        return {**fields, "repeats": finding.repeats}

    report = {
        "format": 1,
        "verdict": audit.verdict.value,
        "device": audit.device,
        "fix": audit.fix,
        "portable": audit.portable,
        "frameworks": {name: asdict(install) for name, install in audit.installs.items()},
        "findings": [row(finding) for finding in audit.findings],
        "gaps": audit.gaps,
        "warnings": audit.warnings,
    }
    return json.dumps(report, indent=2) + "\n"


def as_html(audit: Audit) -> str:
    # Jinja takes time to load.
    from samebits.report.templates import filled

    meanings = _LEGEND | _PORTABLE_LEGEND if audit.portable else _LEGEND
    legend = {name: meanings[name] for name in _COLUMNS if name in meanings}
    return filled(
        "audit.html",
        audit=audit,
        columns=columns(audit),
        legend=legend,
        cells=cells,
        title=title,
        summary=summary(audit),
    )
