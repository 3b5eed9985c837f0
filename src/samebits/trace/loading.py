"""What `--vary workers` asks of a traced process, and the terms in which the process answers.

Loading is what a data loader does to make its batches. It moves between processes with the number of workers, so the
runs that vary this number leave it out of their traces. What it changes still shows in later ops and outputs.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from typing import NamedTuple
from weakref import WeakValueDictionary

from samebits.trace.marks import ignore


class Workers(Enum):
    """How many workers a run gives each loader. The values are those of `Plan.workers`."""

    OWN = "own"
    OTHER = "other"
    NONE = "none"

    def in_place_of(self, own: int, are_persistent: bool) -> int:
        """The number for a loader to which the script gave `own`."""
        if self is Workers.OTHER:
            # One worker and several part at the second batch. Seven and eight may not part until the eighth.
            return 1 if own > 1 else 2
        # PyTorch refuses a loader that has persistent workers, but none of them.
        return 0 if self is Workers.NONE and not are_persistent else own


class Loader(NamedTuple):
    """The value of a `LOADER` reading. Its `what` is the class of the dataset."""

    own_workers: int
    workers: int
    are_persistent: bool
    is_iterable: bool
    # Whether its sampler may draw the order.
    may_shuffle: bool


class Effect(str, Enum):
    """What a line of the loading does besides making a batch. It is the value of a `LOADING` reading."""

    # It draws from a generator whose state is left from earlier batches.
    DRAWS = "draws"
    # It is the first to change a global generator that is not put back afterwards.
    MOVES_GENERATOR = "moves a generator"
    # It changes a number or an array that outlasts the batch.
    COUNTS = "counts"
    # It adds to a container that does, or takes from it. Mostly, that is a harmless cache.
    STORES = "stores"
    ASKS_WORKER = "asks which worker it is in"
    # It begins the script's `worker_init_fn`, or its dataset's `__iter__`.
    PREPARES_WORKER = "prepares a worker"
    ITERATES = "iterates"


class _Thread(threading.local):
    depth = 0


_thread = _Thread()
# By `id`, the objects that loaders have used and that each worker gets a copy of.
copied: WeakValueDictionary[int, object] = WeakValueDictionary()


def is_loading() -> bool:
    return _thread.depth > 0


@contextmanager
def loading() -> Iterator[None]:
    """A block in which the calling thread loads."""
    _thread.depth += 1
    try:
        with ignore():
            yield
    finally:
        _thread.depth -= 1
