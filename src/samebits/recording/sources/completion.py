"""Results that are handed over as they finish: notes their order, or with a pin makes it the order of submission."""

from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

from samebits.base.patches import Patches
from samebits.base.user_line import caller_outside, user_line
from samebits.recording.call_sites import users_line
from samebits.recording.sources.replay import Replay
from samebits.trace.format import ReadingKind
from samebits.trace.pins import Pin
from samebits.trace.stream import current, note

if TYPE_CHECKING:
    from multiprocessing.pool import Pool

_Future = TypeVar("_Future")
_Result = TypeVar("_Result")


def install(patches: Patches, replay: Replay) -> None:
    is_pinned = replay.is_pinned(Pin.COMPLETION)

    def as_completed(
        original: Callable[..., Iterable[_Future]], fs: Iterable[_Future], timeout: float | None = None
    ) -> Iterator[_Future]:
        futures = list(dict.fromkeys(fs))
        numbers, line = {future: i for i, future in enumerate(futures)}, user_line()
        finished = original(futures, timeout)
        if is_pinned:
            finished = sorted(finished, key=numbers.__getitem__)
        for future in finished:
            note(ReadingKind.ORDER, "as_completed", line, numbers[future])
            yield future

    def wait(
        original: Callable[..., _Result], fs: object, timeout: float | None = None, return_when: str = "ALL_COMPLETED"
    ) -> _Result:
        if return_when == "FIRST_COMPLETED":
            note(ReadingKind.ORDER, "wait", user_line(), most=1)
        return original(fs, timeout, "ALL_COMPLETED" if is_pinned else return_when)

    def imap_unordered(original: Callable[..., object], /, pool: "Pool", *args: object, **kwargs: object) -> object:
        # The pool does not say which task a result came from.
        note(ReadingKind.ORDER, "imap_unordered", user_line(), most=1)
        if is_pinned:
            in_order: Callable[..., object] = pool.imap
            return in_order(*args, **kwargs)
        return original(pool, *args, **kwargs)

    def hook_futures(module: ModuleType) -> None:
        patches.wrap(module, "as_completed", as_completed)
        patches.wrap(module, "wait", wait)

    patches.on_import("concurrent.futures", hook_futures)
    patches.on_import(
        "multiprocessing.pool", lambda module: patches.wrap(module.Pool, "imap_unordered", imap_unordered)
    )
    for name in ("queue", "multiprocessing.queues"):
        patches.on_import(name, lambda module: patches.wrap(module.Queue, "get", _get))
    patches.on_import("multiprocessing.queues", lambda module: patches.wrap(module.SimpleQueue, "get", _get))


def _get(get: Callable[..., _Result], /, *args: object, **kwargs: object) -> _Result:
    """Take from a queue. A thread that does so gets whatever work comes next, as a pool's worker does."""
    if current.stream:
        current.stream.join_pool()
    if line := users_line(caller_outside()):
        note(ReadingKind.QUEUE, "Queue.get", line, most=1)
    return get(*args, **kwargs)
