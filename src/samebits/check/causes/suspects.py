"""The rules that choose among the sources of several families. The chosen source's own family then names the cause."""

import re
from collections.abc import Callable

from samebits.check import setups
from samebits.check.causes import files, generators, instruction_sets, kernels, memory, portable, sets, system, workers
from samebits.check.evidence import Evidence
from samebits.check.experiments import HASH_SEED, Experiments, Group
from samebits.check.result import Cause
from samebits.trace.format import ReadingKind
from samebits.trace.reader import Reading

# A line that keeps nothing of a listing's order.
_SORTED = re.compile(r"\bsorted\((?!.*key=)|\blen\((list\()?[\w.]*(listdir|glob|iterdir)\(")

# What names the cause, for each kind of reading that these rules may choose.
_BLAME: dict[str, Callable[[Evidence, Reading], Cause]] = {
    ReadingKind.RNG: generators.blame_generator,
    ReadingKind.DRAW: generators.blame_draw,
    ReadingKind.CLOCK: system.blame_value,
    ReadingKind.LISTING: files.blame_listing,
    ReadingKind.MEMORY: memory.blame_allocation,
    ReadingKind.ORDER: workers.blame_arrival,
    ReadingKind.PIPELINE: workers.blame_stage,
    ReadingKind.KERNEL: kernels.blame_kernel,
}


def flipped_source(experiments: Experiments) -> Cause | None:
    """Replaying the first run's entropy repeats that run, and flipping one source alone changes it."""
    if experiments.replayed.near != experiments.outcome_of(experiments.first).near:
        return None
    readings = experiments.replayable_sources() | experiments.by_source(ReadingKind.MEMORY)
    flip = experiments.bisect(_groups_to_flip(experiments, readings), experiments.replayed)
    if flip is None:
        return generators.unseeded_in_library(experiments)
    if flip.group == (HASH_SEED,):
        return sets.blame_hash_seed(experiments, flip.outcome)
    source = system.decisive_clock(experiments, flip.group) if len(flip.group) > 1 else flip.group[0]
    return _blame(experiments, readings[source])


def at_a_differing_seed(evidence: Evidence) -> Cause | None:
    """A source that may vary is on the very line of the first seed that differs."""
    if not (seeds := evidence.differing(ReadingKind.SEED)):
        return None
    suspect = next((suspect for suspect in _suspects(evidence) if suspect.site == seeds[0].first.site), None)
    return _blame(evidence, suspect) if suspect else None


def only_suspect(evidence: Evidence) -> Cause | None:
    """One source alone may vary, and it is not the clock, which many scripts read only for their logs."""
    suspects, traces = _suspects(evidence), (evidence.first, evidence.second)
    if evidence.changed_folders() or setups.library_differences(*traces):
        return None
    # Kernels and listings differ between most machines, and seldom matter. An unseeded generator mostly does.
    is_unseeded = any(suspect.kind in (ReadingKind.RNG, ReadingKind.DRAW) for suspect in suspects)
    if not is_unseeded and setups.is_other_program(*traces):
        return None
    is_portable_op = portable.is_covered(evidence) and evidence.has_equal_inputs()
    if not (is_unseeded or is_portable_op) and setups.kernel_differences(*traces) and _is_of_floats(evidence):
        is_alone = all(s.kind == ReadingKind.CLOCK for s in suspects) and not setups.thread_differences(*traces)
        return instruction_sets.blame_kernels(evidence) if is_alone else None
    return _blame(evidence, suspects[0]) if len(suspects) == 1 and suspects[0].kind != ReadingKind.CLOCK else None


def _is_of_floats(evidence: Evidence) -> bool:
    """Whether the runs differ as rounding would make them: in an array of floats that has one shape."""
    ops = evidence.same_op()
    return ops is not None and ops[0].shape == ops[1].shape and ops[0].shape.startswith(("float", "bfloat", "complex"))


def _groups_to_flip(experiments: Experiments, readings: dict[str, Reading]) -> list[Group]:
    """The sources in the groups that are flipped as one, with the likeliest first."""
    # Clock readings make sense only together.
    clocks = tuple(name for name, reading in readings.items() if reading.kind == ReadingKind.CLOCK)
    groups: list[Group] = [(name,) for name in readings if name not in clocks]
    if clocks:
        groups.append(clocks)
    if sets.hash_seed_may_matter(experiments):
        groups.append((HASH_SEED,))
    return groups


def _suspects(evidence: Evidence) -> list[Reading]:
    """One reading for each source that the traces show may vary."""
    suspects = [*evidence.replayable_sources().values(), *evidence.by_source(ReadingKind.ORDER).values()]
    suspects += evidence.of_kind(ReadingKind.PIPELINE)[:1]
    if evidence.has_equal_inputs():
        suspects += evidence.of_kind(ReadingKind.KERNEL)[:1]
    return [s for s in suspects if not (s.kind == ReadingKind.LISTING and s.site and _SORTED.search(s.site.text))]


def _blame(evidence: Evidence, reading: Reading) -> Cause:
    return _BLAME[reading.kind](evidence, reading)
