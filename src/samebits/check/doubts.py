"""The reasons why runs that show no difference may still not be called identical. Each is a sentence for the report."""

import signal

from samebits.check import setups
from samebits.check.alignment import Alignment
from samebits.frameworks.loader import FRAMEWORKS
from samebits.outputs.output import Outputs
from samebits.trace.format import STEP_OP, Detail, Ending, OpFlag
from samebits.trace.reader import Trace

_WATCH = "Call samebits.watch(name, value) on its results"


def failure(trace: Trace) -> str | None:
    """How the target failed, if it did."""
    about = trace.about
    status = about.get("status")
    if not status or about["limited"] or about["stopped"]:
        return None
    return f"exit code {status}" if status > 0 else f"signal {-status} ({signal.strsignal(-status)})"


def about_run(trace: Trace, label: str, outputs: Outputs | None = None) -> str | None:
    """Why this trace proves nothing, whatever it is compared with."""
    return about_ending(trace, label) or _too_little_seen(trace, outputs)


def about_ending(trace: Trace, label: str) -> str | None:
    """How the run failed, or why its trace is cut short."""
    return _unfinished_run(trace, label) or _unfinished_process(trace, label)


def about_both(first: Trace, second: Trace, alignment: Alignment) -> str | None:
    """Why the agreement of two sound traces proves nothing."""
    if alignment.uneven:
        return "the runs agree as far as both go, but one trace is cut short, as by a smaller --steps"
    if (
        first.about.get("poison") == second.about.get("poison")
        and first.has_flag(OpFlag.UNINITIALIZED)
        and first.about.get("key") != second.about.get("key")
    ):
        return "an op reads memory that was never written, which held the same in both runs by chance. Record again"
    return None


def _unfinished_run(trace: Trace, label: str) -> str | None:
    about = trace.about
    if how := failure(trace):
        return f"{about.get('command', 'the target')} failed in {label}, with {how}"
    if trace.is_incomplete():
        return f"the trace of {label} is cut short: it could not be written, perhaps to a full disk"
    if "status" not in about or (about["stopped"] and not about["limited"]):
        return f"the trace of {label} is cut short: the run was interrupted"
    return None


def _unfinished_process(trace: Trace, label: str) -> str | None:
    about = trace.about
    if not about["limited"] and any(p.name == "main" and not p.ending for p in trace.processes().values()):
        return f"the trace of {label} is cut short: the process main ended abruptly"
    for stream in trace.streams().values():
        process = stream.process
        if not (process.ending or about["limited"] or (stream.daemon and process.name != "main")):
            return f"the trace of {label} is cut short: the process {process.name} ended abruptly"
        # `--steps` hides the exit code. A rank that takes no steps may have failed only because we stopped it.
        is_awaited = stream.steps > 0 or (process.rank is not None and not stream.daemon and not about["stopped"])
        if about["limited"] and is_awaited and process.ending != Ending.LIMIT and process.facts.get("failed"):
            return f"the process {process.name} failed in {label}, before its last step"
    return None


def has_nothing(trace: Trace, outputs: Outputs | None) -> bool:
    """Whether a run shows no op, and gave out nothing at all."""
    return not any(stream.length for stream in trace.streams().values()) and not (outputs and outputs.has_any)


def hides_training(trace: Trace) -> bool:
    """Whether a run loaded a framework, while its trace holds neither ops nor steps."""
    if trace.detail is Detail.OPS or any(stream.steps for stream in trace.streams().values()):
        return False
    return not setups.setup_of(trace).keys().isdisjoint(framework.name for framework in FRAMEWORKS if framework.tracer)


def _too_little_seen(trace: Trace, outputs: Outputs | None) -> str | None:
    processes = trace.processes().values()
    untraced = sorted({name for process in processes for name in process.facts.get("untraced", ())})
    if not untraced and has_nothing(trace, outputs):
        return f"nothing was observed: the target ran no op of a framework, and gave out no result. {_WATCH}"
    if not processes:
        return "nothing was observed inside the target: it ran no Python that has samebits, or that was cut short"
    if outputs and outputs.unreadable:
        return f"{outputs.unreadable[0]}. Pass it to --ignore if it is no result"
    if untraced and not any(name == STEP_OP or name.startswith("watch(") for name in trace.op_names(OpFlag.OBSERVED)):
        return f"the target uses {' and '.join(untraced)}, whose ops cannot be traced. {_WATCH}"
    if hides_training(trace) and not trace.op_names(OpFlag.OBSERVED):
        return f"--detail steps saw no optimizer's step, and no array that was kept. {_WATCH}, or record every op"
    not_finite = [why for process in processes for why in process.facts.get("not_finite", ())]
    return f"{not_finite[0]}, so equal bits prove nothing" if not_finite else None
