"""The report for programs. Its keys are a promise: add to them, but never rename or remove one."""

import json

from samebits.check.result import Result
from samebits.report import wording
from samebits.trace.reader import Site


def render(result: Result) -> str:
    def where(site: Site | None) -> dict[str, object]:
        return {"file": site and wording.short_path(result, site.file), "line": site and site.line}

    found = result.divergence
    divergence = found and {
        "op": found.op.name,
        **where(found.op.site),
        "step": found.op.step,
        "rank": None if found.was_received else found.rank,
        "cause": result.cause.name,
        "origin": result.cause.origin and where(result.cause.origin),
        "evidence": result.cause.evidence,
        "advice": wording.advice(result),
        "varied": result.differs_with,
    }
    last = result.weights[-1] if result.weights else None
    report = {
        "format": 1,
        "verdict": result.verdict,
        "ops_compared": result.ops_compared,
        "varied": result.varied,
        "divergence": divergence,
        "reason": result.reason,
        "weights": last and {"differ": last.differs, "step": last.step, "relative_distance": last.distance},
        "environment": {name: list(values) for name, values in result.environment.items()},
        "warnings": result.warnings,
    }
    return json.dumps(report, indent=2) + "\n"
