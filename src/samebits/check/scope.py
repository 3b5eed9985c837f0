"""Says what a comparison covered, what it could not see, and what the user should be warned of."""

import os
from collections.abc import Iterator

from samebits.base.cells import place
from samebits.check import doubts, machines, setups
from samebits.check.alignment import Alignment
from samebits.outputs.output import VALUE_PREFIX
from samebits.trace.format import STEP_OP, OpFlag, ReadingKind
from samebits.trace.pins import LeftoverUse
from samebits.trace.reader import Trace

_MOST_WARNINGS_OF_A_KIND = 5
# By the first part of an op's name. Any other is PyTorch's, where each library of ops has its own.
_FRAMEWORKS = {"tf": "TensorFlow", "jax": "JAX"}
# The kinds of observed value, each with the ways in which its name may begin.
_OBSERVED = {
    "the weights after each step": (STEP_OP,),
    "watched values": ("watch(",),
    "arrays left in __main__": ("__main__.",),
    "saved arrays": ("numpy.", "pickle.", "joblib.", "torch.save"),
}
_COMPILED_CALLS = ("torch.compile", "tf.function", "jax.")


def compared(trace: Trace) -> list[str]:
    """The kinds of result that the trace holds, besides the run's outputs."""
    observed = trace.op_names(OpFlag.OBSERVED)
    prefixes = {name.partition(".")[0] for name in set(trace.op_names()) - set(observed)}
    found = []
    if frameworks := sorted({_FRAMEWORKS.get(prefix, "PyTorch") for prefix in prefixes}):
        found.append(f"the results of every {' and '.join(frameworks)} op")
    observed = [name for name in observed if not (trace.hides_main_arrays and name.startswith(VALUE_PREFIX))]
    return found + [text for text, starts in _OBSERVED.items() if any(name.startswith(starts) for name in observed)]


def unseen(trace: Trace, alignment: Alignment, has_outputs: bool, has_ops: bool) -> list[str]:
    """The parts of the run that were not compared."""
    processes = trace.processes().values()
    found = ["standard error" if has_outputs else "NumPy and Python values that reach none of those"]
    if not has_ops:
        found.append("the results of single ops, which --detail steps leaves out")
    if any(name.startswith(_COMPILED_CALLS) for name in trace.op_names()):
        found.append("the inside of compiled calls")
    found += sorted({f"the ops of {name}" for process in processes for name in process.facts.get("untraced", ())})
    found += sorted({text for process in processes for text in process.facts.get("unseen", ())})
    found += [text for text in trace.about.get("unseen", ()) if text not in found]
    held, total = machines.ranks_in(trace)
    if len(held) < total:
        found.append(machines.OTHER_RANKS)
    if trace.about.get("limited"):
        found.append("what comes after the last step")
    if alignment.cut_off:
        found.append("the last ops of daemons that got further in one run")
    return found


def warnings(first: Trace, second: Trace) -> list[str]:
    """The files that the first run left for the second, the children that failed, and the ops that were let through."""
    leftovers = sorted(set(_leftover_files(second)))
    found = leftovers[:_MOST_WARNINGS_OF_A_KIND] + _failed_children(first)[:_MOST_WARNINGS_OF_A_KIND]
    if any(doubts.hides_training(trace) for trace in (first, second)):
        found.append("no optimizer's step was seen, so weights that were neither kept nor saved were not compared")
    return found + _let_through(first, second)


def _let_through(first: Trace, second: Trace) -> list[str]:
    """One warning that names every op, each with one of its lines."""
    by_op: dict[str, str] = {}
    for trace in (first, second):
        folder = os.path.join(trace.about.get("folder", ""), "")
        for text in setups.let_through(trace):
            by_op.setdefault(text.partition(" at ")[0], text.replace(f" at {folder}", " at ", 1))
    listed = ", ".join(by_op.values())
    return [f"another CPU may give other bits, since portable mode let through {listed}"] if by_op else []


def _leftover_files(trace: Trace) -> Iterator[str]:
    for reading in trace.readings(ReadingKind.FILE):
        if reading.what == LeftoverUse.CACHE.value:
            continue
        where = f" at {place(os.path.basename(reading.site.file), reading.site.line)}" if reading.site else ""
        yield f"the first run wrote {reading.value}, and a later run read it{where}: the runs did not start alike"


def _failed_children(trace: Trace) -> list[str]:
    if doubts.failure(trace) or trace.about.get("limited"):
        return []
    failed = (process.name for process in trace.processes().values() if process.facts.get("failed"))
    return [f"the process {name} failed, so what it would have done was not compared" for name in failed]
