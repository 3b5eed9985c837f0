"""Writes docs/status.md from two audits, one of them with `--fix`."""

import json
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from samebits.audit.catalogue import CATALOGUE
from samebits.launch.environment import describe_machine

Finding = dict[str, Any]
Report = dict[str, Any]

NAMES = {"torch": "PyTorch", "tensorflow": "TensorFlow", "jax": "JAX", "numpy": "NumPy"}
RACES, THREADS, ORDER, STABLE = "Differs from run to run", "Depends on the threads", "Depends on row order", "Stable"
INTRODUCTION = """\
<!-- Written by `make status`. Edit benchmarks/status.py, and run it again. -->

# Which ops repeat

This page shows what [`samebits audit`](audit.md) finds in each framework, as it is installed and under `samebits run`.
It was measured on {machine}, where each op that repeated did so in {fewest} to {most} runs. Your install may
differ, so run the audit on it.

An op's result and its gradient are each listed under the first of these findings that applies.

| Finding | Meaning |
|---|---|
| Differs from run to run | The same input gave different bytes. A script that uses the op does not repeat. |
| Depends on the threads | It repeats, but gives other bytes with another thread count. |
| Depends on row order | It repeats at either thread count, but gives other bytes when the input's rows are shuffled. |

An op that a framework's section does not name was stable: its bytes never changed. The last section lists
[all the ops](#the-ops-of-the-audit). In PyTorch, [portable mode](portable.md) ends the dependence on threads.
"""


def audited(*options: str) -> Report:
    """Run a whole audit with these options, and return its JSON report."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "audit.json")
        subprocess.run([sys.executable, "-m", "samebits", "audit", "--json", path, *options], stdout=subprocess.DEVNULL)
        report = json.loads(path.read_text())
    if report["gaps"] or set(report["frameworks"]) != set(NAMES):
        sys.exit(f"the audit is incomplete: {report['gaps']}")
    return report


def title(finding: Finding) -> str:
    """Return the row under which a finding is listed."""
    if finding["status"] != "ok":
        return RACES if finding["status"] == "varies" else finding["status"].capitalize()
    if finding["same_across_threads"] is False:
        return THREADS
    return ORDER if finding["same_across_row_order"] is False else STABLE


def names(ops: Iterable[str]) -> str:
    return ", ".join(f"`{op}`" for op in dict.fromkeys(ops))


def cell(row: str, findings: list[Finding]) -> str:
    """Return the results and the gradients that belong in a row."""
    results, gradients = (
        names(x["op"] for x in findings if (title(x), x["part"]) == (row, part)) for part in ("forward", "gradient")
    )
    return "<br>".join(filter(None, [results, gradients and f"The gradient of {gradients}"])) or "None"


def section(framework: str, *reports: Report) -> str:
    """Return one framework's findings, from the reports without and with `--fix`."""
    stock, fixed = ([x for x in report["findings"] if x["framework"] == framework] for report in reports)
    rows = [row for row in dict.fromkeys([RACES, THREADS, ORDER, *map(title, stock + fixed)]) if row != STABLE]
    text = f"## {NAMES[framework]} {reports[0]['frameworks'][framework]['version']}\n\n"
    text += "| Finding | As installed | Under `samebits run` |\n|---|---|---|\n"
    text += "".join(f"| {row} | {cell(row, stock)} | {cell(row, fixed)} |\n" for row in rows)
    if missing := names(op for op in CATALOGUE if all(x["op"] != op for x in stock)):
        text += f"\n{textwrap.fill(f'Not measured: {missing}.', 120)}\n"
    if ours := names(x["op"] for x in stock if x["call"].startswith("samebits")):
        sentence = f"The audit has no {NAMES[framework]} call for these, and measures samebits's function: {ours}."
        text += f"\n{textwrap.fill(sentence, 120)}\n"
    return text


def page(machine: str, *reports: Report) -> str:
    runs = [finding["runs"] for report in reports for finding in report["findings"] if finding["repeats"]]
    parts = [
        INTRODUCTION.format(machine=machine, fewest=min(runs), most=max(runs)),
        *(section(framework, *reports) for framework in NAMES),
        f"## The ops of the audit\n\n`--op` takes these names.\n\n{textwrap.fill(names(CATALOGUE), 120)}\n",
    ]
    return "\n".join(parts)


def main() -> None:
    machine = describe_machine({})
    text = page(f"{machine['cores']} cores ({machine['CPU']})", audited(), audited("--fix"))
    (Path(__file__).parents[1] / "docs/status.md").write_text(text, "utf-8")


if __name__ == "__main__":
    main()
