"""The cause `instruction-set`: two runs had other CPUs, or libraries that chose other kernels on them."""

import math
import re

from samebits.check import setups
from samebits.check.cause_kinds import CauseKind
from samebits.check.causes import kernels, portable
from samebits.check.evidence import Evidence
from samebits.check.experiments import Experiments
from samebits.check.result import Cause
from samebits.trace.format import OpFlag, ReadingKind
from samebits.trace.reader import Op

# PyTorch gives an op one thread unless it has more elements than this.
_GRAIN_SIZE = 32_768


def at_the_op(evidence: Evidence) -> Cause | None:
    """An op on the CPU had equal inputs, and the runs' kernels differ."""
    settings = setups.kernel_differences(evidence.first, evidence.second, of_numpy=False)
    if not (settings and (ops := _ops_at_fault(evidence))) or setups.setup_of(evidence.first).get("GPU"):
        return None
    (a, b), shown = ops, setups.in_words(settings)
    if a.threads != b.threads and not _is_serial(evidence, a):
        sentence = f"The op had equal inputs, on {a.threads} and {b.threads} threads, and the runs differ in {shown}."
        return Cause(CauseKind.UNKNOWN, None, sentence, "Record both runs with the same --threads, and compare again.")
    return Cause(CauseKind.INSTRUCTION_SET, a.site, f"The op had equal inputs, and the runs differ in {shown}.")


def varied_cpu(experiments: Experiments) -> Cause | None:
    """The run that differs is the one of `--vary cpu`."""
    if not experiments.second_run.plan.imitates_other_cpu:
        return None
    sentence = "Reruns agree, and a run with the kernels of an older CPU does not."
    if experiments.has_equal_inputs() and not experiments.divergence.op.flags & OpFlag.UNVERIFIED:
        sentence = "With equal inputs, the kernels of an older CPU gave a different result."
    # Where no op is at fault, the line is found by following every line.
    return Cause(CauseKind.INSTRUCTION_SET, experiments.divergence.op.site, sentence)


def blame_kernels(evidence: Evidence) -> Cause:
    """Blame the kernels for a value that no traced op made."""
    shown = setups.in_words(setups.kernel_differences(evidence.first, evidence.second))
    sentence = f"Nothing else is known to vary, and the runs differ in {shown}."
    return Cause(CauseKind.INSTRUCTION_SET, evidence.divergence.op.site, sentence)


def _ops_at_fault(evidence: Evidence) -> tuple[Op, Op] | None:
    """Each run's op, if it had equal inputs and is not known to race."""
    if not (ops := evidence.same_op()) or not evidence.has_equal_inputs() or ops[0].name in kernels.KNOWN_RACES:
        return None
    if portable.is_covered(evidence):
        return None
    # A vector unit makes other normal numbers from the same seed.
    if ops[0].flags & OpFlag.RANDOM:
        return None if evidence.differing(ReadingKind.SEED) else ops
    return None if ops[0].flags & OpFlag.UNVERIFIED else ops


def _is_serial(evidence: Evidence, op: Op) -> bool:
    """Whether the number of threads cannot have mattered, as the op draws, or the run had only small tensors."""
    if op.flags & OpFlag.RANDOM:
        return True
    stream, position = evidence.first.streams()[evidence.divergence.stream], evidence.divergence.position
    shapes = (text.partition("[")[2] for text in evidence.first.shapes_until(stream, position))
    is_small = all(math.prod(map(int, re.findall(r"\d+", shape))) <= _GRAIN_SIZE for shape in shapes)
    # The libraries behind products and convolutions share out even small ones.
    return is_small and op.name.startswith("aten.") and not re.search("mm|mv|dot|conv|linalg|rnn|attention", op.name)
