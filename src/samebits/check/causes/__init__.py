"""Finds why two runs differ, by trying rules in order until one names a cause.

Each module holds the rules for one family of causes. A rule returns a `Cause`, or None if it does not apply. One that
takes `Evidence` only reads the two traces, and one that takes `Experiments` may also run the target again.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from samebits.check.cause_kinds import CauseKind
from samebits.check.causes import (
    files,
    generators,
    instruction_sets,
    kernels,
    libraries,
    memory,
    portable,
    sets,
    suspects,
    system,
    unknown,
    workers,
)
from samebits.check.evidence import Evidence
from samebits.check.experiments import Experiments, GaveUp
from samebits.check.next_commands import lacks_ops
from samebits.check.result import Cause, Divergence
from samebits.trace.format import STEP_OP, OpFlag
from samebits.trace.reader import Site

_Known = TypeVar("_Known", bound=Evidence)
Rule = Callable[[_Known], Cause | None]

# What the op at the divergence shows by itself, whatever the machine.
_OF_THE_OP: tuple[Rule[Evidence], ...] = (
    unknown.received_from_another_rank,
    portable.other_arithmetic,
    memory.uninitialized_input,
    generators.unseeded_op,
    portable.covered_op,
)

# What it shows of its kernel and of its threads.
_OF_ITS_KERNEL: tuple[Rule[Evidence], ...] = (
    kernels.overwrite_with_duplicates,
    instruction_sets.at_the_op,
    kernels.other_thread_count,
    kernels.race,
    workers.shared_by_tasks,
)

# Without reruns, a source is named only if it is the one thing known to vary.
_IN_TRACES: tuple[Rule[Evidence], ...] = (
    *_OF_THE_OP,
    *_OF_ITS_KERNEL,
    workers.shared_generator,
    suspects.at_a_differing_seed,
    generators.differing_seed,
    suspects.only_suspect,
)

# Without ops, a race cannot be ruled out, so only a seed that differs is taken for the cause.
_IN_STEPS: tuple[Rule[Evidence], ...] = (suspects.at_a_differing_seed, generators.differing_seed)

_BY_EXPERIMENT: tuple[Rule[Experiments], ...] = (
    *_OF_THE_OP,
    instruction_sets.varied_cpu,
    *_OF_ITS_KERNEL,
    kernels.varied_thread_count,
    # What earlier runs wrote, which may keep any rerun from even finishing.
    files.leftover_file,
    # What can be replayed.
    suspects.flipped_source,
    # What keeps any rerun from repeating the first run.
    system.value_behind_a_seed,
    generators.differing_seed,
    workers.shared_generator,
    # What can only be pinned.
    sets.address_order,
    workers.completion_order,
    workers.parallel_pipeline,
    system.flipped_value,
    kernels.race_in_compiled_call,
    # What is left, when replaying and pinning all that can be has left the runs apart.
    generators.unseeded_in_pool,
    generators.copied_by_fork,
    workers.shared_queue,
    libraries.native_order,
    libraries.threads_inside,
    libraries.uninitialized_result,
    libraries.library_call,
    workers.race,
)


# These are found by following every line, and their reports name the library.
_WANTING_A_LINE = (CauseKind.NATIVE_ORDER, CauseKind.LIBRARY_CALL)
_OF_THE_MACHINE = (CauseKind.THREAD_COUNT, CauseKind.INSTRUCTION_SET)


def find_in_traces(evidence: Evidence) -> Cause:
    """The cause that two traces show by themselves."""
    return _first_found(_IN_STEPS if lacks_ops(evidence.first, evidence.second) else _IN_TRACES, evidence)


def find_by_experiment(experiments: Experiments) -> Cause:
    """The cause that reruns show. If they fail or the user interrupts them, it is the one that the traces show."""
    try:
        return _first_found(_BY_EXPERIMENT, experiments)
    except (GaveUp, KeyboardInterrupt):
        return find_in_traces(experiments)


def _first_found(rules: Iterable[Rule[_Known]], known: _Known) -> Cause:
    for rule in rules:
        if cause := rule(known):
            return portable.with_advice(known, cause)
    return unknown.with_suspects(known)


def at_first_line(experiments: Experiments, cause: Cause) -> tuple[Divergence, Cause]:
    """The divergence and its cause, moved to the first line whose result differs if no op shows that line."""
    divergence = experiments.traced_back(cause)
    is_value = divergence.both_have(OpFlag.OBSERVED) and divergence.op.name != STEP_OP
    if cause.kind is CauseKind.LEFTOVER_FILE:
        return (_moved(divergence, cause.origin) if divergence.difference else divergence), cause
    if not (is_value or cause.kind in _WANTING_A_LINE or cause.origin is None):
        return divergence, cause
    try:
        line = experiments.first_line()
    except (GaveUp, KeyboardInterrupt):
        line = None
    if line is None:
        return (_moved(divergence, cause.origin) if divergence.op.site is None else divergence), cause
    # The line that starts a pool says less than the one in its tasks that races.
    is_in_task = cause.kind is CauseKind.THREAD_RACE and re.search(r"/(task |map#|parallel#)", line.writer)
    if cause.origin is None or cause.kind in _OF_THE_MACHINE or is_in_task:
        cause = replace(cause, origin=line.site)
    if is_value:
        divergence = _moved(divergence, line.site)
    return replace(divergence, library=line.library if is_value or cause.origin == line.site else None), cause


def _moved(divergence: Divergence, site: Site | None) -> Divergence:
    first, second = (op and op._replace(site=site) for op in (divergence.first, divergence.second))
    return replace(divergence, first=first, second=second)
