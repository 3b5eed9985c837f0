"""The cause `unseeded-rng`: a random generator got no seed, or a different one in each run."""

from samebits.check.alignment import family_of
from samebits.check.cause_kinds import CauseKind
from samebits.check.causes import system
from samebits.check.evidence import Evidence, global_generator_source
from samebits.check.experiments import Experiments
from samebits.check.result import Cause
from samebits.trace.format import OpFlag, ReadingKind
from samebits.trace.reader import Reading


def unseeded_op(evidence: Evidence) -> Cause | None:
    """The op drew from a generator that was never seeded."""
    if not (ops := evidence.same_op()) or not ops[0].flags & OpFlag.UNSEEDED:
        return None
    return Cause(CauseKind.UNSEEDED_RNG, ops[0].site, "This line draws from PyTorch's generator before it is seeded.")


def not_seeded_anew(evidence: Evidence) -> Cause | None:
    """A random op differs between two calls in one process, where the second goes on with the first's generator."""
    if not evidence.divergence.both_have(OpFlag.RANDOM):
        return None
    return Cause(CauseKind.UNSEEDED_RNG, evidence.divergence.op.site, "The generator is not seeded anew in each run.")


def differing_seed(evidence: Evidence) -> Cause | None:
    """A seed differs between the runs, and no replayed source accounts for it."""
    if not (seeds := evidence.differing(ReadingKind.SEED)):
        return None
    seed, other = seeds[0]
    assert other is not None
    sentence = f"The seed at this line was {seed.value} in one run and {other.value} in the other."
    return system.clock_or_pid_as_seed(evidence, seed, sentence) or Cause(CauseKind.UNSEEDED_RNG, seed.site, sentence)


def unseeded_in_library(experiments: Experiments) -> Cause | None:
    """No draw from NumPy's global generator was seen, and yet flipping it changes the run."""
    # SciPy holds that generator itself, so its draws leave no reading.
    source = global_generator_source("numpy.random")
    if source in experiments.replayable_sources() or experiments.is_fixed:
        return None
    if not experiments.bisect([(source,)], experiments.replayed):
        return None
    return Cause(CauseKind.UNSEEDED_RNG, None, "A library draws from NumPy's global generator, which was never seeded.")


def unseeded_in_pool(evidence: Evidence) -> Cause | None:
    """A pool's worker has an unseeded generator. No replay repeats that, as the tasks may go to other workers."""
    for reading in evidence.replayable_sources().values():
        if reading.kind == ReadingKind.RNG and evidence.is_in_pool(reading.stream):
            return blame_generator(evidence, reading)
        if reading.kind == ReadingKind.DRAW and evidence.is_in_pool(reading.stream):
            return blame_draw(evidence, reading)
    return None


def blame_generator(evidence: Evidence, made: Reading) -> Cause:
    return Cause(CauseKind.UNSEEDED_RNG, made.site, f"A {made.what} is made or reseeded here without a seed.")


def blame_draw(evidence: Evidence, draw: Reading) -> Cause:
    """Blame a draw from a global generator that has no seed, at the line that the user would edit."""
    if load := _resumed_at(evidence, draw):
        sentence = f"This process resumes here, but never restores or seeds {draw.what}'s global generator."
        return Cause(CauseKind.UNSEEDED_RNG, load.site, sentence)
    if any(reading.site == draw.site for reading in evidence.of_kind(ReadingKind.KERAS)):
        seeds = sorted(evidence.of_kind(ReadingKind.SEED), key=lambda seed: seed.what != "tensorflow")
        sentence = "Keras takes its seeds from Python's random, which only keras.utils.set_random_seed seeds too."
        return Cause(CauseKind.UNSEEDED_RNG, seeds[0].site if seeds else draw.site, sentence)
    is_forked = "/" in draw.stream and draw.what == "random"
    why = "Python reseeds it in every new process" if is_forked else "it was never seeded in this process"
    return Cause(CauseKind.UNSEEDED_RNG, draw.site, f"This line draws from {draw.what}'s global generator, and {why}.")


def _resumed_at(evidence: Evidence, draw: Reading) -> Reading | None:
    """What the job that drew had loaded, if another job of its kind loaded nothing there and did seed the generator."""
    loads = evidence.of_kind(ReadingKind.LOAD)
    for seed in evidence.of_kind(ReadingKind.SEED):
        is_sibling = seed.stream != draw.stream and family_of(seed.stream) == family_of(draw.stream)
        if seed.what == draw.what and is_sibling:
            shared = {load.site for load in loads if load.stream == seed.stream}
            own = (load for load in loads if load.stream == draw.stream and load.time < draw.time)
            return next((load for load in own if load.site not in shared), None)
    return None
