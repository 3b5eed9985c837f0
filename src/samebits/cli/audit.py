"""The `samebits audit` command."""

from typing import Annotated

import typer

from samebits.cli.files import check_reports, write_whole
from samebits.cli.options import Html, Json
from samebits.cli.output import show, wants_colour
from samebits.cli.progress import progress_line


def audit(
    framework: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="torch, tensorflow, jax or numpy. All installed, unless given."),
    ] = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="Such as cpu, cuda or cuda:1.")] = "cpu",
    op: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this op. May be given again.")] = None,
    fix: Annotated[bool, typer.Option("--fix", help="Audit the ops as they are under `samebits run`.")] = False,
    portable: Annotated[
        bool, typer.Option("--portable", help="Audit PyTorch's ops in portable mode, on other CPU kernels too.")
    ] = False,
    json: Json = None,
    html: Html = None,
) -> None:
    """Measure whether this install's ops repeat and are right. Exits with 0 (passed), 1 (failed) or 2 (incomplete)."""
    # The other commands need neither the catalogue nor the time that it takes to load.
    from samebits.audit import command, names
    from samebits.audit.result import EXIT_CODES, Audit
    from samebits.report import audit_views

    frameworks = names.frameworks_named(framework or (), portable)
    ops = names.ops_named(op or (), portable)
    place = names.device_named(device)
    check_reports(json, html)
    found = Audit(device, fix or portable, portable)
    try:
        with progress_line(every=10) as progress:
            command.run(found, frameworks, bool(framework) or portable, place, ops, progress)
    except KeyboardInterrupt:
        found.gaps.append("the audit was interrupted")
    show(audit_views.as_text(found, wants_colour()))
    if json:
        write_whole(json, audit_views.as_json(found))
    if html:
        write_whole(html, audit_views.as_html(found))
    raise typer.Exit(EXIT_CODES[found.verdict])
