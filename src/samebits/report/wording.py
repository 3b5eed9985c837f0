"""The sentences that every view of a result shares."""

import shlex
from itertools import islice

from samebits.check.cause_kinds import CauseKind
from samebits.check.result import Divergence, Factor, Result
from samebits.outputs.output import VALUE_PREFIX
from samebits.report.source import place_of
from samebits.trace.format import OpFlag
from samebits.trace.reader import Op, Site

_MOST_PARAMETERS = 3
_VARIED = {
    Factor.THREADS: "another thread count",
    Factor.FILE_ORDER: "another order of directory listings",
    Factor.CPU: "other CPU kernels",
    Factor.WORKERS: "another number of DataLoader workers",
}


def place(result: Result, site: Site) -> str:
    return place_of(site, result.folder)


def headline(result: Result) -> str:
    """The words that follow the verdict."""
    ops = result.ops_compared
    if (divergence := result.divergence) and divergence.difference:
        return f"in {divergence.op.name}" + (f", after {_count(ops, 'equal op')}" if ops else "")
    if divergence:
        after = f", after {_count(ops, 'equal op')}" if result.has_ops else ""
        return f"at step {divergence.op.step}{_where(divergence)}{after}"
    if result.reason:
        return result.reason
    counts = {"op": ops, "step": result.steps_compared, "output": result.outputs_compared}
    *others, last = [_count(number, thing) for thing, number in counts.items() if number] or ["0 ops"]
    varied = f", also with {' and with '.join(_VARIED[factor] for factor in result.varied)}" if result.varied else ""
    return f"{result.runs} runs agree on {', '.join(others) + ' and ' if others else ''}{last}{varied}"


def what_differs(divergence: Divergence) -> str:
    """The op's name, or how the runs' paths part."""
    a, b = divergence.first, divergence.second
    if divergence.difference:
        return divergence.op.name
    if a is None or b is None:
        return f"only one run goes on to {divergence.op.name}"
    if a.name != b.name:
        return "the runs take different paths"
    return f"{a.name}, in the backward pass of this line" if a.flags & OpFlag.BACKWARD else a.name


def module(op: Op) -> str | None:
    """The module that ran an op, if one did."""
    return "(the model itself)" if op.module == "" else op.module


def calls(op: Op) -> tuple[Site, ...]:
    """The calls that led to an op from the outermost, if they say more than its line does."""
    # The line may have been moved to where the cause entered.
    return op.calls if len(op.calls) > 1 and op.site in op.calls else ()


def size(result: Result) -> str | None:
    """How the weights differ after the first step at which they do."""
    difference = result.weight_difference
    if difference is None or not (difference.parameters or difference.distance):
        return None
    amount = f" by about {difference.distance:.1e} of their norm" if difference.distance else ""
    text = f"the weights differ{amount} after step {difference.step}"
    if difference.parameters:
        text += f", in {len(difference.parameters):,} of {_count(difference.compared, 'parameter')}"
    return text if amount or result.weights else f"{text}; --full measures by how much"


def parameters(result: Result) -> list[tuple[str, str]]:
    """The few parameters that differ most after that step, each with its distance in words if that is known."""
    found = result.weight_difference.parameters if result.weight_difference else {}
    most = islice(found.items(), _MOST_PARAMETERS)
    return [(name, f"{distance:.1e} of its norm" if distance else "") for name, distance in most]


def variation(result: Result) -> str | None:
    """The note for a difference that only `--vary` showed."""
    if result.differs_with is None:
        return None
    return f"This is not a rerun difference: reruns agree, and only a run with {_VARIED[result.differs_with]} does not."


def advice(result: Result) -> str:
    """What the user should do about a divergence. For most, it is the advice that goes with the kind of cause."""
    if result.divergence and result.divergence.was_received:
        return "Put each run's traces from all machines in a folder, and diff the two folders."
    if result.cause.advice:
        return result.cause.advice
    if result.cause.kind is CauseKind.UNKNOWN and result.divergence and result.divergence.difference:
        name = shlex.quote(result.divergence.difference.output.name.removeprefix(VALUE_PREFIX))
        return f"Look at what this line reads. If the output is no result, pass --ignore {name}."
    if result.cause.kind is CauseKind.UNKNOWN and result.next_commands:
        return "Find the op first, which tells the cause."
    return result.cause.kind.advice_when_fixed if result.fixed else result.cause.kind.advice


def before_commands(commands: list[str]) -> str:
    """The sentence that introduces the commands which find the op."""
    if len(commands) == 1:
        return "To find the op, run:"
    return "To find the op, record again with the machine and the code that each run had, and compare:"


def weights(result: Result) -> str | None:
    """How the runs' weights compare over the steps, if that was measured."""
    if not result.weights:
        return None
    last, parted = result.weights[-1], next((point for point in result.weights if point.differs), None)
    if parted is None:
        return f"equal after every step, to step {last.step}"
    if not last.differs:
        return f"differ after step {parted.step}, but are equal again after step {last.step}"
    if not result.has_ops:
        # Few steps then keep what a distance takes.
        last = next((point for point in reversed(result.weights) if point.distance), last)
    if not last.distance:
        return f"differ from step {parted.step} on"
    return f"differ from step {parted.step} on, and after step {last.step} by about {last.distance:.1e} of their norm"


def dump(result: Result) -> str | None:
    """Where `--dump` put the op's values and how far apart they are, or why it could not."""
    if (saved := result.dump) is None:
        return None
    sentences = [" and ".join(map(str, saved.files))] if saved.files else []
    if saved.max_abs is not None:
        sentences.append(f"the largest absolute difference between their outputs is {saved.max_abs:.3g}")
    return "; ".join([*sentences, saved.note] if saved.note else sentences)


def _where(divergence: Divergence) -> str:
    """The rank, thread or child process that diverged, unless it is the script's main thread."""
    if divergence.rank is not None:
        return f" in what rank {divergence.rank} received" if divergence.was_received else f" on rank {divergence.rank}"
    return "" if divergence.stream == "main" else f" in {divergence.stream.removeprefix('main/')}"


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"
