"""The causes in the timing of threads and processes: `completion-order` and `thread-race`."""

from samebits.check.cause_kinds import RUN_DETERMINISTICALLY, CauseKind
from samebits.check.evidence import Evidence
from samebits.check.experiments import Experiments
from samebits.check.result import Cause
from samebits.trace.format import OpFlag, ReadingKind
from samebits.trace.pins import Pin
from samebits.trace.reader import Reading


def shared_generator(evidence: Evidence) -> Cause | None:
    """A thread draws from a global generator that another also draws from, after the first was started."""
    draws = evidence.of_kind(ReadingKind.DRAW)
    threads = [worker for worker in evidence.of_kind(ReadingKind.WORKER) if worker.what == "thread"]
    for thread in threads:
        # A worker's value is the name of its stream.
        rivals = {draw.what for draw in draws if draw.stream != thread.value and draw.time > thread.time}
        for draw in draws:
            if draw.stream == thread.value and draw.what in rivals:
                sentence = f"The thread started at this line shares {draw.what}'s generator with another."
                return Cause(CauseKind.THREAD_RACE, thread.site, sentence)
    return None


def shared_by_tasks(evidence: Evidence) -> Cause | None:
    """The same results came to other tasks in each run, so it is their order that decides which gets which."""
    divergence = evidence.divergence
    if not divergence.is_in_task:
        return None
    shared = "a generator" if divergence.both_have(OpFlag.RANDOM) else "some state"
    sentence = f"The tasks of a pool share {shared}, and reach it in another order in each run."
    return Cause(CauseKind.THREAD_RACE, divergence.op.site, sentence)


def completion_order(experiments: Experiments) -> Cause | None:
    """Results are taken as workers finish, and reruns agree when they come in the order of submission."""
    arrivals = experiments.of_kind(ReadingKind.ORDER)
    if not (arrivals and experiments.repeats_with(Pin.COMPLETION)):
        return None
    differing = experiments.differing(ReadingKind.ORDER)
    return blame_arrival(experiments, differing[0].first if differing else arrivals[-1])


def parallel_pipeline(experiments: Experiments) -> Cause | None:
    """A stage of `tf.data` runs in parallel, and reruns agree only when it is pinned."""
    stages = experiments.of_kind(ReadingKind.PIPELINE)
    return blame_stage(experiments, stages[0]) if stages and experiments.is_cured_by(Pin.PIPELINE) else None


def shared_queue(evidence: Evidence) -> Cause | None:
    """The script takes from a queue, and has several workers that may feed it."""
    takes = evidence.of_kind(ReadingKind.QUEUE)
    if not takes or len(evidence.of_kind(ReadingKind.WORKER)) < 2:
        return None
    return Cause(CauseKind.COMPLETION_ORDER, takes[-1].site, "Several workers feed the queue that this line reads.")


def race(evidence: Evidence) -> Cause | None:
    """The script has a pool of workers or a busy thread, and nothing else explains the divergence."""
    workers = evidence.of_kind(ReadingKind.WORKER)
    in_pool = next((worker for worker in workers if evidence.is_in_pool(worker.value)), None)
    # A lone thread that left no trace may only be a heartbeat.
    active = {stream.name for stream in evidence.first.streams().values()}
    if not (in_pool or any(worker.what == "thread" and worker.value in active for worker in workers)):
        return None
    sentence = "Workers run at the same time, and the runs differ with all else held equal."
    return Cause(CauseKind.THREAD_RACE, (in_pool or workers[0]).site, sentence)


def blame_arrival(evidence: Evidence, arrival: Reading) -> Cause:
    sentence = f"{arrival.what} hands over results as they finish, and their order matters."
    return Cause(CauseKind.COMPLETION_ORDER, arrival.site, sentence)


def blame_stage(evidence: Evidence, stage: Reading) -> Cause:
    """Blame a parallel stage of `tf.data`. Its reading's value says whether it gives up its order."""
    advice = f"Use stateless random ops in parallel stages, and keep their order. Or use {RUN_DETERMINISTICALLY}"
    if stage.value:
        sentence = f"{stage.what} hands over elements as they finish."
        return Cause(CauseKind.COMPLETION_ORDER, stage.site, sentence, advice)
    sentence = f"The parallel calls of {stage.what} share a generator or other state."
    return Cause(CauseKind.THREAD_RACE, stage.site, sentence, advice)
