"""Gives each DataLoader the number of workers that `--vary workers` asks for, and notes the batches that it yields.

The number is changed only while an iterator is made, so the script still sees and prints its own.
"""

import multiprocessing
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, SequentialSampler

from samebits.base.patches import Patches
from samebits.base.user_line import user_line
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.tracing import loader_effects
from samebits.frameworks.torch.tracing.tensor_hashes import hash_plain, plain_parts
from samebits.frameworks.torch.tracing.tracer import untraced
from samebits.outputs.objects import attributes_of, is_defined_by_user
from samebits.outputs.values import Arrays, ValueWriter
from samebits.trace import later, loading
from samebits.trace.format import ReadingKind
from samebits.trace.hashes import chained_later
from samebits.trace.ids import digest_of
from samebits.trace.loading import Loader, Workers
from samebits.trace.stream import current, note

_DEFAULT_PREFETCH = 2
_MOST_DEPTH, _MOST_PARTS = 4, 100


def install(patches: Patches, workers: Workers, follows_effects: bool) -> None:
    patches.wrap(DataLoader, "__init__", _make_loader)
    patches.wrap(DataLoader, "__iter__", partial(_make_iterator, workers))
    internals.wrap_loader_iterators(patches, _begin_epoch, _take_indices, _take_batch)
    if follows_effects:
        loader_effects.install(patches)


def _make_loader(make: Callable[..., None], loader: object, /, *args: object, **kwargs: object) -> None:
    make(loader, *args, **kwargs)
    vars(loader)["_samebits_line"] = user_line()


def _make_iterator(workers: Workers, make: Callable[[object], Any], loader: DataLoader[object]) -> Any:
    # A daemon may have no children.
    if loading.is_loading() or (multiprocessing.current_process().daemon and not loader.num_workers):
        return make(loader)
    own, dataset = loader.num_workers, loader.dataset
    count = workers.in_place_of(own, loader.persistent_workers)
    is_iterable = isinstance(dataset, IterableDataset)
    sampler = loader.sampler if loader.batch_sampler is None else getattr(loader.batch_sampler, "sampler", None)
    may_shuffle = not is_iterable and type(sampler) is not SequentialSampler
    what, line = type(dataset).__name__, vars(loader).get("_samebits_line") or user_line()
    settings = Loader(own, count, loader.persistent_workers, is_iterable, may_shuffle)
    note(ReadingKind.LOADER, what, line, settings)
    for part in (dataset, loader.collate_fn):
        _note_copied(part, _MOST_DEPTH)
    loader_effects.note_preparation(what, loader.worker_init_fn)
    with loading.loading(), _with_workers(loader, count):
        iterator = make(loader)
    with suppress(TypeError):
        vars(iterator)["_samebits_loader"] = what, line, settings
    return iterator


@contextmanager
def _with_workers(loader: DataLoader[object], count: int) -> Iterator[None]:
    """A block in which a loader has this many workers, and the other settings that go with so many."""
    settings = {
        "num_workers": count,
        "prefetch_factor": loader.prefetch_factor or _DEFAULT_PREFETCH,
        # Fewer workers take longer over a batch, and with none a timeout is refused.
        "timeout": 0 if count < loader.num_workers else loader.timeout,
    }
    before = {name: getattr(loader, name) for name in settings}
    vars(loader).update(settings)
    try:
        yield
    finally:
        vars(loader).update(before)


def _note_copied(part: Any, depth: int) -> None:
    """Note the script's own datasets and transforms in a loader, also those inside a `Subset` or a `Compose`."""
    kind: Any = type(part)
    if kind in (list, tuple):
        inner = list(part[:_MOST_PARTS])
    elif _is_dataset_or_transform(part):
        if is_defined_by_user(kind):
            with suppress(TypeError):
                loading.copied[id(part)] = part
        inner = list(attributes_of(part).values())
    else:
        return
    for item in inner if depth else ():
        _note_copied(item, depth - 1)


def _is_dataset_or_transform(part: object) -> bool:
    """Whether an object serves the loading alone. A model that a dataset holds may well be a result."""
    kind = type(part)
    if hasattr(kind, "state_dict") and hasattr(kind, "parameters"):
        return False
    return not issubclass(kind, type) and (callable(part) or hasattr(kind, "__getitem__") or hasattr(kind, "__iter__"))


def _begin_epoch(reset: Callable[..., None], iterator: object, /, *args: object, **kwargs: object) -> None:
    vars(iterator).pop("_samebits_indices", None)
    reset(iterator, *args, **kwargs)


def _take_indices(take: Callable[[object], object], iterator: object) -> object:
    """Keep a hash of what the sampler gives until its batch is taken, which with workers is some batches later."""
    indices = take(iterator)
    vars(iterator).setdefault("_samebits_indices", deque()).append(_digest(indices))
    return indices


def _take_batch(take: Callable[[object], object], iterator: object) -> object:
    if loading.is_loading():
        return take(iterator)
    if "_samebits_loader" not in vars(iterator):
        if current.stream:
            current.stream.recorder.unseen.add(f"another number of workers for a {type(iterator).__name__.lstrip('_')}")
        return take(iterator)
    what, line, settings = vars(iterator)["_samebits_loader"]
    with loading.loading():
        batch = take(iterator)
        waiting = vars(iterator).get("_samebits_indices")
        note(ReadingKind.BATCH, what, line, [waiting.popleft() if waiting else 0, _digest(batch), settings])
    return batch


class _Tensors(Arrays):
    """Hashes a batch's tensors as the tracer does."""

    def digest(self, path: str, array: Any) -> int:
        if not isinstance(array, Tensor):
            return super().digest(path, array)
        # A batch on the device is not worth another thread's graph.
        with suppress(later.Blocked):
            return later.now(chained_later(hash_plain(part, 1) for part in plain_parts(array)))
        return 0


def _digest(value: object) -> int:
    with untraced():
        return digest_of(ValueWriter(_Tensors(), spells_out=False).text_of(value, ""))
