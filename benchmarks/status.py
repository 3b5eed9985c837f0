"""Writes docs/status.md from two audits, one of them with `--fix`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from samebits.audit.catalogue import CATALOGUE
from samebits.launch.environment import describe_machine

NAMES = {"torch": "PyTorch", "tensorflow": "TensorFlow", "jax": "JAX", "numpy": "NumPy"}
PAGE = """# Status of each op

`make status` generated this page with [`samebits audit`](audit.md), on {machine}:
{versions}.
Your install may differ, so run the audit on it.

A cell gives the result, then the gradient. What follows an arrow holds under `samebits run`. In italics, the framework
has no call of its own in the catalogue, and the cell is about samebits's function.

| Word | The bytes |
|---|---|
| **races** | differed from run to run |
| threads | repeated, but changed with the thread count |
| order | repeated at both thread counts, but changed with the order of the rows |
| stable | never changed |

Each op that repeated did so in {fewest} to {most} runs.

| Op | {columns} |
|---|---|---|---|---|
"""


def audited(*options: str) -> dict[str, Any]:
    """Run a whole audit with these options, and return its JSON report."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "audit.json")
        subprocess.run([sys.executable, "-m", "samebits", "audit", "--json", path, *options], stdout=subprocess.DEVNULL)
        report = json.loads(path.read_text())
    if report["gaps"] or set(report["frameworks"]) != set(NAMES):
        sys.exit(f"the audit is incomplete: {report['gaps']}")
    return report


def word(finding: dict[str, Any]) -> str:
    """Return the table's word for one finding."""
    if finding["status"] != "ok":
        return {"varies": "**races**", "unsupported": "none"}.get(finding["status"], f"**{finding['status']}**")
    if finding["same_across_threads"] is False:
        return "threads"
    return "order" if finding["same_across_row_order"] is False else "stable"


def cell(op: str, framework: str, *reports: dict[str, Any]) -> str:
    """Return the table's cell for an op on a framework, from the reports without and with `--fix`."""
    stock, fixed = (
        [x for x in report["findings"] if (x["op"], x["framework"]) == (op, framework)] for report in reports
    )
    text = " → ".join(dict.fromkeys(", ".join(map(word, findings)) for findings in (stock, fixed)))
    return f"*{text}*" if stock and stock[0]["call"].startswith("samebits") else text


def main() -> None:
    reports, machine = (audited(), audited("--fix")), describe_machine({})
    runs = [finding["runs"] for report in reports for finding in report["findings"] if finding["repeats"]]
    page = PAGE.format(
        machine=f"{machine['cores']} cores ({machine['CPU']})",
        versions=", ".join(f"{NAMES[name]} {found['version']}" for name, found in reports[0]["frameworks"].items()),
        fewest=min(runs),
        most=max(runs),
        columns=" | ".join(NAMES.values()),
    )
    page += "".join(f"| `{op}` | {' | '.join(cell(op, name, *reports) for name in NAMES)} |\n" for op in CATALOGUE)
    (Path(__file__).parents[1] / "docs/status.md").write_text(page, "utf-8")


if __name__ == "__main__":
    main()
