"""What portable mode says of a divergence: the cause `portable-mode`, and which advice is true for an op."""

from dataclasses import replace

from samebits.base.cells import place
from samebits.check import setups
from samebits.check.cause_kinds import CauseKind
from samebits.check.evidence import Evidence
from samebits.check.result import Cause
from samebits.trace.format import PORTABLE_ARITHMETIC, OpFlag
from samebits.trace.reader import Op, Trace

_USE_IT = (
    "Use --portable or samebits.enable_determinism(seed, portable=True), "
    "with which PyTorch's ops give the same bits on any CPU and any number of threads."
)
_WAS_LET_THROUGH = "Portable mode does not cover this op, and was told to let it through. Replace the op."
_ONLY_PYTORCH = "Portable mode covers only PyTorch's ops: compute this with PyTorch, or once into a file."
_OF_OTHER_FRAMEWORKS = ("tf.", "jax.")


def other_arithmetic(evidence: Evidence) -> Cause | None:
    """The runs part at one of PyTorch's ops, which one of them ran in portable mode, or both in other versions."""
    a, b = evidence.divergence.first, evidence.divergence.second
    if not (a and b and _is_of_pytorch(a) and _is_of_pytorch(b)):
        return None
    ours, theirs = _arithmetic(evidence.first, a), _arithmetic(evidence.second, b)
    if ours == theirs or (a.name == b.name and not evidence.has_equal_inputs()):
        return None
    if ours and theirs:
        sentence = f"The runs used versions {ours} and {theirs} of portable mode's arithmetic."
        return Cause(CauseKind.PORTABLE_MODE, a.site, sentence, "Record both runs with the same release of samebits.")
    sentence = f"Only the {'first' if ours else 'second'} run was in portable mode, which rounds and draws differently."
    return Cause(CauseKind.PORTABLE_MODE, a.site, sentence)


def covered_op(evidence: Evidence) -> Cause | None:
    """An op that portable mode covers had equal inputs, so that neither threads nor the CPU may be blamed."""
    if not (is_covered(evidence) and evidence.has_equal_inputs()):
        return None
    if evidence.divergence.op.flags & (OpFlag.RANDOM | OpFlag.UNVERIFIED):
        return None
    sentence = "The op had equal inputs in portable mode, where threads and the CPU do not change a result."
    if versions := setups.library_differences(evidence.first, evidence.second).get("torch"):
        sentence += f" The runs differ in {setups.in_words({'torch': versions})}."
        return Cause(CauseKind.UNKNOWN, None, sentence, "Record both runs with the same version of PyTorch.")
    return Cause(CauseKind.UNKNOWN, None, sentence, "This is a fault in samebits. Please report it, with this op.")


def is_covered(evidence: Evidence) -> bool:
    """Whether both runs ran the op at the divergence with portable mode's own arithmetic."""
    ops = evidence.same_op()
    if not (ops and _is_of_pytorch(ops[0]) and evidence.divergence.both_have(OpFlag.PORTABLE)):
        return False
    return not (_was_let_through(evidence.first, ops[0]) or _was_let_through(evidence.second, ops[1]))


def with_advice(evidence: Evidence, cause: Cause) -> Cause:
    """The cause, with advice on portable mode if it is the threads or the CPU, and the mode bears on the op."""
    if cause.kind not in (CauseKind.THREAD_COUNT, CauseKind.INSTRUCTION_SET):
        return cause
    op, setup = evidence.divergence.op, setups.setup_of(evidence.first)
    if is_covered(evidence) or not (_is_of_pytorch(op) and evidence.has_equal_inputs()):
        return _with_only_pytorch(cause) if setup.get(PORTABLE_ARITHMETIC) else cause
    if op.flags & OpFlag.PORTABLE:
        return replace(cause, advice=_WAS_LET_THROUGH)
    # The mode would refuse these.
    is_refused = setup.get("GPU") or op.shape.startswith(("float64", "complex"))
    return cause if is_refused else replace(cause, advice=_USE_IT)


def _with_only_pytorch(cause: Cause) -> Cause:
    if cause.kind is CauseKind.THREAD_COUNT:
        return replace(cause, advice=f"{_ONLY_PYTORCH} Or use one thread count everywhere, with --threads N.")
    return replace(cause, advice=_ONLY_PYTORCH)


def _is_of_pytorch(op: Op) -> bool:
    return not (op.flags & (OpFlag.OBSERVED | OpFlag.RECEIVED) or op.name.startswith(_OF_OTHER_FRAMEWORKS))


def _arithmetic(trace: Trace, op: Op) -> object:
    """The version of the arithmetic that an op ran with, or None if it ran outside portable mode."""
    return setups.setup_of(trace).get(PORTABLE_ARITHMETIC) if op.flags & OpFlag.PORTABLE else None


def _was_let_through(trace: Trace, op: Op) -> bool:
    """Whether an op of this name, or one on its line, was let through. The op that was may lie inside this one."""
    name = op.name.rpartition(".")[2].strip("_")
    for text in setups.let_through(trace):
        what, _, line = text.partition(" at ")
        if name in what or (op.site and line == place(op.site.file, op.site.line)):
            return True
    return False
