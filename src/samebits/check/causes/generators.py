"""The cause `unseeded-rng`: a random generator got no seed, or a different one in each run."""

from samebits.check.alignment import family_of
from samebits.check.cause_kinds import RUN_DETERMINISTICALLY, CauseKind
from samebits.check.causes import system
from samebits.check.estimator_lines import made_without_seed
from samebits.check.evidence import Evidence, global_generator_source
from samebits.check.experiments import Experiments, Group
from samebits.check.result import Cause
from samebits.determinism.libraries import BY_MODULE
from samebits.trace.format import OpFlag, ReadingKind
from samebits.trace.reader import Reading, Site

_IN_WORKERS = " A seed in the parent does not reach workers that start afresh, as joblib's do."
_RESEEDING_ADVICE = {
    name: f"Call {name.removesuffix('seed')}manual_seed with a fixed number instead. Or use {RUN_DETERMINISTICALLY}"
    for name in ("torch.seed", "torch.Generator.seed")
}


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
    """No draw from a global generator was seen, and yet flipping it changes the run."""
    # SciPy holds NumPy's generator itself, and other libraries draw in compiled code, so their draws leave no reading.
    readings = experiments.of_kind(ReadingKind.GLOBAL)
    likeliest = sorted(readings, key=lambda reading: reading.site is None)
    names = {global_generator_source(what): what for what in (*(r.what for r in likeliest), "numpy.random")}
    groups: list[Group] = [(source,) for source in names if source not in experiments.replayable_sources()]
    if experiments.is_fixed or not (flip := experiments.bisect(groups, experiments.replayed)):
        return None
    # With no draw to show for it, a difference that has only a few forms may have followed the flip by chance.
    if experiments.rerun().near != experiments.replayed.near or experiments.rerun(flip.group).near != flip.outcome.near:
        return None
    what = names[flip.group[0]]
    if what not in BY_MODULE:
        sentence = "A library draws from NumPy's global generator, which was never seeded."
        return Cause(CauseKind.UNSEEDED_RNG, None, sentence)
    site = next(reading.site for reading in likeliest if reading.what == what)
    return _blame_library(what, site)


def _blame_library(what: str, site: Site | None) -> Cause:
    sentence = f"{'This line' if site else 'The script'} draws from {what}'s own generator, which has no seed."
    return Cause(CauseKind.UNSEEDED_RNG, site, sentence, f"{BY_MODULE[what].advice} Or use {RUN_DETERMINISTICALLY}")


def unseeded_in_pool(evidence: Evidence) -> Cause | None:
    """A pool's worker has an unseeded generator. No replay repeats that, as the tasks may go to other workers."""
    for reading in evidence.replayable_sources().values():
        if reading.kind == ReadingKind.RNG and evidence.is_in_pool(reading.stream):
            return blame_generator(evidence, reading)
        if reading.kind == ReadingKind.DRAW and evidence.is_in_pool(reading.stream):
            return blame_draw(evidence, reading)
    return None


def copied_by_fork(experiments: Experiments) -> Cause | None:
    """Forked workers go on with copies of their parent's generator, so a task's draws depend on who gets it."""
    draws = experiments.of_kind(ReadingKind.FORKED)
    if not draws or experiments.is_fixed:
        return None
    sentence = (
        f"This line draws from the copy of {draws[0].what}'s global generator that each forked worker has, "
        "and which worker gets a task is chance."
    )
    advice = f"Give each task a seed of its own, as with np.random.default_rng(task). Or use {RUN_DETERMINISTICALLY}"
    return Cause(CauseKind.UNSEEDED_RNG, draws[0].site, sentence, advice)


def blame_generator(evidence: Evidence, made: Reading) -> Cause:
    advice = _RESEEDING_ADVICE.get(made.what)
    return Cause(CauseKind.UNSEEDED_RNG, made.site, f"A {made.what} is made or reseeded here without a seed.", advice)


def blame_draw(evidence: Evidence, draw: Reading) -> Cause:
    """Blame a draw from a global generator that has no seed, at the line that the user would edit."""
    if draw.what in BY_MODULE:
        return _blame_library(draw.what, _on_the_differing_line(evidence, draw).site)
    if load := _resumed_at(evidence, draw):
        sentence = f"This process resumes here, but never restores or seeds {draw.what}'s global generator."
        return Cause(CauseKind.UNSEEDED_RNG, load.site, sentence)
    if any(reading.site == draw.site for reading in evidence.of_kind(ReadingKind.KERAS)):
        seeds = sorted(evidence.of_kind(ReadingKind.SEED), key=lambda seed: seed.what != "tensorflow")
        sentence = "Keras takes its seeds from Python's random, which only keras.utils.set_random_seed seeds too."
        return Cause(CauseKind.UNSEEDED_RNG, seeds[0].site if seeds else draw.site, sentence)
    draw = _on_the_differing_line(evidence, draw)
    is_forked = "/" in draw.stream and draw.what == "random"
    why = "Python reseeds it in every new process" if is_forked else "it was never seeded in this process"
    is_in_worker = _is_worker_process(evidence, draw.stream)
    if estimator := _estimator_behind(evidence, draw):
        class_name, site = estimator
        where = "a worker process" if is_in_worker else "this process"
        sentence = f"This {class_name} has no random_state, so it draws from {draw.what}'s global generator, "
        sentence += f"which was never seeded in {where}."
        advice = f"Pass random_state= to {class_name}.{_IN_WORKERS if is_in_worker else ''}"
        return Cause(CauseKind.UNSEEDED_RNG, site, sentence, f"{advice} Or use {RUN_DETERMINISTICALLY}")
    sentence = f"This line draws from {draw.what}'s global generator, and {why}."
    if is_in_worker:
        advice = f"Give each task a seed of its own.{_IN_WORKERS} Or use {RUN_DETERMINISTICALLY}"
        return Cause(CauseKind.UNSEEDED_RNG, draw.site, sentence, advice)
    return Cause(CauseKind.UNSEEDED_RNG, draw.site, sentence)


def _on_the_differing_line(evidence: Evidence, first: Reading) -> Reading:
    """The unseeded draw on the line where the runs part, or else the first. An earlier one may have had no effect."""
    site = evidence.divergence.op.site
    draws = (draw for draw in evidence.of_kind(ReadingKind.DRAW) if draw.what == first.what and draw.value)
    return next((draw for draw in draws if site and draw.site == site), first)


def _is_worker_process(evidence: Evidence, name: str) -> bool:
    """Whether a stream is that of a child process which takes a pool's tasks."""
    streams = evidence.first.streams().values()
    return "/" in name and any(stream.pooled and stream.name == stream.process.name == name for stream in streams)


def _estimator_behind(evidence: Evidence, draw: Reading) -> tuple[str, Site] | None:
    """The class of an object that drew for want of a `random_state`, and the user's line that makes it."""
    files = sorted({file for process in evidence.first.processes().values() for file in process.facts.get("files", ())})
    # A worker may run none of the user's code.
    used_at = draw.site if draw.site and draw.site.file in files else evidence.divergence.op.site
    for reading in evidence.of_kind(ReadingKind.ESTIMATOR):
        is_same_draw = (reading.stream, reading.site) == (draw.stream, draw.site)
        if is_same_draw and (site := made_without_seed(reading.what, files, used_at)):
            return reading.what, site
    return None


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
