"""Shows a result as JSON, for programs. Its keys are a promise: add to them, but never rename or remove one."""

import json
import math

from samebits.check.result import Divergence, Dump, Result, StepDistance, WeightDifference
from samebits.report import wording
from samebits.report.source import place_in_json


def render(result: Result) -> str:
    report = {
        "format": 1,
        "verdict": result.verdict.value,
        "ops_compared": result.ops_compared + result.arrays_compared,
        "outputs_compared": result.outputs_compared,
        "varied": [factor.value for factor in result.varied],
        "divergence": _divergence(result, result.divergence) if result.divergence else None,
        "next_commands": result.next_commands,
        "reason": result.reason,
        "weights": _weights(result.weights) if result.weights else None,
        "environment": {name: list(values) for name, values in result.environment.items()},
        "warnings": result.warnings,
        "set_aside": result.set_aside,
        "not_seen": result.unseen,
    }
    if result.dump:
        report["dump"] = _dump(result.dump)
    return json.dumps(report, indent=2) + "\n"


def _divergence(result: Result, divergence: Divergence) -> dict[str, object]:
    cause = result.cause
    return {
        "op": divergence.op.name,
        **place_in_json(divergence.op.site, result.folder),
        "module": divergence.op.module,
        "calls": [place_in_json(site, result.folder) for site in divergence.op.calls],
        "step": divergence.op.step,
        "size": _size(result.weight_difference) if result.weight_difference else None,
        "rank": None if divergence.was_received else divergence.rank,
        "library": divergence.library,
        "cause": cause.kind.label,
        "origin": place_in_json(cause.origin, result.folder) if cause.origin else None,
        "evidence": cause.evidence,
        "advice": wording.advice(result),
        "varied": result.differs_with.value if result.differs_with else None,
    }


def _dump(dump: Dump) -> dict[str, object]:
    # JSON has no infinity.
    max_abs = dump.max_abs if dump.max_abs is not None and math.isfinite(dump.max_abs) else None
    return {"files": list(map(str, dump.files)), "exact": dump.is_exact, "max_abs": max_abs, "note": dump.note or None}


def _size(difference: WeightDifference) -> dict[str, object]:
    return {"step": difference.step, "relative_distance": difference.distance, "parameters": difference.parameters}


def _weights(steps: list[StepDistance]) -> dict[str, object]:
    last = steps[-1]
    return {
        "differ": last.differs,
        "step": last.step,
        "first_step": next((weights.step for weights in steps if weights.differs), None),
        "relative_distance": last.distance,
    }
