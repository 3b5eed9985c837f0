"""The causes inside one op that had equal inputs: `duplicate-indices`, `thread-count` and `racy-kernel`."""

from collections.abc import Iterable

from samebits.check import setups
from samebits.check.cause_kinds import CauseKind
from samebits.check.evidence import Evidence
from samebits.check.experiments import Experiments
from samebits.check.result import Cause
from samebits.trace.format import OpFlag, ReadingKind
from samebits.trace.pins import Pin
from samebits.trace.reader import Op, Reading

# These are blamed even when an input was too large to hash.
KNOWN_RACES = {"aten.index_put", "aten.index_put_", "aten._index_put_impl_", "aten.put", "aten.put_"}
# The settings that do not change what an op makes of its inputs.
_OUTSIDE_OPS = ("samebits", "--fix seed", "PYTHONHASHSEED", "python", "SAMEBITS_INSTRUCTION_SET")


def overwrite_with_duplicates(evidence: Evidence) -> Cause | None:
    """The op at fault writes at indices that may repeat."""
    if not (ops := _ops_at_fault(evidence)) or not ops[0].flags & OpFlag.OVERWRITES:
        return None
    sentence = "Several values are written to one place, and any of them may stay."
    return Cause(CauseKind.DUPLICATE_INDICES, ops[0].site, sentence)


def other_thread_count(evidence: Evidence) -> Cause | None:
    """The op at fault ran on another number of threads in each run."""
    if not (ops := _ops_at_fault(evidence)):
        return None
    a, b = ops
    sentence = f"With equal inputs, {a.threads} and {b.threads} threads gave different results."
    return Cause(CauseKind.THREAD_COUNT, a.site, sentence) if a.threads != b.threads else None


def race(evidence: Evidence) -> Cause | None:
    """The op is at fault, and no earlier rule has said how."""
    if not (ops := _ops_at_fault(evidence)):
        return None
    return Cause(CauseKind.RACY_KERNEL, ops[0].site, "The op had equal inputs and gave different results.")


def varied_thread_count(experiments: Experiments) -> Cause | None:
    """The run that differs is the one of `--vary threads`."""
    if experiments.first_run.threads == experiments.second_run.threads:
        return None
    sentence = "Reruns agree, and a run with another thread count does not."
    # Where no op is at fault, the line is found by following every line.
    return Cause(CauseKind.THREAD_COUNT, experiments.divergence.op.site, sentence)


def race_in_compiled_call(experiments: Experiments) -> Cause | None:
    """A call of TensorFlow or JAX had equal inputs, and repeats only with deterministic kernels."""
    op = experiments.divergence.op
    is_suspect = experiments.has_equal_inputs() and op.name.startswith(("tf.", "jax.")) and not experiments.is_fixed
    if not (is_suspect and experiments.is_cured_by(Pin.KERNELS)):
        return None
    if known_to_race := experiments.of_kind(ReadingKind.KERNEL):
        return blame_kernel(experiments, known_to_race[0])
    return Cause(CauseKind.RACY_KERNEL, op.site, "The call repeats only with deterministic kernels.")


def blame_kernel(evidence: Evidence, kernel: Reading) -> Cause:
    return Cause(
        CauseKind.RACY_KERNEL, kernel.site, f"The graph holds {kernel.what}, which races where indices repeat."
    )


def unless_setups_differ(cause: Cause, differing_settings: Iterable[str]) -> Cause:
    """The cause, but `unknown` for one inside an op if two saved runs differ in another setting that may explain it."""
    others = [name for name in differing_settings if not setups.is_about_threads(name) and name not in _OUTSIDE_OPS]
    if cause.kind in (CauseKind.THREAD_COUNT, CauseKind.INSTRUCTION_SET):
        # An earlier rule has weighed the kernels, and the system follows the CPU.
        others = [name for name in others if not setups.is_about_kernels(name) and name != "system"]
    elif cause.kind is not CauseKind.RACY_KERNEL:
        return cause
    if not others:
        return cause
    return Cause(CauseKind.UNKNOWN, None, f"The op had equal inputs, but the runs differ in {', '.join(others)}.")


def _ops_at_fault(evidence: Evidence) -> tuple[Op, Op] | None:
    """Each run's op, if the difference must have begun inside it."""
    if not (ops := evidence.same_op()) or not evidence.has_equal_inputs():
        return None
    op = ops[0]
    if op.flags & OpFlag.RANDOM or (op.flags & OpFlag.UNVERIFIED and op.name not in KNOWN_RACES):
        return None
    return ops
