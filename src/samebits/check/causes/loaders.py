"""The cause `worker-count`: finds how a DataLoader's number of workers reached the results, and at which line."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from samebits.check.cause_kinds import CauseKind
from samebits.check.result import Cause, Divergence
from samebits.trace.format import OpFlag, ReadingKind
from samebits.trace.loading import Effect, Loader
from samebits.trace.reader import Reading, Site, Trace

_OWN_GENERATOR = (
    "Make a generator for each sample from the seed, the epoch and the index, as np.random.default_rng([seed, epoch, "
    "index]) or torch.Generator().manual_seed(...) does, and draw from that alone. A worker_init_fn does not cure this."
)
_IN_LIBRARY = (
    "Have the loader return plain samples, and apply the random step to each batch in the training loop. Or wrap the "
    "call in a function that seeds the generator from the samples, and then puts back its state."
)
_NO_STATE = "Compute each sample from its index, and from an epoch that the training loop sets. Keep no count in it."
_WHOLE_BATCHES = (
    "Give the workers whole batches in turn: with info = get_worker_info(), yield item i only if info is None or "
    "i // batch_size % info.num_workers == info.id. Or use a dataset with __getitem__."
)
_OWN_ORDER = (
    "Use a sampler whose order follows from the epoch alone, such as DistributedSampler(dataset, num_replicas=1, "
    "rank=0) with sampler.set_epoch(epoch)."
)

# What each effect shows and what cures it, from the likeliest.
_EFFECTS = {
    Effect.DRAWS: ("This line draws from {}, of which each worker has its own.", _OWN_GENERATOR),
    Effect.COUNTS: ("This line changes {}, of which each worker has its own copy.", _NO_STATE),
    Effect.ASKS_WORKER: ("This code asks which worker it runs in.", None),
    Effect.PREPARES_WORKER: ("{} runs once in each worker, and not at all without workers.", None),
    Effect.STORES: ("This line changes {}, of which each worker has its own copy.", _NO_STATE),
    Effect.MOVES_GENERATOR: (
        "This line changes {}. Without workers, that is the one which the rest of the script draws from.",
        _OWN_GENERATOR,
    ),
}


class _Parting(NamedTuple):
    """The first batch that a loader gave in one run and not in the other."""

    batch: Reading
    number: int
    has_other_indices: bool


class _Found(NamedTuple):
    """A line of the loading that has an effect. A library's code has no site."""

    effect: Effect
    subject: str
    site: Site | None


def worker_count(own: Trace, varied: Trace, divergence: Divergence, followed: Trace | None) -> Cause:
    """Why two runs differ that differ only in their workers. `followed` is a rerun that noted the lines' effects."""
    parting = _first_parting(own, varied, divergence)
    loaders = varied.readings(ReadingKind.LOADER)
    if not loaders:
        return Cause(CauseKind.WORKER_COUNT, None, "The runs differ only in their loaders' numbers of workers.")
    reading = parting.batch if parting else next((r for r in loaders if Loader(*r.value).may_shuffle), loaders[0])
    loader = Loader(*(reading.value[2] if parting else reading.value))
    noted = followed.readings(ReadingKind.LOADING) if followed else []
    found = [_Found(Effect(r.value[0]), r.value[1], r.site) for r in noted]
    counts = f"With num_workers={loader.workers} in place of {loader.own_workers}"
    if parting and not parting.has_other_indices:
        ours = [one for one, r in zip(found, noted, strict=True) if r.what == reading.what]
        seen = f"{counts}, the loader of {reading.what} gives other data from its batch {parting.number} on."
        return _in_batches(seen, loader, reading.site, ours)

    seen = f"{counts}, " + ("the sampler gives other indices." if parting else "the batches are the same until here.")
    has_none = 0 in (loader.workers, loader.own_workers)
    if has_none and (one := _first_of(found, [Effect.MOVES_GENERATOR])):
        return _blame(seen, one, reading.site)
    one = None if parting else _first_of(found, [Effect.COUNTS, Effect.STORES])
    if one and not (loader.may_shuffle and divergence.both_have(OpFlag.RANDOM)):
        return _blame(seen, one, reading.site)
    if loader.may_shuffle:
        why = "A loader with workers reads its sampler ahead, so the sampler draws at other moments."
        return Cause(CauseKind.WORKER_COUNT, reading.site, f"{seen} {why}", _OWN_ORDER)
    return Cause(CauseKind.WORKER_COUNT, reading.site, seen)


def _in_batches(seen: str, loader: Loader, site: Site | None, found: list[_Found]) -> Cause:
    """The cause of batches that differ, although the sampler gave the same indices."""
    if loader.is_iterable:
        asking, start = _first_of(found, [Effect.ASKS_WORKER]), _first_of(found, [Effect.ITERATES])
        if not asking and max(loader.workers, loader.own_workers) > 1:
            why = "Each worker goes through the whole dataset, so every item comes once for each worker."
            return Cause(CauseKind.WORKER_COUNT, (start and start.site) or site, f"{seen} {why}", _WHOLE_BATCHES)
        if asking and not _first_of(found, [Effect.DRAWS]) and max(loader.workers, loader.own_workers) > 1:
            why = "Each worker makes batches of its own share, so the items are grouped and ordered in another way."
            return Cause(CauseKind.WORKER_COUNT, asking.site or site, f"{seen} {why}", _WHOLE_BATCHES)
    if one := _first_of(found, [effect for effect in _EFFECTS if effect is not Effect.MOVES_GENERATOR]):
        return _blame(seen, one, site)
    if 0 in (loader.workers, loader.own_workers):
        seen += " A worker has its own copy of the dataset, and runs PyTorch's ops on one thread."
    return Cause(CauseKind.WORKER_COUNT, site, seen)


def _first_of(found: list[_Found], effects: Sequence[Effect]) -> _Found | None:
    """The earliest line with the first of these effects that any has."""
    return next((one for effect in effects for one in found if one.effect is effect), None)


def _blame(seen: str, found: _Found, loader: Site | None) -> Cause:
    sentence, advice = _EFFECTS[found.effect]
    if found.site is None:
        sentence = sentence.replace("This line", "A library's code in this loader")
        advice = _IN_LIBRARY if advice is _OWN_GENERATOR else advice
    return Cause(CauseKind.WORKER_COUNT, found.site or loader, f"{seen} {sentence.format(found.subject)}", advice)


def _first_parting(own: Trace, varied: Trace, divergence: Divergence) -> _Parting | None:
    """The first batch before the divergence that differs, or that only one run has."""
    ours, theirs = (
        _batches_by_loader(trace, op.time if op else None)
        for trace, op in ((own, divergence.first), (varied, divergence.second))
    )
    partings = []
    for key, batches in theirs.items():
        others = ours.get(key, [])
        unequal = (i for i, (a, b) in enumerate(zip(others, batches, strict=False)) if a.value[:2] != b.value[:2])
        if (number := next(unequal, None)) is not None:
            partings.append(_Parting(batches[number], number, others[number].value[0] != batches[number].value[0]))
        elif len(others) != len(batches):
            number = min(len(others), len(batches))
            partings.append(_Parting(batches[min(number, len(batches) - 1)], number, False))
    return min(partings, key=lambda parting: parting.batch.time, default=None)


def _batches_by_loader(trace: Trace, until: int | None) -> dict[tuple[str, str, Loader], list[Reading]]:
    batches = defaultdict(list)
    for batch in trace.readings(ReadingKind.BATCH):
        if until is None or batch.time <= until:
            # One line may make several loaders.
            batches[batch.stream, batch.source, Loader(*batch.value[2])._replace(workers=0)].append(batch)
    return batches
