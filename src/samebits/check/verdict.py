"""From two traces to a verdict. `identical` needs every doubt below to be absent."""

import math
import os
import signal
import struct
from collections.abc import Iterator

from samebits.check import machines
from samebits.check.alignment import compare
from samebits.check.result import Result, StepDistance
from samebits.launch import environment
from samebits.trace.format import STEP_OP, OpFlag
from samebits.trace.reader import Step, Trace

_MOST_POINTS = 400
_SAVES = ("numpy.", "pickle.", "joblib.", "torch.save")
_WATCH = "Call samebits.watch(name, value) on its results"


def judge(first: Trace, second: Trace, labels: tuple[str, str]) -> Result:
    comparison, about = compare(first, second), first.about
    result = Result("identical", about.get("command", ""), about.get("folder", ""), labels, ops_compared=comparison.ops)
    result.fixed = about.get("environment", {}).get("--fix seed") is not None
    result.steps_compared = min(
        max((stream.steps for stream in trace.streams().values()), default=0) for trace in (first, second)
    )
    result.compared, result.unseen = _what_was_compared(first), _what_was_unseen(first)
    result.unseen += ["the last ops of daemons that got further in one run"] * comparison.cut_off
    result.warnings = sorted(set(_file_warnings(second)))[:5] + _failed_children(first)[:5]
    if not second.about.get("stopped"):
        result.environment = environment.differences(first, second)
    if comparison.divergence:
        result.verdict, result.divergence = "diverged", comparison.divergence
        result.steps_compared = comparison.divergence.op.step
    elif (
        reason := doubt(first, labels[0])
        or doubt(second, labels[1])
        or _doubt_of_both(first, second, comparison.uneven)
    ):
        result.verdict, result.reason = "inconclusive", reason
    return result


def failure(trace: Trace) -> str | None:
    """How the target failed, if it did."""
    about = trace.about
    status = about.get("status")
    if not status or about["limited"] or about["stopped"]:
        return None
    return f"exit code {status}" if status > 0 else f"signal {-status} ({signal.strsignal(-status)})"


def doubt(trace: Trace, label: str) -> str | None:
    about, processes, streams = trace.about, trace.processes().values(), trace.streams().values()
    if how := failure(trace):
        return f"{about.get('command', 'the target')} failed in {label}, with {how}"
    if trace.is_incomplete():
        return f"the trace of {label} is cut short: it could not be written, perhaps to a full disk"
    if "status" not in about or (about["stopped"] and not about["limited"]):
        return f"the trace of {label} is cut short: the run was interrupted"
    for stream in streams:
        if not (stream.process.ending or about["limited"] or (stream.daemon and stream.process.name != "main")):
            return f"the trace of {label} is cut short: the process {stream.process.name} ended abruptly"
        # `--steps` hides the exit code. A rank that takes no steps may have failed only because we stopped it.
        process = stream.process
        is_awaited = stream.steps or (process.rank is not None and not stream.daemon and not about["stopped"])
        if about["limited"] and is_awaited and process.ending != "limit" and process.facts.get("failed"):
            return f"the process {process.name} failed in {label}, before its last step"
    untraced = sorted({name for process in processes for name in process.facts.get("untraced", ())})
    if not untraced and not any(stream.length for stream in streams):
        return f"nothing was observed: the target ran no op of a framework, and saved or left no NumPy array. {_WATCH}"
    if untraced and not any(name == STEP_OP or name.startswith("watch(") for name in trace.op_names(OpFlag.OBSERVED)):
        return f"the target uses {' and '.join(untraced)}, whose ops cannot be traced. {_WATCH}"
    for process in processes:
        for why in process.facts.get("not_finite", ()):
            return f"{why}, so equal bits prove nothing"
    return None


def _doubt_of_both(first: Trace, second: Trace, uneven: bool) -> str | None:
    if uneven:
        return "the runs agree as far as both go, but one trace is cut short, as by a smaller --steps"
    if (
        first.about.get("poison") == second.about.get("poison")
        and first.has_flag(OpFlag.UNINITIALIZED)
        and first.about.get("key") != second.about.get("key")
    ):
        return "an op reads memory that was never written, which held the same in both runs by chance. Record again"
    return None


def _what_was_compared(trace: Trace) -> list[str]:
    observed, found = trace.op_names(OpFlag.OBSERVED), []
    prefixes = {name.partition(".")[0] for name in set(trace.op_names()) - set(observed)}
    frameworks = sorted({{"tf": "TensorFlow", "jax": "JAX"}.get(prefix, "PyTorch") for prefix in prefixes})
    found += [f"the results of every {' and '.join(frameworks)} op"] * bool(frameworks)
    kinds = {STEP_OP: "the weights after each step", "watch(": "watched values", "__main__.": "arrays left in __main__"}
    found += [text for prefix, text in kinds.items() if any(name.startswith(prefix) for name in observed)]
    return found + ["saved arrays"] * any(name.startswith(_SAVES) for name in observed)


def _what_was_unseen(trace: Trace) -> list[str]:
    processes = trace.processes().values()
    unseen = ["NumPy and Python values that reach none of those"]
    if any(name.startswith(("torch.compile", "tf.function", "jax.")) for name in trace.op_names()):
        unseen.append("the inside of compiled calls")
    unseen += sorted({f"the ops of {name}" for process in processes for name in process.facts.get("untraced", ())})
    unseen += sorted({text for process in processes for text in process.facts.get("unseen", ())})
    held, ranks = machines.ranks_in(trace)
    if len(held) < ranks:
        unseen.append(machines.OTHER_RANKS)
    if trace.about.get("limited"):
        unseen.append("what comes after the last step")
    return unseen


def _failed_children(trace: Trace) -> list[str]:
    if failure(trace) or trace.about.get("limited"):
        return []
    failed = (process.name for process in trace.processes().values() if process.facts.get("failed"))
    return [f"the process {name} failed, so what it would have done was not compared" for name in failed]


def _file_warnings(trace: Trace) -> Iterator[str]:
    for reading in trace.readings("file"):
        where = f" at {os.path.basename(reading.site.file)}:{reading.site.line}" if reading.site else ""
        yield f"the first run wrote {reading.value}, and a later run read it{where}: the runs did not start alike"


def weight_distances(first: Trace, second: Trace) -> list[StepDistance]:
    """How far apart the weights are after each step of the stream that took the most. Long runs are sampled."""
    theirs = second.streams()
    pairs = [(a, theirs[key]) for key, a in first.streams().items() if key in theirs]
    if not pairs:
        return []
    a, b = max(pairs, key=lambda pair: min(pair[0].steps, pair[1].steps))
    count = min(a.steps, b.steps)
    chosen = sorted({*range(0, count, max(count // _MOST_POINTS, 1)), *range(count)[-1:]})
    steps = ((step, first.step(a, step), second.step(b, step)) for step in chosen)
    return [StepDistance(step, x.weights != y.weights, _distance(x, y)) for step, x, y in steps if x and y]


def _distance(a: Step, b: Step) -> float | None:
    if a.weights == b.weights:
        return 0.0
    if not (a.sketch and b.sketch and a.norm) or len(a.sketch) != len(b.sketch):
        return None
    distance = math.dist(*(struct.unpack(f"<{len(sketch) // 8}d", sketch) for sketch in (a.sketch, b.sketch))) / a.norm
    return distance if math.isfinite(distance) and distance > 0 else None
